"""One job's request."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    threads: int
    mem_mb: int
    minutes: int
    gpus: int = 0

    @property
    def resources(self) -> dict[str, int]:
        """Under the names by which users override them with `--set-resources`."""
        return {"mem_mb": self.mem_mb, "runtime": self.minutes, "gpu": self.gpus}
