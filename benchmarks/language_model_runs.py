"""The runs of `language_model_speed.py` that need the trainer's Python. Each prints JSON.

language_model_runs.py ENTRY train OPTIONS_FILE STEPS
language_model_runs.py ENTRY generate MODEL_FOLDER JSON_OF_SOURCES
"""

import json
import runpy
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

_WARMING_UP, _LINES_IN_A_BATCH = 2, 32


def _dtype():
    import torch

    from nmtflow.train.cpu_layers import has_bf16

    return torch.bfloat16 if has_bf16() else torch.float32


def _speed(marks):
    """`marks` has the time at which each step began, and its pairs."""
    timed = marks[_WARMING_UP:]
    return sum(pairs for _, pairs in timed[:-1]) / (timed[-1][0] - timed[0][0])


def train(options_file, steps):
    """The peer trains on our very batches, whose pairs have similar lengths."""
    import peft
    import torch
    import transformers
    from gpu_check_step import OneProcess

    from nmtflow.model.pretrained import published_in
    from nmtflow.train import cpu_layers

    options, ours, theirs, batches = yaml.safe_load(Path(options_file).read_bytes()), [], [], []
    process, lora = OneProcess(options, torch.device("cpu")), options["lora"]
    cpu_layers.speed_up(process.model.module)
    for number, batch in zip(range(_WARMING_UP + int(steps) + 1), process.batches(), strict=False):
        batches.append(arrays := batch.passes[0])
        ours.append((time.process_time(), len(arrays["labels"])))
        process.updater.update(number + 1, batch)
    del process

    class Timed(transformers.Trainer):
        def training_step(self, model, inputs, *rest):
            theirs.append((time.process_time(), len(inputs["labels"])))
            return super().training_step(model, inputs, *rest)

    def collated(numbers):
        tokens, labels = (torch.from_numpy(each) for each in batches[numbers[0]].values())
        given = {"input_ids": tokens.clamp_min(0), "attention_mask": (tokens >= 0).long()}
        return given | {"labels": labels.roll(1, 1)}  # transformers shifts them back.

    parent = published_in(Path(options["parent"]["folder"]))
    network = transformers.AutoModelForCausalLM.from_pretrained(parent, dtype=_dtype())
    config = peft.LoraConfig(r=lora["rank"], lora_alpha=lora["alpha"], target_modules="all-linear")
    with TemporaryDirectory() as scratch:
        settings = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=1,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            bf16=_dtype() == torch.bfloat16,
            save_strategy="no",
            report_to="none",
            remove_unused_columns=False,
            disable_tqdm=True,
            use_cpu=True,
        )
        numbers = list(range(len(batches)))
        Timed(peft.get_peft_model(network, config), settings, collated, numbers).train()
    return {"Trainer with peft": _speed(theirs), "nmtflow": _speed(ours)}


def generate(folder, sources_file):
    import transformers

    from nmtflow.model.layout import HUGGINGFACE, read_manifest
    from nmtflow.model.prompt import Prompter
    from nmtflow.tokenizers.published import ARCHIVE

    saved, sources = Path(folder, HUGGINGFACE), json.loads(Path(sources_file).read_bytes())
    network = transformers.AutoModelForCausalLM.from_pretrained(saved, dtype=_dtype())
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompter = Prompter(Path(folder, ARCHIVE), read_manifest(Path(folder)).template)
    start, found = time.process_time(), {}
    ordered = sorted(sources, key=lambda each: len(tokenizer.tokenize(each)))
    for first in range(0, len(ordered), _LINES_IN_A_BATCH):
        batch = ordered[first : first + _LINES_IN_A_BATCH]
        prompts = list(map(prompter.shown, batch))
        given = tokenizer(prompts, padding=True, add_special_tokens=False, return_tensors="pt")
        most = 2 * len(tokenizer.tokenize(batch[-1])) + 16
        written = network.generate(**given, max_new_tokens=most)[:, given.input_ids.size(1) :]
        found.update(zip(batch, tokenizer.decode(written, skip_special_tokens=True), strict=True))
    return [found[each].strip() for each in sources], time.process_time() - start


if __name__ == "__main__":
    runpy.run_path(sys.argv[1])
    print(json.dumps({"train": train, "generate": generate}[sys.argv[2]](*sys.argv[3:])))
