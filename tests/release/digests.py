"""Configs of every kind, and the digests, folders and options that a release had for them.

    RELEASE/.venv/bin/python tests/release/digests.py > tests/release/79ecb9a.json

It trains nothing, so it reaches the rows of `auto` that no frozen project does.
"""

import json
import os
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

RUNS = """
plain: {}
cpu: {train: {gpus: 0}}
small: {train: {preset: small, steps: 7, options: {dropout: [0.2], heads: 4}}}
big: {train: {preset: big, augment: false}, bpe: {merges: auto}}
tiny: {train: {preset: tiny, seed: 3}, bpe: {merges: auto, split_unknown: false}}
sinusoids: {train: {preset: auto, gpus: 0, options: {position_encoding: true}}}
pieces: {tokenizer: sentencepiece, sentencepiece: {type: bpe}, filter: {max_ratio: 3}}
cleaner: {clean: {drop_copies: false, command: cat}, train: {dev: few}}
more: {corpora: [{path: some, repeat: 2}, {path: many, max_pairs: 900, hold_out: false}]}
most: {corpora: [many, most]}
most-on-cpus: {corpora: [many, most], train: {gpus: 0}}
backwards: {source: en, target: et, corpora: [{source: many.en, target: many.et}]}
tuned: {train: {from: plain}, corpora: [few]}
tuned-on-cpus: {train: {from: tiny, gpus: 0, steps: 9}, filter: {max_tokens: 50}}
taken: {train: {from: plain, steps: 0}}
t5: {train: {from: t5-folder, gpus: 0, prefix: "x:"}}
t5-tagged: {train: {from: t5-folder}, corpora: [{path: most, tag: true}]}
mixed: {corpora: [some, {back_translate: few.en, with: backwards, sample: 5}]}
taught: {corpora: [{forward_translate: few.et, with: t5-folder, beam: 2}]}
"""
TOP = {"source": "et", "target": "en", "corpora": ["some"], "dev": 50}
CONFIGS = {
    "first": TOP | {"experiments": yaml.safe_load(RUNS)},
    "second": TOP | {"defaults": 2, "test": "few", "experiments": yaml.safe_load(RUNS)},
    "unspaced": TOP | {"defaults": 2, "source": "zh", "seed": 4},
}
T5 = {"model_type": "t5", "d_model": 64, "d_ff": 128, "d_kv": 8, "num_heads": 8, "num_layers": 2}


def write_files():
    for name, pairs in {"few": 90, "some": 4000, "many": 30_000, "most": 190_000}.items():
        for code in ("et", "en", "zh"):
            lines = (f"{name} {code} {n % 97} x{n % 1009}\n" for n in range(pairs))
            Path(f"{name}.{code}").write_text("".join(lines))
    Path("t5-folder").mkdir()
    Path("t5-folder/config.json").write_text(json.dumps(T5 | {"vocab_size": 100}))
    Path("t5-folder/model.safetensors").write_bytes(b"weights")


def _described(run):
    digests = [*run.digests.values()][:-1]  # All but that of translating.
    options = json.dumps(getattr(run, "train", run.config.train).trainer_options(), sort_keys=True)
    return [run.subwords.root, *digests, run.data_digest, zlib.crc32(options.encode())]


def described(project):
    work = {name: [*each.digests.values()] for name, each in project.lineage.corpus_tasks.items()}
    return work | {name: _described(each) for name, each in project.experiments.items()}


if __name__ == "__main__":
    from importlib import import_module

    opened = import_module("nmtflow.project.project").Project
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files()
        found = {name: described(opened(config, "")) for name, config in CONFIGS.items()}
    print(json.dumps(found))
