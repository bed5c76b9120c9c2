"""Finds the COMET model that a config names, and fetches it so that its job needs no network."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import is_zipfile

from nmtflow.data.corpora import content_digest
from nmtflow.evaluate.comet.encoder import EncoderSize, find_encoder
from nmtflow.evaluate.comet.hparams import DEFAULT_MODEL, HPARAMS, Hparams, folder_of, unsuitable
from nmtflow.model import pretrained
from nmtflow.model.hub import SCHEME, Download, HubModel
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output

CHECKPOINT = "checkpoints/model.ckpt"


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
    hparams: Hparams = Hparams()  # noqa: RUF009 (it is frozen)
    size: EncoderSize = EncoderSize()  # noqa: RUF009 (it is frozen)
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
    weights = hub.commit if hub else content_digest(checkpoint)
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
