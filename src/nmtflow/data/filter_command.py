"""The `run_filter` step asks the user's own command about each pair."""

import subprocess
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NoReturn

import numpy as np

from nmtflow.data import scores
from nmtflow.data.filter_reading import batches
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

_LAST_BYTES_SHOWN = 2000


def _refuse(fault: str) -> NoReturn:
    raise UserError(
        f"`clean.command` {fault}\nIt gets a line of SOURCE, a tab and TARGET for each pair, and "
        "must write a line with 1 (keep) or 0 (drop) for each, in the same order."
    )


def _answers(output: BinaryIO, pairs: int) -> scores.Scores:
    found = bytearray()
    for line in output:
        if line.strip() not in (b"0", b"1"):
            text = line.strip()[:80].decode(errors="replace")
            _refuse(f"wrote {text!r} on line {len(found) + 1:,}.")
        found.append(int(line))
    if len(found) != pairs:
        _refuse(f"gave {len(found):,} answers for {pairs:,} pairs.")
    return np.frombuffer(found, np.uint8).astype(np.float32)


def run(corpora: list[str], languages: list[str], command: str, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    # Through files, so that the command may read everything before it answers, or stop early.
    with (
        TemporaryFile(dir=output.parent) as given,
        TemporaryFile(dir=output.parent) as answers,
        TemporaryFile(dir=output.parent) as errors,
    ):
        parts = [np.zeros(0, np.uint64)]
        for keys, sources, targets in batches(corpora, languages):
            parts.append(keys)
            given.write("".join(map("{}\t{}\n".format, sources, targets)).encode())
        given.seek(0)
        words = ["bash", "-o", "pipefail", "-c", command]
        status = subprocess.call(words, stdin=given, stdout=answers, stderr=errors)
        errors.seek(max(0, errors.seek(0, 2) - _LAST_BYTES_SHOWN))
        said = errors.read().decode(errors="replace").strip()
        if status:
            _refuse(f"failed with status {status}" + (f":\n{said}" if said else "."))
        answers.seek(0)
        kept = _answers(answers, len(keys := np.concatenate(parts)))
    scores.write(output, [(keys, kept)])
    console.log(
        f"{said}\nThe command keeps {np.count_nonzero(kept):,} of {len(kept):,} pairs".strip()
    )
