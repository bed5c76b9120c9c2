"""Draws the jobs of a local run that are under way: as bars on a terminal, and else as lines."""

import os
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from nmtflow.runtime import console


class Activity(NamedTuple):
    """What is shown of one running job."""

    title: str
    seconds: float
    share: float | None
    """How much of it is done, if that is known."""
    words: str


class Screen(Protocol):
    def say(self, message: str) -> None:
        """Write text that stays."""

    def show(self, running: Sequence[Activity]) -> None: ...

    def close(self) -> None: ...


class Lines:
    """For a log: a line for each long job now and then, and less often the longer it runs."""

    def __init__(self) -> None:
        self._said: dict[str, float] = {}

    def say(self, message: str) -> None:
        console.log(message)

    def show(self, running: Sequence[Activity]) -> None:
        for each in running:
            before = self._said.get(each.title, 0)
            if each.seconds - before >= min(console.LOG_EVERY_SECONDS + before / 10, 600):
                self._said[each.title] = each.seconds
                self.say(f"{each.title}: {each.words}")

    def close(self) -> None:
        """Nothing was drawn that must be taken away."""


class Bars:
    """For a terminal: a bar for each long job, below the lines of those that have finished."""

    def __init__(self) -> None:
        from rich.console import Console  # Slow to import.
        from rich.live import Live

        self._live = Live(console=Console(file=sys.stderr), auto_refresh=False, transient=True)

    def say(self, message: str) -> None:
        self._live.console.out(message, highlight=False)

    def _drawn(self, running: Sequence[Activity]) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 1))
        grid.add_column(overflow="fold")
        grid.add_column(width=max(8, min(30, self._live.console.width // 4 - 10)))
        grid.add_column(overflow="fold")
        for each in running:
            total = None if each.share is None else 1
            bar = ProgressBar(total, each.share or 0, animation_time=time.monotonic())
            grid.add_row(Text(each.title, "bold"), bar, Text(each.words))
        return grid

    def show(self, running: Sequence[Activity]) -> None:
        long = [each for each in running if each.seconds >= console.BAR_AFTER_SECONDS]
        if not long:
            self.close()
            return
        self._live.update(self._drawn(long))
        if not self._live.is_started:
            self._live.start()
            self._live.console.show_cursor()  # It would stay hidden after a kill or a Ctrl-Z.
        self._live.refresh()

    def close(self) -> None:
        self._live.stop()


def for_standard_error() -> Screen:
    can_draw = sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    return Bars() if can_draw else Lines()
