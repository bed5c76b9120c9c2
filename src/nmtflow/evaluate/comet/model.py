"""Finds the COMET model that a config names, and fetches it so that its job needs no network."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from zipfile import is_zipfile

import yaml

from nmtflow.model import pretrained
from nmtflow.model.pretrained import SCHEME, Download, HubModel
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json
from nmtflow.runtime.locations import expanded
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
        return cls(folder, digest([pretrained.identity(folder / name) for name in names]))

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


def _checkpoint_at(written: str) -> Path:
    """Return the checkpoint that a path names, either itself or as the folder of its model."""
    if (path := expanded(written)).is_file():
        return path
    if not path.is_dir():
        raise UserError(
            f"the COMET model `{written}` is neither a folder nor a file.\n"
            f"A published model is written as hf:ORG/NAME, as in {DEFAULT_MODEL}."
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
    hub = HubModel.named(written, output) if written.startswith(SCHEME) else None
    if hub and fetch:
        hub.fetch(_of_a_comet_model)
    checkpoint = hub.folder / CHECKPOINT if hub else _checkpoint_at(written)
    if hub and not hub.commit:
        return CometModel(written.removeprefix(SCHEME), checkpoint)
    hparams = Hparams.in_folder(folder_of(checkpoint), written)
    if not is_zipfile(checkpoint):
        raise UserError(
            f"{checkpoint} is not a whole checkpoint of a COMET model.\n"
            "Copy it again, or remove it if nmtflow fetched it. A clone needs `git lfs pull`."
        )
    folders = [] if hub else [folder_of(checkpoint), Path()]
    encoder = find_encoder(hparams.pretrained_model, written, folders, output, fetch)
    weights = hub.commit if hub else pretrained.identity(checkpoint)
    facts = [weights, encoder.version, hparams.class_identifier, hparams.layer_transformation]
    return CometModel(
        f"{hub.repository}@{hub.commit}" if hub else f"local@{digest(facts)}",
        checkpoint,
        encoder.folder,
        digest(facts) if encoder.version else None,
        bool(hub and hub.gated),
        hparams,
        encoder.size(written),
        checkpoint.stat().st_size / 1e6,
    )
