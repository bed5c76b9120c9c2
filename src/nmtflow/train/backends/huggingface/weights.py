"""Loads a parent's network for the child's vocabulary, and checks a parent before the queue."""

import pickle
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, GenerationConfig

from nmtflow.model import pretrained
from nmtflow.model.layout import MOST_POSITIONS, Template
from nmtflow.model.prompt import TRANSLATION, Prompter
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers.published import ARCHIVE
from nmtflow.train.backends.huggingface.families import family_of
from nmtflow.train.backends.huggingface.tokenizer import (
    ParentTokenizer,
    load_config,
    load_tokenizer,
    numbers_of,
)
from nmtflow.train.finetuning import Child
from nmtflow.train.parent import rows_for

_MINIATURE = {
    **dict.fromkeys(("encoder_layers", "decoder_layers", "num_layers", "num_decoder_layers"), 1),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads", "num_heads"), 2),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim", "d_ff"), 32),
    "d_model": 16,
    "d_kv": 8,
    **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "num_hidden_layers"), 2),
    **dict.fromkeys(("hidden_size", "intermediate_size"), 16),
    "head_dim": 8,
}


def _loader(config: Any) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def load_network(folder: Path, dtype: Any) -> Any:
    """Return the model in a folder, with weights of this type. It fails if any are missing."""
    try:
        network, report = _loader(load_config(folder)).from_pretrained(
            folder,
            dtype=dtype,
            local_files_only=True,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
        if report["missing_keys"]:
            raise ValueError(f"they lack {min(report['missing_keys'])}")
    except Exception as error:  # Each format of weights fails in its own way.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"cannot load the weights in {folder}: {cause}.\nCopy or fetch the whole model again."
        ) from None
    family_of(network.config.model_type).mend_loaded(network)
    # A pickle keeps a matrix's strides. Fused AdamW takes each to be laid out as its gradient is.
    for weights in network.parameters():
        weights.data = weights.data.contiguous()
    return network


def snapshot_of(network: Any) -> dict[str, Any]:
    """Return what a training may change. With LoRA, that is only the adapter."""
    if hasattr(network, "peft_config"):
        return {name: w.detach() for name, w in network.named_parameters() if w.requires_grad}
    return dict(network.state_dict())


def load_snapshot(network: Any, stored: dict[str, Any]) -> None:
    """Copy trained weights into a network. Raise a `UserError` if its tied ones differ there."""
    if hasattr(network, "peft_config"):
        for name, weights in snapshot_of(network).items():
            weights.copy_(stored[name])
        return
    first: dict[int, str] = {}
    for name, weights in network.named_parameters(remove_duplicate=False):
        tied = first.setdefault(id(weights), name)
        if tied != name and not torch.equal(stored[name], stored[tied]):
            raise UserError(
                f"this training kept {name} apart from {tied}, which its parent shares.\n"
                "Delete its folder under `training` in the results, and run again."
            )
    network.load_state_dict(stored)


def _resize(network: Any, old: dict[str, int], new: dict[str, int], padding: int) -> None:
    """Move each token's rows to its new number. Tied weights stay tied, and others apart."""
    size = network.config.vocab_size
    # Most models have a few rows beyond their last token, which their converter expects.
    spare = {number: number for number in range(max(old.values()) + 1, size)}
    by_number = {number: token for token, number in new.items()}
    tokens = [*map(by_number.get, range(max(by_number) + 1)), *spare]
    known: dict[object, int] = {token: number for token, number in old.items() if number < size}
    known.update(spare.items())
    if [known.get(token, number) for number, token in enumerate(tokens)] == list(range(size)):
        return
    stacks = (network, network.get_encoder(), network.get_decoder())
    tables = [*(each.get_input_embeddings() for each in stacks), network.get_output_embeddings()]
    for weights in {id(table.weight): table.weight for table in tables}.values():
        weights.data = rows_for(tokens, known, weights.data)
    for table in tables[:-1]:
        table.num_embeddings = len(tokens)
        if table.padding_idx is not None:
            table.padding_idx = padding
    tables[-1].out_features = network.config.vocab_size = len(tokens)
    if hasattr(network, "final_logits_bias"):
        network.final_logits_bias = rows_for(tokens, known, network.final_logits_bias[0])[None]


def network_for(
    parent: Path, tokenizer: Any, template: Template, dtype: Any
) -> tuple[Any, list[int]]:
    """Return the parent's network, set up for the child's direction, and its new tokens."""
    network, numbers = load_network(parent, dtype), numbers_of(tokenizer)
    if template.prompt:
        end = numbers[template.prompt.rpartition(TRANSLATION)[2]]
        network.generation_config = GenerationConfig(eos_token_id=end, pad_token_id=end)
        return network, []
    old, size = numbers_of(load_tokenizer(parent)), network.config.vocab_size
    _resize(network, old, numbers, tokenizer.pad_token_id)
    start, *forced = (numbers[token] for token in template.before_target)
    config = network.config
    config.pad_token_id, config.decoder_start_token_id = tokenizer.pad_token_id, start
    config.update(family_of(config.model_type).config_changes(config))
    network.generation_config = GenerationConfig(
        bos_token_id=network.generation_config.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        bad_words_ids=[[tokenizer.pad_token_id]],
        max_length=MOST_POSITIONS,
        num_beams=4,
    )
    return network, sorted(n for token, n in numbers.items() if old.get(token, size) >= size)


def _is_whole(path: Path) -> bool:
    """Look at a file of weights enough to know one that is cut short, or a pointer of Git's."""
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "pt")
            return True
        with path.open("rb") as file:  # torch's oldest files are pickles, and later ones zips.
            return file.read(1) == pickle.PROTO or is_zipfile(file)
    except (SafetensorError, OSError):
        return False


def _refuse_broken_weights(folder: Path) -> None:
    names = set(pretrained.weights(pretrained.names_in(folder)))
    for index in pretrained.matching(names, "*.json"):
        with suppress(ValueError, KeyError):  # It then counts as damaged.
            names = {*read_json(folder / index)["weight_map"].values()}
    for path in (folder / name for name in sorted(names) if not _is_whole(folder / name)):
        raise UserError(f"{path} is damaged or missing.\nCopy or fetch the model again.")


def _write_miniature(own: ParentTokenizer, folder: Path) -> None:
    config = load_config(own.folder)
    for part in (config, *(getattr(config, name) for name in config.sub_configs)):
        part.update({name: size for name, size in _MINIATURE.items() if name in vars(part)})
        if getattr(part, "layer_types", None):
            part.layer_types = part.layer_types[-part.num_hidden_layers :]
    torch.manual_seed(1)
    _loader(config).from_config(config, dtype=torch.float32).save_pretrained(folder)
    own.tokenizer.save_pretrained(folder)


def inspect(
    parent: Path, about: dict[str, Any], languages: list[str], sample: Path, result: Path
) -> None:
    """Write what the tokenizer lacks for the pairs in `sample`, and a miniature beside it.

    The rehearsal runs on the miniature: the same classes and tokenizer, with a few random weights.
    """
    pairs = read_json(sample)
    child = Child.described(about, languages, lambda _: [sample] * about["trains"])
    child = replace(child, shown=pairs or [["", ""]])
    with TemporaryDirectory() as scratch:
        own = ParentTokenizer(parent, child, Path(scratch, ARCHIVE))
        lacking = [own.lacking((pair[side] for pair in pairs), side) for side in (0, 1)]
        text = child.shown[0][0]
        prompt = own.template.prompt and Prompter(own.archive, own.template).shown(text)
    _refuse_broken_weights(own.folder)
    _write_miniature(own, result.parent)
    commonest = Counter(piece for side in lacking for line in side for piece in sorted(line))
    found = {
        "lines": list(map(len, lacking)),
        "lacking": [piece for piece, _ in commonest.most_common()],
        "new_codes": own.new_codes,
        "template": own.template.as_stored(),
        "prompt": prompt,
    }
    write_json(result, found)
