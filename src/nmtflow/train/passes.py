"""Joins the batches of an update into fewer, larger passes through the model.

Python takes as long to launch the kernels of a small pass as of a large one, and a fast GPU waits
meanwhile. The update's pairs, and so its gradients, stay the same.
"""

from dataclasses import dataclass

Lines = list[tuple[bytes, bytes]]

_MOST_TOKENS = 32_768  # A larger pass is no faster.
_MOST_PADDING = 2


def _longest(batch: Lines) -> int:
    return 2 + max(line.count(b" ") for pair in batch for line in pair)


@dataclass(frozen=True)
class PassLimit:
    """How much a model can take in one pass."""

    tokens: float = 0
    """The tokens that fit in memory, with their padding. With 0, each batch is its own pass."""
    packs: bool = False
    """Whether it puts several pairs in one row. Else it pads each pair to the longest."""

    def _holds(self, sizes: list[tuple[int, int]]) -> bool:
        """Whether one pass should take batches that have these lengths and numbers of pairs."""
        apart = sum(length * pairs for length, pairs in sizes)
        joined = apart if self.packs else max(sizes)[0] * sum(pairs for _, pairs in sizes)
        return joined <= min(self.tokens, _MOST_TOKENS, _MOST_PADDING * apart)

    def grouped(self, batches: list[Lines]) -> list[list[Lines]]:
        """Return the batches of each pass. Those of similar length go together."""
        if not self.tokens or len(batches) < 2:
            return [[batch] for batch in batches]
        sizes = [(_longest(batch), len(batch)) for batch in batches]
        groups: list[list[int]] = []
        for number in sorted(range(len(batches)), key=sizes.__getitem__):
            if groups and self._holds([sizes[each] for each in [*groups[-1], number]]):
                groups[-1].append(number)
            else:
                groups.append([number])
        return [[batches[number] for number in group] for group in groups]
