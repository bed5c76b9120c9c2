"""Finds the COMET model that a config names, and fetches it so that its job needs no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import is_zipfile

import yaml

from nmtflow.model import pretrained
from nmtflow.model.architecture import transformer_weights
from nmtflow.model.pretrained import SCHEME, Download, Located, locate
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json
from nmtflow.runtime.paths import Output

HPARAMS = "hparams.yaml"
DEFAULT_MODEL = "hf:Unbabel/wmt22-comet-da"
ADVICE = f"Name a model for version 2 of the library unbabel-comet, such as {DEFAULT_MODEL}."
_ALL = ("mt", "src", "ref")
_INPUTS = {
    "regression_metric": _ALL,
    "referenceless_regression_metric": ("mt", "src"),
    "ranking_metric": _ALL,
    "unified_metric": _ALL,
    "xcomet_metric": _ALL,
}
_JOINT = ("unified_metric", "xcomet_metric")
# The library's MiniLM is left out, because it asks the Hub for a tokenizer whenever it is loaded.
_ENCODERS = ("XLM-RoBERTa", "XLM-RoBERTa-XL", "BERT", "RemBERT")

_VOCABULARIES = ("tokenizer.json", "sentencepiece*.model", "vocab.txt")

CHECKPOINT = "checkpoints/model.ckpt"


def unsuitable(name: object, cause: str) -> UserError:
    return UserError(f"{name} cannot be used as a COMET model: {cause}.\n{ADVICE}")


def folder_of(checkpoint: Path) -> Path:
    """Return the folder of a checkpoint's model, which is the one above `checkpoints/`."""
    return checkpoint.absolute().parent.parent


@dataclass(frozen=True)
class Hparams:
    """The defaults are those of the default model."""

    class_identifier: str = "regression_metric"
    pretrained_model: str = "xlm-roberta-large"
    """The encoder's name on the Hub, or its folder."""
    layer_transformation: str = "sparsemax"
    inputs: tuple[str, ...] = _ALL
    """What it reads of the translation, the source and the reference, by the library's names."""

    @classmethod
    def in_folder(cls, folder: Path, name: object) -> Self:
        """Read a model's file. Raise a `UserError`, about `name`, unless the model can be used."""
        try:
            # This loader builds no object from the Python tags that Lightning may have written.
            found = yaml.load((folder / HPARAMS).read_bytes(), yaml.BaseLoader)
        except OSError as error:
            raise unsuitable(name, f"cannot read {error.filename}: {error.strerror}") from None
        except yaml.YAMLError:
            raise unsuitable(name, f"its {HPARAMS} is not valid YAML") from None
        for key in (keys := ("class_identifier", "encoder_model", "pretrained_model")):
            if not (isinstance(found, dict) and isinstance(found.get(key), str) and found[key]):
                raise unsuitable(name, f"its {HPARAMS} has no `{key}`")
        kind, family, encoder = (found[key] for key in keys)
        if kind not in _INPUTS:
            raise unsuitable(name, f"its class is `{kind}`")
        if family not in _ENCODERS:
            raise unsuitable(name, f"its encoder is `{family}`, not one of {', '.join(_ENCODERS)}")
        own = found.get("input_segments") if kind == "unified_metric" else None
        return cls(kind, encoder, found.get("layer_transformation", ""), (*(own or _INPUTS[kind]),))

    @property
    def needs_references(self) -> bool:
        """Whether its scores depend on a reference. Those of quality estimation do not."""
        return "ref" in self.inputs

    @property
    def segments(self) -> int:
        """How many sentences pass through the encoder for one score."""
        # A joint model reads the translation with the source, with the reference, and with both.
        is_joint = self.class_identifier in _JOINT and len(self.inputs) == len(_ALL)
        return 7 if is_joint else len(self.inputs)


@dataclass(frozen=True)
class EncoderSize:
    """The defaults are those of XLM-R large, which the default model has."""

    layers: int = 24
    width: int = 1024
    feed_forward: int = 4096
    vocabulary: int = 250_002

    @property
    def layer_weights(self) -> float:
        return transformer_weights(self.width, self.feed_forward, self.layers)

    @property
    def embedding_weights(self) -> int:
        return self.vocabulary * self.width


def _needed(name: str, names: list[str], *_: object) -> list[str]:
    if not (pretrained.CONFIG in names and pretrained.matching(names, *_VOCABULARIES)):
        raise UserError(f"{name} lacks {pretrained.CONFIG} or a tokenizer.")
    return pretrained.matching(names, pretrained.CONFIG, "*token*.json", *_VOCABULARIES)


def _encoder_size(folder: Path, model: str) -> EncoderSize:
    keys = ("num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size")
    try:
        config = read_json(folder / pretrained.CONFIG)
        return EncoderSize(*(int(config[key]) for key in keys))
    except (KeyError, TypeError, ValueError):
        cause = f"{folder / pretrained.CONFIG} does not describe an encoder"
        raise unsuitable(model, cause) from None


def _find_encoder(
    name: str, model: str, folders: list[Path], output: Output, fetch: bool
) -> tuple[Path, str | None]:
    """Return the folder and the version of an encoder, in one of `folders` or else on the Hub."""
    try:
        if folder := next((each / name for each in folders if (each / name).is_dir()), None):
            return folder, Located(folder).version(str(folder), _needed)
        if not pretrained.HUB_NAME.fullmatch(on_hub := f"{SCHEME}{name}"):
            raise UserError("It is neither a folder nor a name on the Hub.")
        found = locate(on_hub, output, fetch, _needed, kept_as=[name])
        return found.path, found.commit
    except UserError as error:
        raise UserError(
            f"{model} needs the config and the tokenizer of its encoder, `{name}`.\n{error}\n"
            f"In a COMET model on disk, `pretrained_model` in {HPARAMS} may name their folder."
        ) from None


@dataclass(frozen=True)
class CometModel:
    """What is known of a model without loading it. Until it is fetched, it has the default size."""

    name: str
    """What a signature calls it: ORG/NAME@COMMIT, or local@DIGEST, which gives away no path."""
    checkpoint: Path
    encoder: Path = Path()
    """The folder with its encoder's config and tokenizer."""
    digest: str | None = None
    """It changes whenever the scores may. It is None until all of the model is fetched."""
    gated: bool = False
    hparams: Hparams = Hparams()
    size: EncoderSize = EncoderSize()
    checkpoint_mb: float = 2324


def _of_a_comet_model(name: str, names: list[str], download: Download) -> list[str]:
    for needed in (HPARAMS, CHECKPOINT):
        if needed not in names:
            raise unsuitable(name, f"it lacks {needed}")
    Hparams.in_folder(download([HPARAMS]), name)
    return [HPARAMS, CHECKPOINT, *pretrained.matching(names, pretrained.CARD, *pretrained.LICENCES)]


def _checkpoint_at(path: Path, written: str) -> Path:
    """Return the checkpoint that a path names, either itself or as the folder of its model."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise UserError(
            f"the COMET model `{written}` is neither a folder nor a file.\n"
            f"A pretrained model is written as hf:ORG/NAME, as in {DEFAULT_MODEL}."
        )
    found = sorted(path.glob(CHECKPOINT)) or sorted(path.glob("checkpoints/*.ckpt"))
    if not found:
        raise unsuitable(written, f"it lacks {CHECKPOINT}")
    if len(found) > 1:
        raise UserError(
            f"the COMET model {written} has {len(found)} checkpoints.\n"
            f"Name one of them, such as {found[-1]}."
        )
    return found[0]


def find_model(written: str, output: Output, fetch: bool) -> CometModel:
    """Return the model written as hf:ORG/NAME[@REVISION], as a folder, or as a checkpoint."""
    found = locate(written, output, fetch, _of_a_comet_model)
    checkpoint = (
        found.path / CHECKPOINT if found.repository else _checkpoint_at(found.path, written)
    )
    if found.repository and not found.commit:
        return CometModel(written.removeprefix(SCHEME), checkpoint)
    hparams = Hparams.in_folder(folder_of(checkpoint), written)
    if not is_zipfile(checkpoint):
        raise UserError(
            f"{checkpoint} is not a whole checkpoint of a COMET model.\n"
            "Copy it again, or remove it if nmtflow fetched it. A clone needs `git lfs pull`."
        )
    folders = [] if found.repository else [folder_of(checkpoint), Path()]
    encoder, version = _find_encoder(hparams.pretrained_model, written, folders, output, fetch)
    weights = found.commit or pretrained.identity(checkpoint)
    facts = digest([weights, version, hparams.class_identifier, hparams.layer_transformation])
    return CometModel(
        f"{found.repository}@{found.commit}" if found.repository else f"local@{facts}",
        checkpoint,
        encoder,
        facts if version else None,
        found.gated,
        hparams,
        _encoder_size(encoder, written) if version else EncoderSize(),
        checkpoint.stat().st_size / 1e6,
    )
