"""This module reads the user's own dev and test sets, of which no line is dropped or moved."""

from collections.abc import Sequence

import pyarrow as pa

from nmtflow.corpus import pairs
from nmtflow.corpus.block import DropReason
from nmtflow.corpus.find import Corpus
from nmtflow.corpus.inspection import Inspector
from nmtflow.corpus.names import Languages
from nmtflow.corpus.read import FaultCounter, normalize_block, readers
from nmtflow.errors import UserError


def read_own(corpora: Sequence[Corpus], languages: Languages) -> tuple[pairs.Pairs, list[str]]:
    """Return the pairs of one set of the user's, and the warnings about them."""
    batches, warnings = [], []
    for reading in readers(corpora, languages):
        faults, inspector, lacking = FaultCounter(reading), Inspector(reading, languages), 0
        for raw in reading.blocks(languages, training=False):
            faults.add(normalized := normalize_block(raw, training=False))
            inspector.add(normalized.block)
            paired = normalized.block.drop_reason != DropReason.MISSING_LANGUAGE
            lacking += int((~paired).sum())
            batches.append(pairs.of_block(0, normalized.block).filter(paired))
        faults.check(0)
        warnings += inspector.warnings()
        if lacking:
            warnings.append(
                f"{reading.name}: left out {lacking:,} of its units, which lack a language."
            )
    if not any(map(len, batches)):
        raise UserError(
            f"{corpora[0].files[0].path} has no text in both `{'` and `'.join(languages)}`.\n"
            "Check `source` and `target`, or name another set."
        )
    return pa.concat_batches(batches), warnings
