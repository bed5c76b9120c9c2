"""Runs in the trainer's Python. Translates with each `huggingface/` folder, as the manual says."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

found = {}
for folder in map(Path, sys.argv[2:]):
    tokenizer = AutoTokenizer.from_pretrained(folder / "huggingface")
    model = AutoModelForSeq2SeqLM.from_pretrained(folder / "huggingface")
    around = json.loads((folder / "model.json").read_text())["template"]
    found[folder.name] = []
    for line in Path(sys.argv[1]).read_text().splitlines():
        tokens = around["before_source"] + tokenizer.tokenize(line) + around["after_source"]
        written = model.generate(torch.tensor([tokenizer.convert_tokens_to_ids(tokens)]))
        found[folder.name].append(tokenizer.decode(written[0], skip_special_tokens=True))
print(json.dumps(found))
