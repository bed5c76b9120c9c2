"""The `comet` step gives each line of a system's translations its COMET score."""

import logging
import math
import os
import warnings
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from nmtflow.evaluate.comet.model import Hparams, folder_of, unsuitable
from nmtflow.runtime import console, files
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import references as all_references

if TYPE_CHECKING:
    from nmtflow.evaluate.comet.predictor import Predictor

FORMAT = 1


class _Scorer:
    """Scores lines with a model that it loads only when it meets some that it has not scored."""

    def __init__(self, model: Path, encoder: Path, threads: int, cache: Path, key: object) -> None:
        self._model, self._encoder, self._threads = model, encoder, threads
        self._cache, self._key = cache, key
        self.hparams = Hparams.in_folder(folder_of(model), model)

    @cached_property
    def _predictor(self) -> "Predictor":
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # It would use every core of the node.
        logging.disable(logging.INFO)
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")
        from nmtflow.evaluate.comet.predictor import Predictor, read_checkpoint  # Slow to import.

        return Predictor(read_checkpoint(self._model), self.hparams, self._encoder, self._threads)

    def scores(self, samples: list[dict[str, str]], what: str) -> list[float]:
        stored = self._cache / f"{files.digest([FORMAT, self._key, samples])}.json"
        if stored.exists():
            console.log(f"Kept the scores of {what}, which has not changed")
            return list(files.read_json(stored))
        found = [math.nan] * len(samples)
        with console.progress(f"COMET {what}", len(samples), "lines") as advance:
            for place, value in self._predictor.scores(samples):
                if not math.isfinite(value):
                    raise unsuitable(
                        self._model, f"it gives {value} for line {place + 1} of {what}"
                    )
                found[place] = value
                advance(1)
        files.write_note(stored, str(found))
        console.log(f"Scored {len(found):,} lines of {what}")
        return found


def _aligned(paths: list[Path]) -> list[list[str]]:
    """Return the lines of each file, stripped as `comet-score` strips them."""
    texts = [[line.strip() for line in files.read_lines(path)] for path in paths]
    for path, lines in zip(paths, texts, strict=True):
        if len(lines) != len(texts[0]):
            raise UserError(
                f"{path} has {len(lines):,} lines, but {paths[0]} has {len(texts[0]):,}.\n"
                "Give it one line for each line of the source."
            )
    return texts


def _score_set(scorer: _Scorer, source: Path, hypothesis: Path, reference: Path) -> list[float]:
    paths = all_references(reference) if scorer.hparams.needs_references else []
    sources, translations, *references = _aligned([source, hypothesis, *paths])
    pairs = [{"src": src, "mt": mt} for src, mt in zip(sources, translations, strict=True)]
    if not references:
        return scorer.scores(pairs, hypothesis.name)
    by_reference = [
        scorer.scores(
            [pair | {"ref": line} for pair, line in zip(pairs, lines, strict=True)],
            f"{hypothesis.name} against {path.name}",
        )
        for path, lines in zip(paths, references, strict=True)
    ]
    return [
        fmean([each[n] for each, lines in zip(by_reference, references, strict=True) if lines[n]])
        if any(lines[n] for lines in references)
        else by_reference[0][n]
        for n in range(len(pairs))
    ]


def score(
    model: Path,
    encoder: Path,
    name: str,
    sources: list[Path],
    hypotheses: list[Path],
    references: list[Path],
    threads: int,
    cache: Path,
    output: Path,
) -> None:
    """Score each NAME.hyp with the checkpoint `model`, which the signature calls `name`.

    A line with several references gets the mean of its scores against each, as COMET's authors
    advise. An empty reference is left out of that mean, unless the line has no other.

    The folder `cache` keeps scores by their text and their model. Several jobs may share it.
    """
    library = f"comet:{version('unbabel-comet')}"
    key = [library, name, files.stamp(model), files.stamp(encoder)]
    scorer = _Scorer(model, encoder, threads, cache, key)
    sets = {
        hypothesis.stem: _score_set(scorer, source, hypothesis, reference)
        for source, hypothesis, reference in zip(sources, hypotheses, references, strict=True)
    }
    refs = "mean" if scorer.hparams.needs_references else "none"
    signature = f"{library}|model:{name}|precision:fp16|refs:{refs}"
    files.write_json(output, {"format": FORMAT, "signature": signature, "sets": sets})
