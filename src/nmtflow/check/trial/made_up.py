"""Makes up the data of a trial, which runs before the experiment's own data exists."""

import math
import random
from collections import Counter
from pathlib import Path
from typing import Any

from nmtflow.runtime.files import write_text
from nmtflow.runtime.paths import SubwordFolder
from nmtflow.tokenizers.vocabulary import write_for_trainer
from nmtflow.train.settings import TrainingSettings

_MARKS = 2  # A target gets <s> before it and </s> after it.
_DEV_PAIRS = 4


def _lengths(settings: TrainingSettings, usual: int, longest: int) -> list[int]:
    """Return the length of each pair: one batch of the longest, and the others of the usual.

    The last step starts the second epoch, so that every batch is trained on.
    """

    def batch(length: int) -> list[int]:
        length = max(1, min(length, settings.src_seq_length, settings.tgt_seq_length - _MARKS))
        cost = length + _MARKS if settings.batch_type == "tokens" else 1
        return [length] * math.ceil(settings.batch_size / cost)

    return batch(longest) + batch(usual) * ((settings.train_steps - 2) * min(settings.accum_count))


def write(
    folder: SubwordFolder,
    subwords: list[str],
    settings: TrainingSettings,
    lengths: tuple[int, int],
    parent: dict[str, Any] | None,
) -> None:
    """Fill the folder with random pairs, whose usual and longest length are `lengths`."""
    choose = random.Random(1).choices
    lines = [" ".join(choose(subwords, k=each)) + "\n" for each in _lengths(settings, *lengths)]
    write_text(train := Path(folder.train), "".join(lines))
    write_text(dev := Path(folder.dev), "".join(lines[-_DEV_PAIRS:]))
    # So high that no lower limit on a subword's count makes the vocabulary smaller.
    counts = Counter(dict.fromkeys(subwords, 10**9))
    write_for_trainer(
        counts, [train] * 2, [dev] * 2, Path(folder.vocab), Path(folder.config), parent
    )
