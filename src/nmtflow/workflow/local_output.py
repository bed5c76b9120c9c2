"""Shows a run on this machine as a line for each step, in place of Snakemake's own output.

Jobs leave their messages and their progress as files, which are drawn as bars on a terminal.
Snakemake's log file keeps everything. Its warnings and errors are shown as it wrote them, except
that a job of ours that fails is explained by its own message or its log.
"""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

from snakemake_interface_logger_plugins.common import LogEvent

from nmtflow.plan.project import Project
from nmtflow.runtime import console, usage
from nmtflow.runtime.console import clock
from nmtflow.runtime.errors import error_in, last_lines
from nmtflow.runtime.files import read_json
from nmtflow.runtime.usage import DAMAGE
from nmtflow.workflow import final_scores, internals
from nmtflow.workflow.hooks import errors_of
from nmtflow.workflow.wiring import Command, command_of, own_jobs

_LOOK_EVERY_SECONDS = 0.5

# The starts of Snakemake's routine remarks. One that is not known here is shown.
_ROUTINE = (
    *("Building DAG", "Using shell", "Conda environments: ignored", "Select jobs", "Elapsed time"),
    *("Singularity containers: ignored", "Shutting down", "Exiting because a job"),
)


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


def _for_standard_error() -> Screen:
    can_draw = sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    return Bars() if can_draw else Lines()


def _dev_score(progress: Path) -> str:
    with suppress(*DAMAGE):
        known = read_json(progress)
        if curve := known["sample"]["chrf"]:
            return f"dev chrF {curve[-1]['chrf']:.1f}"
        if curve := known["dev"]:
            return f"dev perplexity {curve[-1]['perplexity']:.1f}"
    return ""


def _amount(bar: dict[str, Any]) -> str:
    if bar["unit"] == "steps":
        return f"step {bar['done']:,} of {bar['total']:,}"
    return f"{bar['what']}: {console.amount_done(bar['done'], bar['total'], bar['unit'])}"


@dataclass
class _Job:
    title: str
    progress: Path | None
    """A training's `progress.json`."""
    started: float
    first: dict[str, Any] | None = None
    """The first report of its present bar, from which the speed is measured."""

    def activity(self, bar: dict[str, Any] | None) -> Activity:
        seconds = time.monotonic() - self.started
        if not bar:
            return Activity(self.title, seconds, None, f"running for {clock(seconds)}")
        first = self.first
        if not first or first["what"] != bar["what"] or first["done"] > bar["done"]:
            first = self.first = bar
        words = [_amount(bar), _dev_score(self.progress) if self.progress else ""]
        to_do, made = (bar["total"] or 0) - bar["done"], bar["done"] - first["done"]
        if to_do > 0 and made:
            words.append(f"{clock(to_do * (bar['at'] - first['at']) / made)} left")
        share = min(bar["done"] / bar["total"], 1) if bar["total"] else None
        return Activity(self.title, seconds, share, ", ".join(filter(None, words)))


class _Watch:
    """Shows a line for each job that finishes, and how far the long ones are."""

    def __init__(self, folder: Path, screen: Screen) -> None:
        self._folder, self._screen, self._lock = folder, screen, threading.RLock()
        self._running: dict[str, _Job] = {}
        self._finished = self._read_bytes = 0

    def started(self, log: str, title: str, progress: Path | None) -> None:
        """Note a job, which is known by the path of its log."""
        with self._lock:
            self._running[os.path.normpath(log)] = _Job(title, progress, time.monotonic())

    def ended(self, log: str, of: int | None) -> None:
        """Take a job off the screen. If it has succeeded, `of` is how many the run has."""
        with self._lock:
            job = self._running.pop(os.path.normpath(log), None)
            self.look()
            if job and of:
                self._finished += 1
                count = f"{self._finished:{len(str(of))}}/{of}"
                self._screen.say(f"[{count}] {clock(time.monotonic() - job.started)} {job.title}")

    def say(self, message: str) -> None:
        """Show a message, after those that jobs have left before it."""
        with self._lock:
            self.look()
            self._screen.say(message)

    def _messages(self) -> list[str]:
        with suppress(OSError), (self._folder / console.MESSAGES).open("rb") as file:
            file.seek(self._read_bytes)
            whole = file.read().split(b"\n")[:-1]
            self._read_bytes += sum(len(line) + 1 for line in whole)
            with suppress(ValueError):  # A full disk has cut one short, and its job has printed it.
                return list(map(json.loads, whole))
        return []

    def _bars(self) -> dict[str, dict[str, Any]]:
        """Return the newest report of each running job, and remove those of the others."""
        found = []
        for path in self._folder.glob(console.BARS):
            with suppress(*DAMAGE):
                if (bar := read_json(path))["log"] in self._running:
                    found.append(bar)
                else:
                    path.unlink()
        return {bar["log"]: bar for bar in sorted(found, key=lambda bar: bar["at"])}

    def look(self) -> None:
        with self._lock:
            bars = self._bars()
            self._screen.show([job.activity(bars.get(log)) for log, job in self._running.items()])
            for message in self._messages():
                self._screen.say(message)


@contextmanager
def _watching(screen: Screen) -> Iterator[_Watch]:
    """Follow the jobs that this process starts within the block."""
    with TemporaryDirectory(prefix="nmtflow-", ignore_cleanup_errors=True) as folder:
        watch, stop = _Watch(Path(folder), screen), threading.Event()

        def follow() -> None:
            while not stop.wait(_LOOK_EVERY_SECONDS):
                watch.look()

        os.environ[console.WATCHED] = folder
        (follower := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield watch
        finally:
            del os.environ[console.WATCHED]
            stop.set()
            follower.join()
            watch.look()
            screen.close()


def is_wanted(workflow: Any, executor: str, project: Project) -> bool:
    """Return whether this is a local run of nmtflow alone, with no flag about what to print."""
    asked = workflow.output_settings
    flags = asked.printshellcmds, asked.verbose, asked.quiet, asked.debug_dag, asked.stdout
    is_local = executor == "local" and workflow.is_main_process and not project.module
    return is_local and not (any(flags) or asked.log_handler_settings)


def _why_it_failed(job: Any, command: Command) -> str:
    """Return what Snakemake's error would not: it has only the job's long command."""
    log, title = Path(job.log[0]), command.project.title(command.step, job.wildcards)
    used = usage.read(Path(command.project.output.usage_of(command.name)))
    if used and used.was_interrupted:
        return f"{title} was interrupted. The same command goes on from there."
    output = log.read_text(errors="replace") if log.exists() else ""
    if used and used.status == 1 and error_in(output):  # The job has shown that itself.
        return f"{title} failed. Its log is {log}"
    how = "was killed" if used and used.status is None else "failed"
    return f"{title} {how}. Its log is {log}, which ends:\n{last_lines(output)}".rstrip()


class _Listener:
    """Takes Snakemake's records before its handler for the terminal does."""

    def __init__(self, workflow: Any, watch: _Watch, handler: logging.Handler) -> None:
        self._workflow, self._watch, self._handler = workflow, watch, handler
        self._jobs: dict[int, Any] = {}
        self._failed: set[int] = set()
        self.went_on_after_failure = False

    def _job(self, number: int) -> Any:
        """Return a job that does some work, or None for a target such as `all`."""
        if number not in self._jobs:
            dag = self._workflow.dag
            self._jobs |= {dag.jobid(job): job for job in dag.needrun_jobs() if not job.is_norun}
        return self._jobs.get(number)

    @staticmethod
    def _key(job: Any) -> str:
        return str(job.log[0]) if command_of(job) else str(job.jobid)

    def _start(self, job: Any) -> None:
        title, progress = job.rule.name, None
        if command := command_of(job):
            title = command.project.title(command.step, job.wildcards)
            progress = command.experiment.training.progress if command.step.trains else None
        self._watch.started(self._key(job), title, progress)

    def _fail(self, job: Any, record: logging.LogRecord) -> None:
        if job.jobid not in self._failed:  # Snakemake repeats each error at the end.
            self._failed.add(job.jobid)
            self._watch.ended(self._key(job), None)
            command = command_of(job)
            self._watch.say(
                _why_it_failed(job, command) if command else self._handler.format(record)
            )

    def _is_routine(self, record: logging.LogRecord) -> bool:
        text = str(record.msg)
        if text.startswith("Complete log"):
            return not self._failed
        repeats_our_command = "CalledProcessError" in text and "NMTFLOW_JOB=" in text
        is_event = hasattr(record, "event") and record.levelno < logging.WARNING
        return repeats_our_command or is_event or text.startswith(_ROUTINE)

    def __call__(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        event = fields.get("event")
        if event == LogEvent.JOB_INFO and (job := self._job(fields["jobid"])):
            self._start(job)
        elif event == LogEvent.JOB_FINISHED and (job := self._job(fields["job_id"])):
            self._watch.ended(self._key(job), len(self._jobs))
            self.went_on_after_failure = bool(self._failed)
        elif event == LogEvent.JOB_ERROR and (job := self._job(fields["jobid"])):
            self._fail(job, record)
        elif not self._is_routine(record):
            self._watch.say(self._handler.format(record))
        return False


def _results(workflow: Any, project: Project) -> str:
    """Return the scores and the report that the run's targets include."""
    commands = [job.params.step for job in own_jobs(workflow.dag.jobs, project)]
    scored = {each.experiment.name for each in commands if each.step.name == "score"}
    found = final_scores.of_models(project.output, [n for n in project.experiments if n in scored])
    parts = [final_scores.as_text(found)] if found else []
    if (
        any(each.step.name == "report" for each in commands)
        and Path(project.output.report).exists()
    ):
        parts.append(f"The report is {project.output.report}")
    return "".join(f"\n{part}\n" for part in parts).removesuffix("\n")


@contextmanager
def shown(workflow: Any, project: Project) -> Iterator[None]:
    """Show the run that is executed within the block, and then its results."""
    handler = internals.terminal_handler()
    with _watching(_for_standard_error()) as watch:
        handler.addFilter(listener := _Listener(workflow, watch, handler))
        try:
            yield
        finally:
            handler.removeFilter(listener)
            for message in errors_of(workflow, project) if listener.went_on_after_failure else ():
                watch.say(message)
    if results := _results(workflow, project):
        console.log(results)
