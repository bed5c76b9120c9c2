"""Finds a pretrained model in a folder or on the Hub, and names the files that nmtflow reads.

No code is among them. A model is fetched once, and its revision is then pinned.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from nmtflow.model import layout
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, write_json
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output

CONFIG, CARD = "config.json", "README.md"
LICENCES = ("LICENSE*", "LICENCE*", "NOTICE*", "COPYING*")
_SMALL = (CONFIG, CARD, *LICENCES, "generation_config.json", "*token*.json", "vocab.json")
_TOKENIZERS = ("*.spm", "*.model", "merges.txt", "chat_template.jinja")
# transformers takes the first of these kinds that a model has.
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")

SCHEME = "hf:"
HOW_TO_NAME = "A pretrained model is written as hf:ORG/NAME."
FORMAT = 1
HUB_NAME = re.compile(r"hf:((?:\w[\w.-]*/)?\w[\w.-]*)(?:@([\w./-]+))?", re.ASCII)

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


class Located(NamedTuple):
    """Where a pretrained model is, or will be once it is fetched."""

    path: Path
    repository: str | None = None
    """Its name on the Hub, unless it is the user's own folder."""
    commit: str | None = None
    """The commit that was fetched, once all its files are here."""
    gated: bool = False
    """Whether the Hub gives it only to those who accept its terms."""

    def version(self, name: str, choose: Chooser) -> str | None:
        """Return its commit, or for a folder a digest of the files that `choose` names."""
        if self.repository:
            return self.commit
        files = [*self.path.glob("*"), *self.path.glob("*/*")]
        names = [str(each.relative_to(self.path)) for each in files if each.is_file()]
        chosen = choose(name, names, lambda _: self.path)
        return digest([identity(self.path / each) for each in chosen])


def identity(file: Path) -> str | None:
    from nmtflow.data.corpora import content_digest  # The jobs' Pythons lack its libraries.

    return content_digest(file)


def locate(
    written: str, output: Output, fetch: bool, choose: Chooser, kept_as: object = None
) -> Located:
    """Return the model that is written as hf:ORG/NAME[@REVISION], or as a path.

    With `fetch`, the files that `choose` names are downloaded unless they are here. `kept_as`
    names the download, where a project may fetch other files of the model for another purpose.
    """
    if not written.startswith(SCHEME):
        return Located(expanded(written))
    if not (found := HUB_NAME.fullmatch(written)):
        raise UserError(
            f"`{written}` is not the name of a pretrained model.\n"
            "Write hf:ORG/NAME or hf:ORG/NAME@REVISION, as in hf:google-t5/t5-small."
        )
    repository, revision = found.groups()
    folder = output.downloads / digest(kept_as or written) / repository.rpartition("/")[2]
    pin_file = folder.parent / "pinned.json"
    pin = read_json(pin_file) if pin_file.exists() else {}
    if not (pin and all((folder / name).is_file() for name in pin["files"])):
        if not fetch:
            return Located(folder, repository)
        write_json(pin_file, pin := _fetch(repository, pin.get("commit", revision), folder, choose))
    return Located(folder, repository, pin["commit"], bool(pin.get("gated")))


def _fetch(repository: str, revision: str | None, folder: Path, choose: Chooser) -> dict[str, Any]:
    """Download the files that `choose` names, and return the content of `pinned.json`."""
    import httpx2  # These are slow to import.
    from huggingface_hub import errors, hf_hub_download, model_info

    name = f"{SCHEME}{repository}"
    console.tell(f"Fetching {name} to {folder}")
    try:
        about = model_info(repository, revision=revision)

        def download(some: list[str]) -> Path:
            # `snapshot_download` would list the commit's files again, which mirrors may refuse.
            for each in some:
                hf_hub_download(repository, each, revision=about.sha, local_dir=folder)
            return folder

        chosen = choose(name, [each.rfilename for each in about.siblings or ()], download)
        download(chosen)
    except errors.GatedRepoError:
        raise UserError(
            f"{name} is gated.\nAccept its terms on its page of the Hub, and set the variable "
            "HF_TOKEN to a token of yours."
        ) from None
    except errors.RevisionNotFoundError:
        raise UserError(
            f"{name} has no revision `{revision}`.\nName one of its branches, tags or commits."
        ) from None
    except errors.RepositoryNotFoundError:
        raise UserError(
            f"the Hub has no model {name}.\nCheck its spelling. For a private model, set the "
            "variable HF_TOKEN."
        ) from None
    # Xet, by which the Hub sends large files, raises RuntimeError.
    except (httpx2.HTTPError, OSError, ValueError, RuntimeError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise UserError(f"cannot fetch {name}: {cause}.\n{_advice(cause)}") from None
    return {"format": FORMAT, "commit": about.sha, "files": chosen, "gated": bool(about.gated)}


def _advice(cause: str) -> str:
    if re.search(r"\b(429 Too|50\d [A-Z])", cause):
        return "The Hub is busy. Run this again in some minutes; the files that have come are kept."
    return (
        "Run this where the Hub can be reached, or download the model elsewhere and name its "
        "folder. If your network blocks only the Hub's Xet servers, set HF_HUB_DISABLE_XET=1."
    )
