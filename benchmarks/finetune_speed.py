"""Compares nmtflow's fine-tuning with transformers' `Seq2SeqTrainer`, on a finished project.

    python benchmarks/finetune_speed.py PROJECT [--model baseline] [--steps 60]

Both get the same model, subwords, dropout and mean batch, on one CPU thread. The figure is target
tokens a second, without the first sixth of the steps. `Seq2SeqTrainer` runs as it comes, and also
with its batches grouped by length.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from measure import machine, model_parser, print_table
from train_speed import trainer_in

from nmtflow.config.cluster import Cluster
from nmtflow.runtime.environment import ENTRY, Environment
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import Output

PEER = Path(__file__).with_name("seq2seq_trainer.py").absolute()


def main():
    parser = model_parser(__doc__)
    parser.add_argument("--steps", type=int, default=60)
    given = parser.parse_args()
    training = Output(str(given.project / given.output)).training(given.model)
    options = yaml.safe_load(training.options.read_bytes()) | {"num_workers": 0}
    options |= dict.fromkeys(["train_steps", "valid_steps", "save_checkpoint_steps"], given.steps)
    options |= {"report_every": max(1, given.steps // 6)}
    pairs = read_json(training.corpus_index)["texts"][0]["lines"]
    sentences = str(round(pairs / read_json(training.progress)["steps_per_epoch"]))
    trainer = trainer_in(Environment.chosen_by(Cluster()).for_backend("huggingface"))

    speeds = {}
    with TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "options.yaml").write_text(yaml.safe_dump(options))
        peer = [trainer.python, PEER, ENTRY]
        for sampling in ("random", "group_by_length"):
            _, said = trainer.run(
                given.project, *peer, scratch / "options.yaml", sentences, sampling
            )
            speeds[f"Seq2SeqTrainer, {sampling}"] = float(said.split()[-1])
        own = trainer.ours(given.project, options, scratch)[0]
    print(f"{machine()}; {given.steps} steps of {sentences} sentences")
    rows = [[name, f"{speed:.0f}", f"{own / speed:.2f}"] for name, speed in speeds.items()]
    print_table(
        ["", "tokens a second", "nmtflow is times as fast"], [*rows, ["nmtflow", f"{own:.0f}", ""]]
    )


if __name__ == "__main__":
    main()
