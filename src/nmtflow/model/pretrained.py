"""Pretrained models: which of their files nmtflow reads, and fetching those from the Hub.

No code is among them. A model is fetched once, and its revision is then pinned.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from nmtflow.model import layout, pretrained
from nmtflow.model.architecture import of_published
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, write_json
from nmtflow.runtime.paths import Output

CONFIG, CARD = "config.json", "README.md"
LICENCES = ("LICENSE*", "LICENCE*", "NOTICE*", "COPYING*")
_SMALL = (CONFIG, CARD, *LICENCES, "generation_config.json", "*token*.json", "vocab.json")
_TOKENIZERS = ("*.spm", "*.model")
# transformers takes the first of these kinds that a model has.
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")

SCHEME = "hf:"
FORMAT = 1
_NAME = re.compile(r"hf:((?:\w[\w.-]*/)?\w[\w.-]*)(?:@([\w./-]+))?", re.ASCII)

Download = Callable[[list[str]], Path]
Chooser = Callable[[str, list[str], Download], list[str]]
"""Takes a model's name and files, and returns those to fetch. It may look at small ones first, and
so refuse a model before its weights are fetched."""


def matching(names: Iterable[str], *patterns: str) -> list[str]:
    """Return the names, outside any subfolder, that match one of the patterns."""
    return sorted(n for n in names if "/" not in n and any(fnmatch(n, p) for p in patterns))


def weights(names: list[str]) -> list[str]:
    return next(filter(None, (matching(names, kind) for kind in _WEIGHTS)), [])


def needed(names: list[str]) -> list[str]:
    """Return those of a model's files that training, converting and crediting it need."""
    return [*matching(names, *_SMALL, *_TOKENIZERS), *weights(names)]


def names_in(folder: Path) -> list[str]:
    return [file.name for file in folder.iterdir() if file.is_file()]


def published_in(folder: Path) -> Path:
    """Return where the files of transformers are, which one of our model folders has inside."""
    return folder / layout.HUGGINGFACE if (folder / layout.MANIFEST).exists() else folder


def state_of(folder: Path) -> str:
    """Return a value that changes when the model in a folder is replaced, without reading it."""
    names = names_in(folder) if folder.is_dir() else []
    telling = [layout.MANIFEST, layout.WEIGHTS] if layout.MANIFEST in names else needed(names)
    found = ((folder / name).stat() for name in telling if name in names)
    return digest([[each.st_size, each.st_mtime_ns] for each in found])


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


def identity(file: Path) -> str | None:
    from nmtflow.data.corpora import content_digest  # The jobs' Pythons lack its libraries.

    return content_digest(file)
