"""`python gpu_check_translate.py MODEL SUBWORDS DEVICE` translates lines that are in subwords."""

import sys
from pathlib import Path
from unittest.mock import Mock

import trainer_runs  # noqa: F401 (this puts nmtflow on the path)

from nmtflow.config.search import Search
from nmtflow.model import layout
from nmtflow.runtime.files import read_lines

_LINES = 8

if __name__ == "__main__":
    folder, text, device = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    sources = sorted({tuple(line.split()) for line in read_lines(text)}, key=len)[:_LINES]
    given = folder, (manifest := layout.read_manifest(folder)), Search(), 1, device
    # The trainer's Python lacks these, which only the handling of real text uses.
    sys.modules |= dict.fromkeys(["langcodes", "pycld2", "sentencex", "Stemmer"], Mock())
    if manifest.template.prompt:
        from nmtflow.model.generator import Generator

        decoder = Generator(*given)
    else:
        from nmtflow.model.decoder import Decoder

        decoder = Decoder(*given, set())
    print(sum(bool(beam[0].subwords) for beam in decoder.hypotheses(sources).values()))
