"""The check of a published model, which needs its tokenizer but not its weights.

It also makes a miniature of the model, on which the rehearsal runs: the same classes and tokenizer,
with a few random weights.
"""

import json
import pickle
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import is_zipfile

import torch
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForSeq2SeqLM

from nmtflow.model import pretrained
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers.published import ARCHIVE
from nmtflow.train.backends.huggingface.tokenizer import ParentTokenizer, load_config
from nmtflow.train.finetuning.adapted import Child

_MINIATURE = {
    **dict.fromkeys(("encoder_layers", "decoder_layers", "num_layers", "num_decoder_layers"), 1),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads", "num_heads"), 2),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim", "d_ff"), 32),
    "d_model": 16,
    "d_kv": 8,
}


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


def inspect(parent: Path, about: str, languages: list[str], sample: Path, result: Path) -> None:
    """Write what the tokenizer lacks for the pairs in `sample`, and the miniature beside it."""
    said, pairs = json.loads(about), read_json(sample)
    child = Child(languages, [sample] * said["trains"], False, said["prefix"], said["task"])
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
