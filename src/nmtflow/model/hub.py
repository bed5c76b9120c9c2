"""Fetches a published model from the Hugging Face Hub, once, and pins its revision."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nmtflow.model import pretrained
from nmtflow.model.architecture import of_published
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, write_json
from nmtflow.runtime.paths import Output

SCHEME = "hf:"
FORMAT = 1
_NAME = re.compile(r"hf:((?:\w[\w.-]*/)?\w[\w.-]*)(?:@([\w./-]+))?", re.ASCII)

Download = Callable[[list[str]], Path]
Chooser = Callable[[str, list[str], Download], list[str]]
"""Takes a model's name and files, and returns those to fetch. It may look at small ones first, and
so refuse a model before its weights are fetched."""


def _of_a_translator(name: str, names: list[str], download: Download) -> list[str]:
    if not (pretrained.CONFIG in names and pretrained.weights(names)):
        raise UserError(
            f"{name} has no {pretrained.CONFIG}, or no weights for PyTorch.\n"
            "Name a model that transformers can load, not an adapter or a converted one."
        )
    of_published(download([pretrained.CONFIG]) / pretrained.CONFIG, name)
    return pretrained.needed(names)


@dataclass(frozen=True)
class HubModel:
    repository: str
    revision: str | None
    """The branch, tag or commit that the user wrote, if any."""
    folder: Path

    @classmethod
    def named(cls, name: str, output: Output) -> Self:
        if not (found := _NAME.fullmatch(name)):
            raise UserError(
                f"`{name}` is not the name of a published model.\n"
                "Write hf:ORG/NAME or hf:ORG/NAME@REVISION, as in hf:google-t5/t5-small."
            )
        folder = output.downloads / digest(name) / found[1].rpartition("/")[2]
        return cls(found[1], found[2], folder)

    @property
    def _pin(self) -> Path:
        return self.folder.parent / "pinned.json"

    @property
    def commit(self) -> str | None:
        """The commit that was fetched, or None until all its files are here."""
        if not self._pin.exists():
            return None
        pin = read_json(self._pin)
        whole = all((self.folder / name).is_file() for name in pin["files"])
        return str(pin["commit"]) if whole else None

    @property
    def gated(self) -> bool:
        """Whether the Hub gives it only to those who accept its terms. False until it is here."""
        return self._pin.exists() and bool(read_json(self._pin).get("gated"))

    def fetch(self, choose: Chooser = _of_a_translator) -> None:
        """Download the files that `choose` names, unless they are here already."""
        if self.commit:
            return
        import httpx2  # These are slow to import.
        from huggingface_hub import errors, hf_hub_download, model_info

        name = f"{SCHEME}{self.repository}"
        pinned = read_json(self._pin)["commit"] if self._pin.exists() else self.revision
        console.tell(f"Fetching {name} to {self.folder}")
        try:
            about = model_info(self.repository, revision=pinned)
            names = [each.rfilename for each in about.siblings or ()]

            def download(some: list[str]) -> Path:
                # `snapshot_download` would list the commit's files again, which mirrors may refuse.
                for each in some:
                    hf_hub_download(
                        self.repository, each, revision=about.sha, local_dir=self.folder
                    )
                return self.folder

            download(needed := choose(name, names, download))
        except errors.GatedRepoError:
            raise UserError(
                f"{name} is gated.\nAccept its terms on its page of the Hub, and set the variable "
                "HF_TOKEN to a token of yours."
            ) from None
        except errors.RevisionNotFoundError:
            raise UserError(
                f"{name} has no revision `{pinned}`.\nName one of its branches, tags or commits."
            ) from None
        except errors.RepositoryNotFoundError:
            raise UserError(
                f"the Hub has no model {name}.\nCheck its spelling. For a private model, set the "
                "variable HF_TOKEN."
            ) from None
        except (httpx2.HTTPError, OSError, ValueError) as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            raise UserError(
                f"cannot fetch {name}: {cause}.\nRun this where the Hub can be reached, or "
                "download the model elsewhere and name its folder."
            ) from None
        pin = {"format": FORMAT, "commit": about.sha, "files": needed, "gated": bool(about.gated)}
        write_json(self._pin, pin)
