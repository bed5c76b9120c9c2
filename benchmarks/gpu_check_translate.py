"""`python gpu_check_translate.py MODEL SUBWORDS DEVICE` translates lines that are in subwords."""

import sys
from pathlib import Path

import trainer_runs  # noqa: F401 (this puts nmtflow on the path)

from nmtflow.config.search import Search
from nmtflow.model import layout
from nmtflow.model.decoder import Decoder
from nmtflow.model.generator import Generator
from nmtflow.runtime.files import read_lines

_LINES = 8

if __name__ == "__main__":
    folder, text, device = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    sources = sorted({tuple(line.split()) for line in read_lines(text)}, key=len)[:_LINES]
    given = folder, (manifest := layout.read_manifest(folder)), Search(), 1, device
    decoder = Generator(*given) if manifest.template.prompt else Decoder(*given, set())
    print(sum(bool(beam[0].subwords) for beam in decoder.hypotheses(sources).values()))
