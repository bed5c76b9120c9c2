"""What is known of a sentence encoder without loading it: its files, its size and its languages."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from nmtflow.model import pretrained
from nmtflow.model.architecture import transformer_weights
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import Output

WEIGHTS, TOKENIZER, CONFIG = "model.safetensors", "tokenizer.json", "config.json"
_MODULES, _LIMITS, _CARD = "modules.json", "sentence_bert_config.json", "README.md"
_MOST_TOKENS = 128
_ADVICE = (
    "Name a sentence-transformers model of the BERT or XLM-R family in `clean.similarity_model`, "
    "such as hf:sentence-transformers/LaBSE."
)


@dataclass(frozen=True)
class EncoderCard:
    layers: int = 12
    width: int = 384
    vocabulary: int = 250_000
    takes_the_first: bool = False
    """Whether a sentence's vector is that of its first token. Else it is the mean of all."""
    dense: tuple[tuple[str, bool], ...] = ()
    """The folder of each layer that follows, and whether that ends in tanh."""
    most_tokens: int = _MOST_TOKENS

    @property
    def layer_weights(self) -> float:
        return transformer_weights(self.width, 4 * self.width, self.layers)

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> Self:
        """Read the small files of a model. Raise a `UserError` unless it can be used."""
        try:
            return cls(**_described(folder))
        except (OSError, KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {Path(error.filename).name}" if isinstance(error, OSError) else error
            raise UserError(f"{name} cannot score pairs: {cause}.\n{_ADVICE}") from None


def _described(folder: Path) -> dict[str, Any]:
    config, found = read_json(folder / CONFIG), dict[str, Any](dense=())
    kind = config.get("model_type"), config.get("position_embedding_type", "absolute")
    if kind not in [("bert", "absolute"), ("xlm-roberta", "absolute")] or "auto_map" in config:
        raise ValueError(f"its type is `{kind[0]}`")
    if config["hidden_act"] != "gelu":
        raise ValueError(f"its activation is `{config['hidden_act']}`")
    for module in read_json(folder / _MODULES):
        role, path = module["type"].rpartition(".")[2], Path(module["path"]).name
        own = read_json(folder / path / CONFIG) if role in ("Pooling", "Dense") else {}
        if role == "Pooling":
            modes = {k.split("_")[2] for k, v in own.items() if "_mode_" in k and v is True}
            if (modes := modes or {own.get("pooling_mode")}) not in [{"cls"}, {"mean"}]:
                raise ValueError("it pools in another way than by the mean or the first token")
            found["takes_the_first"] = "cls" in modes
        elif role == "Dense" and own["activation_function"].endswith(("Tanh", "Identity")):
            found["dense"] += ((path, own["activation_function"].endswith("Tanh")),)
        elif role not in ("Transformer", "Normalize"):
            raise ValueError(f"it has a module of the type `{role}`")
    limits = read_json(folder / _LIMITS) if (folder / _LIMITS).exists() else {}
    most = min(limits.get("max_seq_length") or _MOST_TOKENS, config["max_position_embeddings"] - 2)
    sizes = {"layers": config["num_hidden_layers"], "width": config["hidden_size"]}
    return found | sizes | {"vocabulary": config["vocab_size"], "most_tokens": most}


def languages_of(folder: Path) -> list[str]:
    """Return the languages that a model's card lists, if it lists any."""
    with suppress(OSError, ValueError, IndexError, AttributeError, yaml.YAMLError):
        head = (folder / _CARD).read_text(encoding="utf-8").split("---")[1]
        card = yaml.load(head, yaml.BaseLoader)  # Any other would read Norwegian's `no` as false.
        listed = (card.get(key, []) for key in ("language", "language_bcp47"))
        codes = [code for each in listed for code in ([each] if isinstance(each, str) else each)]
        return [code for code in codes if code != "multilingual"]
    return []


def _needed(name: str, names: list[str], download: pretrained.Download) -> list[str]:
    """Return those of a model's files that scoring reads. Raise a `UserError` if it is unfit."""
    for lacking in sorted({WEIGHTS, TOKENIZER, CONFIG, _MODULES} - {*names}):
        raise UserError(f"{name} cannot score pairs: it lacks {lacking}.\n{_ADVICE}")
    own = {WEIGHTS, TOKENIZER, CONFIG, _MODULES, _LIMITS, _CARD}
    of_modules = (n for n in names if n[0].isdigit() and n.partition("/")[2] in (WEIGHTS, CONFIG))
    needed = sorted({*own.intersection(names), *of_modules})
    small = [each for each in needed if not each.endswith((WEIGHTS, TOKENIZER))]
    EncoderCard.in_folder(download(small), name)
    return needed


def find_encoder(written: str, output: Output, fetch: bool) -> tuple[str | None, Path, EncoderCard]:
    """Return an encoder's version, which is None until it is fetched, its folder and its card."""
    found = pretrained.locate(written, output, fetch, _needed)
    if not (found.repository or found.path.is_dir()):
        raise UserError(
            f"clean.similarity_model: `{written}` is not a folder.\n{pretrained.HOW_TO_NAME}"
        )
    version = found.version(written, _needed)
    card = EncoderCard.in_folder(found.path, written) if version else EncoderCard()
    return version, found.path, card
