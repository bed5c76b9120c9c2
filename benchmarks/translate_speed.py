"""Compares `nmtflow translate` with `onmt_translate`, on the test set of a finished project.

    python benchmarks/translate_speed.py PROJECT [--model baseline] [--threads 1]

Both get the same weights, beam and threads, and their start-up counts. onmt_translate keeps its
other defaults, but for a ban on `<unk>`. It is handed subwords, and its output is restored for it,
outside its time; nmtflow does both within its own. They take turns, and each one's best run counts.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import model_parser
from tabulate import tabulate

from nmtflow.config.cluster import Cluster
from nmtflow.evaluate.metrics import METRICS
from nmtflow.model import layout
from nmtflow.runtime.environment import Environment
from nmtflow.runtime.files import read_json, read_lines, write_text
from nmtflow.tokenizers import moses_bpe
from nmtflow.tokenizers.moses_bpe.detokenize import Detokenizer
from nmtflow.tokenizers.moses_bpe.encode import Encoder


def timed(command: list[object], source: Path, **how: object) -> tuple[float, float, str]:
    """Run a command, and return its seconds on the clock and on the CPU, and its output."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with source.open("rb") as text:
        done = subprocess.run(list(map(str, command)), stdin=text, capture_output=True, **how)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    return seconds, sum(after[:2]) - sum(before[:2]), done.stdout.decode()


def main() -> None:
    parser = model_parser(__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()

    results = given.project / given.output
    model = results / "models" / given.model
    manifest, beam = read_json(model / layout.MANIFEST), layout.read_search(model).beam
    source, reference = (results / f"data/split/test.{manifest[s]}" for s in ("source", "target"))
    lines = list(read_lines(source))
    encoder = Encoder(manifest["source"], model / moses_bpe.TRUECASER, model / moses_bpe.CODES)
    subwords = [" ".join(encoder.encode(line)) for line in lines]
    trainer = Environment.chosen_by(Cluster())
    trainer.ensure()
    variables = trainer.variables() | {"OMP_NUM_THREADS": str(given.threads)}

    with TemporaryDirectory() as scratch:
        onmt_in, onmt_out = Path(scratch, "in"), Path(scratch, "out")
        # onmt_translate would drop an empty line.
        write_text(onmt_in, "".join(f"{line}\n" for line in subwords if line))
        theirs = [trainer.python.with_name("onmt_translate"), "-model", model / layout.WEIGHTS]
        theirs += ["-src", onmt_in, "-output", onmt_out, "-beam_size", beam, "-ban_unk_token"]
        ours = [Path(sys.executable).with_name("nmtflow"), "translate", model]
        ours += ["--threads", given.threads]
        runs = [
            (timed(theirs, onmt_in, env=variables), timed(ours, source)) for _ in range(given.runs)
        ]
        translated = iter(list(read_lines(onmt_out)))

    slow, fast = map(min, zip(*runs, strict=True))
    restorer = Detokenizer(model / moses_bpe.SPACING_MODEL)
    restored = [
        restorer.detokenize(next(translated).split() if encoded else [], line)
        for line, encoded in zip(lines, subwords, strict=True)
    ]
    bleu, references = (
        METRICS["bleu"].build(manifest["target"], "auto"),
        [list(read_lines(reference))],
    )
    scores = [
        bleu.corpus_score(hypotheses, references).score
        for hypotheses in (restored, fast[2].split("\n")[:-1])
    ]
    rows = [["onmt_translate", *slow[:2], scores[0]], ["nmtflow translate", *fast[:2], scores[1]]]
    print(f"{len(lines):,} lines, beam {beam}, threads {given.threads}, best of {given.runs}\n")
    print(tabulate(rows, ["", "seconds", "CPU seconds", "BLEU"], "github", floatfmt=".2f"))
    print(
        f"\nnmtflow is {slow[0] / fast[0]:.1f} times as fast ({slow[1] / fast[1]:.1f} by CPU time),"
        f" at {scores[1] - scores[0]:+.2f} BLEU."
    )


if __name__ == "__main__":
    main()
