"""Compares a language model's LoRA and its translating with transformers', on a finished project.

    python benchmarks/language_model_speed.py PROJECT --model NAME [--steps 12] [--lines 200]

Both sides get the same prompts, rank and batches, on one CPU thread, and are timed in CPU
seconds without loading. The peers are `Trainer` with `peft`, and batched `generate` on prompts
sorted by length. Both have weights in bf16 if the CPU has that. The search is greedy.
"""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import machine, model_parser, print_table
from sacrebleu import corpus_bleu
from train_speed import trainer_in

from nmtflow import Translator
from nmtflow.config.cluster import Cluster
from nmtflow.model.layout import read_manifest
from nmtflow.runtime.environment import ENTRY, Environment
from nmtflow.runtime.files import read_lines, write_json
from nmtflow.runtime.paths import Output
from nmtflow.train import launch

IN_TRAINER = Path(__file__).with_name("language_model_runs.py").absolute()


def main():
    parser = model_parser(__doc__)
    parser.add_argument("--steps", type=int, default=12, help="0 compares only translating")
    parser.add_argument("--lines", type=int, default=200, help="of test; 0 compares only training")
    given = parser.parse_args()
    output = Output(str(given.project.absolute() / given.output))
    trainer = trainer_in(Environment.chosen_by(Cluster()).for_backend("huggingface"))
    trainer.variables.update(launch.MALLOC_FOR_LARGE_MODELS)

    def run(*words):
        said = trainer.run(given.project, trainer.python, IN_TRAINER, ENTRY, *map(str, words))[1]
        return json.loads(said.splitlines()[-1])

    print(machine())
    if given.steps:
        speeds = run("train", output.training(given.model).options, given.steps)
        rows = [[name, f"{n:.2f}", f"{speeds['nmtflow'] / n:.2f}"] for name, n in speeds.items()]
        print_table(["training", "pairs a second", "nmtflow is times as fast"], rows)
    if not given.lines:
        return
    manifest = read_manifest(model := Path(output.model(given.model)))
    sources, references = (
        list(read_lines(Path(f"{output.data().split}/test.{code}")))[: given.lines]
        for code in (manifest.source, manifest.target)
    )
    with TemporaryDirectory() as scratch:
        write_json(text := Path(scratch, "sources"), sources)
        found = {"generate": run("generate", model, text)}
    translator, start = Translator(model, threads=1, beam=1), time.process_time()
    found["nmtflow"] = list(translator.translate(sources)), time.process_time() - start
    rows = [
        [
            name,
            f"{len(lines) / seconds:.2f}",
            f"{corpus_bleu(lines, [references]).score:.1f}",
            f"{seconds / found['nmtflow'][1]:.2f}",
        ]
        for name, (lines, seconds) in found.items()
    ]
    print_table(["translating", "lines a second", "BLEU", "nmtflow is times as fast"], rows)


if __name__ == "__main__":
    main()
