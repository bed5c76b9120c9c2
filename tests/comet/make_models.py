"""Trains minute COMET models for a few steps, with the library itself, in COMET's environment.

Usage: make_models.py FOLDER SOURCES TARGETS
"""

import csv
import os
import random
import shutil
import sys
from pathlib import Path

import pytorch_lightning as lightning
import tokenizers
import torch
import transformers
from comet.models import RegressionMetric, UnifiedMetric
from pytorch_lightning.core.saving import save_hparams_to_yaml
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader

folder = Path(sys.argv[1]).absolute()
sources, targets = (Path(path).read_text().splitlines()[:160] for path in sys.argv[2:])
lightning.seed_everything(1)

words = sorted({word for line in sources + targets for word in line.split()})
pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", *(f"▁{word}" for word in words)]
subwords = tokenizers.Tokenizer(tokenizers.models.Unigram([(each, -1.0) for each in pieces], 3))
subwords.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
subwords.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
encoder = folder / "encoder"
transformers.XLMRobertaTokenizerFast(tokenizer_object=subwords).save_pretrained(encoder)
transformers.XLMRobertaConfig(
    vocab_size=len(pieces),
    hidden_size=16,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=32,
    max_position_embeddings=66,
).save_pretrained(encoder)

# A translation is the start of its reference, and its score is the share that it has.
samples = []
for source, target in zip(sources, targets, strict=True):
    whole = target.split()
    kept = random.randint(1, len(whole))
    samples.append([source, " ".join(whole[:kept]), target, kept / len(whole)])
with (data := folder / "scored.csv").open("w") as file:
    csv.writer(file).writerows([["src", "mt", "ref", "score"], *samples])


def train(name, kind, **options):
    model = kind(
        pretrained_model=str(encoder),
        load_pretrained_weights=False,
        hidden_sizes=[16],
        nr_frozen_epochs=0,
        learning_rate=0.01,
        encoder_learning_rate=0.01,
        train_data=[str(data)],
        **options,
    )
    # The library's own loader would start two more processes.
    model.train_dataloader = lambda: DataLoader(
        model.read_training_data(data), 16, collate_fn=model.prepare_sample
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_steps=10,
        barebones=True,
        limit_val_batches=0,
        plugins=LightningEnvironment(),
    )
    trainer.fit(model)
    trainer.save_checkpoint(folder / name / "checkpoints/model.ckpt", weights_only=True)
    save_hparams_to_yaml(folder / name / "hparams.yaml", dict(model.hparams))


train("regression", RegressionMetric, layer_transformation="sparsemax", layer_norm=False)
train("estimation", UnifiedMetric, input_segments=["mt", "src"], word_layer=2)

# What a checkpoint should never hold: a pickle that calls a function when it is loaded.
(folder / "with-code/checkpoints").mkdir(parents=True)
shutil.copy(folder / "regression/hparams.yaml", folder / "with-code")
call = type("Call", (), {"__reduce__": lambda _: (os.mkdir, ("code-ran",))})()
torch.save({"hyper_parameters": call}, folder / "with-code/checkpoints/model.ckpt")
(folder / "made").touch()
