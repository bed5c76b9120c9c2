"""Finds the config and the tokenizer of a COMET model's encoder. The checkpoint has its weights."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from nmtflow.data.corpora import content_digest
from nmtflow.evaluate.comet.hparams import HPARAMS, unsuitable
from nmtflow.model import pretrained
from nmtflow.model.hub import SCHEME, HubModel
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json
from nmtflow.runtime.paths import Output

_VOCABULARIES = ("tokenizer.json", "sentencepiece*.model", "vocab.txt")


@dataclass(frozen=True)
class EncoderSize:
    """The defaults are those of XLM-R large, which the default model has."""

    layers: int = 24
    width: int = 1024
    feed_forward: int = 4096
    vocabulary: int = 250_002

    @property
    def layer_weights(self) -> int:
        return self.layers * self.width * (4 * self.width + 2 * self.feed_forward)

    @property
    def embedding_weights(self) -> int:
        return self.vocabulary * self.width


def _needed(name: str, names: list[str], *_: object) -> list[str]:
    if not (pretrained.CONFIG in names and pretrained.matching(names, *_VOCABULARIES)):
        raise UserError(f"{name} lacks {pretrained.CONFIG} or a tokenizer.")
    return pretrained.matching(names, pretrained.CONFIG, "*token*.json", *_VOCABULARIES)


@dataclass(frozen=True)
class Encoder:
    folder: Path
    version: str | None
    """Its commit, or a digest of its files. It is None until they are fetched."""

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        names = _needed(str(folder), pretrained.names_in(folder))
        return cls(folder, digest([content_digest(folder / name) for name in names]))

    @classmethod
    def on_hub(cls, name: str, output: Output, fetch: bool) -> Self:
        try:
            whole = HubModel.named(f"{SCHEME}{name}", output)
        except UserError:
            raise UserError("It is neither a folder nor a name on the Hub.") from None
        # A project may have fetched other files of the same model for another purpose.
        model = replace(whole, folder=output.downloads / digest([name]) / whole.folder.name)
        if fetch:
            model.fetch(_needed)
        return cls(model.folder, model.commit)

    def size(self, model: str) -> EncoderSize:
        if not self.version:
            return EncoderSize()
        keys = ("num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size")
        try:
            config = read_json(self.folder / pretrained.CONFIG)
            return EncoderSize(*(int(config[key]) for key in keys))
        except (KeyError, TypeError, ValueError):
            cause = f"{self.folder / pretrained.CONFIG} does not describe an encoder"
            raise unsuitable(model, cause) from None


def find_encoder(
    name: str, model: str, folders: list[Path], output: Output, fetch: bool
) -> Encoder:
    """Return the encoder that `model` names: a folder from one of `folders`, or else on the Hub."""
    try:
        folder = next((each / name for each in folders if (each / name).is_dir()), None)
        return Encoder.in_folder(folder) if folder else Encoder.on_hub(name, output, fetch)
    except UserError as error:
        raise UserError(
            f"{model} needs the config and the tokenizer of its encoder, `{name}`.\n{error}\n"
            f"In a COMET model on disk, `pretrained_model` in {HPARAMS} may name their folder."
        ) from None
