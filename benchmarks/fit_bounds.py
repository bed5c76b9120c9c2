"""What a good request is: enough, and not much more."""

from dataclasses import dataclass

from measure import print_table


@dataclass(frozen=True)
class Row:
    job: str
    asked_mb: float
    asked_minutes: float
    peak_mb: float
    seconds: float
    floor_mb: float = 0
    floor_minutes: float = 0
    """A request at its floor only has to be enough."""

    @property
    def faults(self) -> list[str]:
        tests = {
            "too little memory": self.asked_mb < self.peak_mb,
            "too much memory": self.asked_mb > max(self.floor_mb, 1.5 * self.peak_mb + 200),
            "too little time": 60 * self.asked_minutes < self.seconds,
            "too much time": self.asked_minutes > max(self.floor_minutes, self.seconds / 20 + 5),
        }
        return [fault for fault, found in tests.items() if found]


def used_share(rows: list[Row]) -> float:
    """Return the share of their memory that the jobs above the floor used, weighted by time."""
    rows = [row for row in rows if row.asked_mb > row.floor_mb] or rows
    return sum(r.peak_mb * r.seconds for r in rows) / sum(r.asked_mb * r.seconds for r in rows)


def show(title: str, rows: list[Row], least_share: float) -> bool:
    """Returns whether all is within bounds."""
    table = [
        [f"`{r.job}`", *(f"{n:,.0f}" for n in (r.asked_mb, r.peak_mb, r.asked_minutes, r.seconds))]
        for r in rows
    ]
    header = ["job", "asked MB", "peak MB", "asked minutes", "seconds", "out of bounds"]
    print(f"{title}: {used_share(rows):.0%} of the memory was used; the aim is {least_share:.0%}.")
    print_table(
        header, [[*cells, ", ".join(r.faults)] for cells, r in zip(table, rows, strict=True)]
    )
    return used_share(rows) >= least_share and not any(row.faults for row in rows)
