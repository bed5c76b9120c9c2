"""The peer of `finetune_speed.py`. It runs in the trainer's Python, and prints tokens a second.

seq2seq_trainer.py ENTRY OPTIONS_FILE SENTENCES_A_STEP SAMPLING
"""

import runpy
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml


def main(entry, options_file, sentences, sampling):
    runpy.run_path(entry)
    import torch
    import transformers

    from nmtflow.runtime.files import read_lines
    from nmtflow.train.backends.huggingface.backend import start
    from nmtflow.train.backends.huggingface.model import set_dropout
    from nmtflow.train.backends.huggingface.tokenizer import load_tokenizer

    options, marks = yaml.safe_load(Path(options_file).read_bytes()), []

    class Timed(transformers.Seq2SeqTrainer):
        def training_step(self, model, inputs, *rest):
            marks.append((time.perf_counter(), int((inputs["labels"] >= 0).sum())))
            return super().training_step(model, inputs, *rest)

    with TemporaryDirectory() as scratch:
        network, numberer, _ = start(options, Path(scratch), torch.float32)
        for share in options.get("dropout", []):
            set_dropout(network, share)
        paths = options["data"]["corpus_1"]
        sides = (read_lines(Path(paths[side])) for side in ("path_src", "path_tgt"))
        rows = (numberer.batch([(s.split(), t.split())]) for s, t in zip(*sides, strict=True))
        settings = transformers.Seq2SeqTrainingArguments(
            scratch,
            per_device_train_batch_size=int(sentences),
            max_steps=options["train_steps"],
            label_smoothing_factor=0.1,
            train_sampling_strategy=sampling,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
        )
        Timed(
            network,
            settings,
            transformers.DataCollatorForSeq2Seq(load_tokenizer(Path(scratch)), network),
            [{key: row[key][0].tolist() for key in ("input_ids", "labels")} for row in rows],
        ).train()
    timed = marks[options["report_every"] :]
    print(sum(tokens for _, tokens in timed[:-1]) / (timed[-1][0] - timed[0][0]), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
