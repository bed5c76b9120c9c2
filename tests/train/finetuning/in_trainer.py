"""Runs in the trainer's Python. Takes a parent through the backend's own functions."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import torch
import transformers
from peft import PeftModel

from nmtflow.model import layout
from nmtflow.model.architecture import Architecture
from nmtflow.train.backend import load_backend
from nmtflow.train.backends.huggingface import weights
from nmtflow.train.backends.huggingface.model import attend_with
from nmtflow.train.backends.huggingface.tokenizer import adapt
from nmtflow.train.batches import DataPosition, UpdateBatch
from nmtflow.train.devices import best_precision, precision_named
from nmtflow.train.distributed import ProcessGroup
from nmtflow.train.finetuning import Child
from nmtflow.train.updater import Updater

OPTIONS = {"learning_rate": 0.01, "warmup_steps": 0, "decay_steps": 100, "label_smoothing": 0}
OPTIONS |= dict.fromkeys(
    ["seed", "train_steps", "valid_steps", "early_stopping", "report_every"], 1
)
OPTIONS |= dict.fromkeys(["save_checkpoint_steps", "keep_checkpoint", "accum_count"], 1)
OPTIONS |= {"report_every": 1}
OPTIONS |= dict.fromkeys(["batch_size", "valid_batch_size", "bucket_size"], 256)
OPTIONS |= {"batch_type": "tokens", "src_seq_length": 99, "tgt_seq_length": 99, "dropout": 0}
OPTIONS |= {"lora": {"rank": 4, "alpha": 8, "dropout": 0}, "src_vocab": "vocab"}
CPU = torch.device("cpu")


def adapted(parent, pairs, target="chr", instruction=None, shots=0):
    texts = [Path("text.en"), Path("text.target")]
    for path, side in zip(texts, zip(*pairs, strict=True), strict=True):
        path.write_text("\n".join(side))
    prompting = {"instruction": instruction, "shots": shots, "names": ["English", "Cherokee"]}
    child = Child(["en", target], texts, False, None, "translate:", False, prompting, pairs)
    return adapt(Path(parent), child, Path())


def _loaded(folder, template):
    kind = "AutoModelForCausalLM" if template.prompt else "AutoModelForSeq2SeqLM"
    return getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32)


def train_and_convert(parent, pairs):
    """Writes the folder `model`, and prints how far apart the ways to compute a loss are."""
    own, backend = adapted(parent, pairs, shots=1), load_backend("huggingface")
    template = layout.Template(**own.about["template"])
    options = OPTIONS | {"parent": {"folder": parent, "about": own.about | {"name": "hf:a/b@c"}}}
    options["gradient_checkpointing"] = True
    pairs = [(own.splits["en"](source), own.splits["chr"](target)) for source, target in pairs]
    model = backend.build(options, CPU, precision_named("fp32", CPU), [])
    batch = model.collator(True).batch(pairs)
    inputs = {name: torch.from_numpy(each) for name, each in model.inputs(batch).items()}
    losses = []
    for _ in range(4):
        model.module.zero_grad()
        (loss := model.loss(inputs, 1)[0]).backward()
        model.optimizer.step()
        losses.append(loss.item())
    assert len(model.translate([source for source, _ in pairs])) == len(pairs)
    found = backend.convert(model.snapshot(), options, pairs, folder := Path("model"))
    shutil.copy("tokenizer.zip", folder)
    layout.Manifest("en", "chr", "huggingface", template=template).write(folder)

    def plain(network):
        given = {name: torch.from_numpy(each) for name, each in batch.items()}
        labels, given["input_ids"] = given.pop("labels"), given["input_ids"].clamp_min(0)
        attend_with(network, "eager")
        logits = network.eval()(**given).logits.flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, labels.flatten(), reduction="sum").item()

    base, merged = (_loaded(each, template) for each in (parent, folder / "huggingface"))
    if own.added:
        # transformers takes every T5 to have tied embeddings, and resizing would tie them.
        base.config.tie_word_embeddings = base.lm_head.weight is base.get_input_embeddings().weight
        base.resize_token_embeddings(merged.config.vocab_size, mean_resizing=False)
        base.config.tie_word_embeddings = True
    trained = sum(each.numel() for each in model.snapshot()["model"].values())
    found |= {"first": losses[0], "ours": model.loss(inputs, None)[0].item()}
    found |= {"merged": plain(merged), "trained_share": trained / merged.num_parameters()}
    found |= {"by_peft": plain(PeftModel.from_pretrained(base, folder / "adapter"))}
    Path("found.json").write_text(json.dumps(found))


def greedy(prompt, ends):
    """Returns the numbers with which transformers answers the tokens of a prompt."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("model/huggingface")
    network = _loaded("model/huggingface", layout.read_manifest(Path("model")).template)
    numbers = torch.tensor([tokenizer.convert_tokens_to_ids(prompt)])
    written = network.generate(numbers, max_new_tokens=8, min_new_tokens=1, eos_token_id=ends)
    return written[0, len(prompt) :].tolist()


def on_a_fake_gpu(parent, line, tokens, shape):
    """Counts an update on a batch of so many tokens. `shape` makes the miniature a large model."""
    import fake_cuda

    def large(folder, dtype):
        (config := weights.load_config(folder)).update(shape)
        with torch.device("meta"):
            return weights._loader(config).from_config(config, dtype=dtype)

    if shape:  # Its tokenizer is still the miniature's, and uses few of the rows.
        weights.load_network, weights._resize = large, lambda *_: None
    own = adapted(parent, [(line, "Ꮳ")])
    options = OPTIONS | {"parent": {"folder": parent, "about": own.about}, "batch_size": tokens}
    options["lora"] = OPTIONS["lora"] | {"rank": 16}
    card, backend = torch.cuda.get_device_properties(), load_backend("huggingface")
    precision = precision_named(best_precision([(card.major, card.minor)]), fake_cuda.GPU)
    model = backend.build(options, fake_cuda.GPU, precision, [])
    updater = Updater(
        model, ProcessGroup(0, 1, fake_cuda.GPU), precision, backend.settings(options)
    )
    pieces = own.splits["en"](line)
    pairs = [([f"▁{n}", *pieces[1:]], pieces) for n in range(max(2, tokens // len(pieces)))]
    batch = UpdateBatch([model.collator(True).batch(pairs)], 1, 1, DataPosition(), 0)
    fake_cuda.counts["waits"] = 0
    updater.update(1, batch)
    size = replace(Architecture.from_config(model.module.config.to_dict()), rank=16)
    estimate = 2**30 * size.gpu_gigabytes(tokens, model.module.is_gradient_checkpointing)
    found = {"estimate": estimate, "weights": model.module.num_parameters()}
    found["checkpointing"] = model.module.is_gradient_checkpointing
    return {name: fake_cuda.counts[name] for name in ("waits", "peak")} | found
