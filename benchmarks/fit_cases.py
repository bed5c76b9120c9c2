"""The corpora and settings on which `fit_measure.py` measures jobs."""

import bz2
import gzip
import json
import lzma
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape

from generate import generate

from nmtflow.runtime.files import read_lines

LANGUAGES = ("et", "en")
PACKERS = {
    "gz": partial(gzip.open, mode="wb", compresslevel=1),
    "bz2": partial(bz2.open, mode="wb"),
    "xz": partial(lzma.open, mode="wb", preset=0),
}


@dataclass(frozen=True)
class Case:
    pairs: int
    threads: int = 1
    style: dict[str, float | str] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)
    form: str = ""
    """A packing or a format, which only `concatenate` sees."""


def _model(pairs, merges, held_out, preset, steps, beam=4, gpus=0, words=20, **options):
    """A wide model takes only a step or two: its memory is all there by then.

    The plan cannot know whether the node will have bf16, which takes less time and memory.
    """
    train = {"preset": preset, "steps": steps, "gpus": gpus, "device": "cpu"}
    settings = {"bpe": {"merges": merges}, "translate": {"beam": beam}}
    settings |= {"dev": min(held_out, 1000), "test": held_out}
    settings["train"] = train | {"options": {"accum_count": [1], "model_dtype": "fp32"} | options}
    settings |= {"experiments": {"one": {}, "other": {}}} if preset == "tiny" else {}
    return Case(pairs, style={"words": words} if words != 20 else {}, settings=settings)


_FEW = {"dev": 200, "test": 200}


def _sentencepiece(pairs, algorithm, threads=1, size="auto", **style):
    settings = {
        "tokenizer": "sentencepiece",
        "sentencepiece": {"type": algorithm, "vocab_size": size},
    }
    return Case(pairs, threads, style, _FEW | settings)


CASES = {
    "3k": Case(3000, settings=_FEW | {"bpe": {"merges": 1000}}),
    "20k": Case(20_000, settings={"bpe": {"merges": 4000}}),
    "60k": Case(60_000, settings={"bpe": {"merges": 64_000}}),
    "170k": Case(170_000, settings={"dev": 25_000, "test": 50_000}),
    "170k-short": Case(800_000, style={"words": 4}),
    "170k-han": Case(200_000, style={"script": "han"}),
    "100k-identified": Case(100_000, settings={"clean": {"drop_wrong_language": True}}),
    "250k": Case(250_000, 2),
    "600k-wide": Case(600_000, 2, {"growth": 0.1}, {"bpe": {"merges": 100_000}}),
    "600k-cyrillic": Case(600_000, 2, {"script": "cyrillic"}),
    "600k-han": Case(600_000, 2, {"script": "han"}),
    "600k-long": Case(150_000, 2, {"words": 80}, {"filter": {"max_tokens": 400}}),
    "600k-short": Case(3_000_000, 2, {"words": 4}),
    "1900k": Case(1_900_000, 2),
    "8000k": Case(8_000_000, 2),
    "4000k-narrow": Case(4_000_000, 2, {"growth": -0.2}),
    **{f"250k-{form}": Case(250_000, 2, form=form) for form in (*PACKERS, "tsv", "jsonl", "tmx")},
    **{f"short-{form}": Case(400_000, 1, {"words": 4}, form=form) for form in ("tsv", "tmx")},
    "unigram-3k": _sentencepiece(3000, "unigram"),
    "unigram-20k": _sentencepiece(20_000, "unigram", size=32_000),
    "unigram-60k-short": _sentencepiece(300_000, "unigram", words=4),
    "unigram-20k-han": _sentencepiece(20_000, "unigram", script="han"),
    "unigram-60k-han": _sentencepiece(60_000, "unigram", script="han"),
    "unigram-300k": _sentencepiece(300_000, "unigram", 2, 32_000),
    "bpe-3k": _sentencepiece(3000, "bpe"),
    "bpe-20k": _sentencepiece(20_000, "bpe", size=32_000),
    "bpe-300k": _sentencepiece(300_000, "bpe", 2),
    "bpe-20k-han": _sentencepiece(20_000, "bpe", script="han"),
    "bpe-100k": _sentencepiece(100_000, "bpe", 2),
    "tiny-400-steps": _model(3000, 1000, 200, "tiny", 400),
    "tiny-large-vocabulary": _model(60_000, 32_000, 100, "tiny", 25),
    "tiny-large-batch": _model(20_000, 8000, 100, "tiny", 6, beam=12, batch_size=4096),
    "tiny-large-test": _model(20_000, 1000, 8000, "tiny", 3, beam=1, words=8),
    "tiny-two-processes": _model(3000, 4000, 30, "tiny", 10, gpus=2),
    "wide-small-batch": _model(3000, 1000, 8, "small", 12, batch_size=128),
    "small": _model(20_000, 8000, 15, "small", 2, batch_size=2048),
    "base": _model(60_000, 32_000, 8, "base", 2, batch_size=1024),
    "big": _model(20_000, 8000, 3, "big", 2, batch_size=256),
}


def _records(form: str, pairs: Iterator[tuple[str, ...]]) -> Iterator[str]:
    if form == "tmx":
        yield '<?xml version="1.0"?>\n<tmx version="1.4"><body>'
    for pair in pairs:
        sides = dict(zip(LANGUAGES, pair, strict=True))
        if form == "tmx":
            units = (f'<tuv xml:lang="{k}"><seg>{escape(v)}</seg></tuv>' for k, v in sides.items())
            yield f"<tu>{''.join(units)}</tu>"
        else:
            yield "\t".join(pair) if form == "tsv" else json.dumps(sides, ensure_ascii=False)
    if form == "tmx":
        yield "</body></tmx>"


def corpus(case: Case, scratch: Path) -> Path:
    """A folder in `scratch`, which is made if it is not there."""
    plain = scratch / "-".join(map(str, ["corpus", case.pairs, *case.style.values()]))
    sides = [plain / f"generated.{language}" for language in LANGUAGES]
    if not all(side.exists() for side in sides):
        generate(plain, case.pairs, 1, **case.style)
    if not case.form:
        return plain
    folder = plain.with_name(f"{plain.name}-{case.form}")
    folder.mkdir(exist_ok=True)
    if case.form in PACKERS:
        for side in sides:
            packed = PACKERS[case.form](folder / f"{side.name}.{case.form}")
            with side.open("rb") as text, packed:
                shutil.copyfileobj(text, packed)
    else:
        with (folder / f"generated.{case.form}").open("w", encoding="utf-8") as file:
            pairs = zip(*map(read_lines, sides), strict=True)
            file.writelines(f"{record}\n" for record in _records(case.form, pairs))
    return folder
