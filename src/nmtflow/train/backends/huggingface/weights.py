"""Loads a parent's network for the child's vocabulary, and checks a parent before the queue."""

import pickle
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForSeq2SeqLM, GenerationConfig

from nmtflow.model import pretrained
from nmtflow.model.layout import MOST_POSITIONS, Template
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
}


def load_network(folder: Path) -> Any:
    """Return the model in a folder, in full precision. It fails if any weights are missing."""
    try:
        network, report = AutoModelForSeq2SeqLM.from_pretrained(
            folder,
            dtype=torch.float32,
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


def load_snapshot(network: Any, stored: dict[str, Any]) -> None:
    """Copy trained weights into a network. Raise a `UserError` if its tied ones differ there."""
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


def network_for(parent: Path, tokenizer: Any, template: Template) -> Any:
    """Return the parent's network for the child's tokenizer, set up to generate its direction."""
    network, numbers = load_network(parent), numbers_of(tokenizer)
    _resize(network, numbers_of(load_tokenizer(parent)), numbers, tokenizer.pad_token_id)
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
    return network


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
    config.update({name: size for name, size in _MINIATURE.items() if name in vars(config)})
    torch.manual_seed(1)
    AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32).save_pretrained(folder)
    own.tokenizer.save_pretrained(folder)


def inspect(
    parent: Path, about: dict[str, Any], languages: list[str], sample: Path, result: Path
) -> None:
    """Write what the tokenizer lacks for the pairs in `sample`, and a miniature beside it.

    The rehearsal runs on the miniature: the same classes and tokenizer, with a few random weights.
    """
    pairs = read_json(sample)
    child = Child(languages, [sample] * about["trains"], False, about["prefix"], about["task"])
    with TemporaryDirectory() as scratch:
        own = ParentTokenizer(parent, child, Path(scratch, ARCHIVE))
        lacking = [own.lacking((pair[side] for pair in pairs), side) for side in (0, 1)]
    _refuse_broken_weights(own.folder)
    _write_miniature(own, result.parent)
    commonest = Counter(piece for side in lacking for line in side for piece in sorted(line))
    found = {
        "lines": list(map(len, lacking)),
        "lacking": [piece for piece, _ in commonest.most_common()],
        "new_codes": own.new_codes,
        "template": own.template._asdict(),
    }
    write_json(result, found)
