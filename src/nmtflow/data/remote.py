"""This module says where the files of a URL or a public name will lie, once they are fetched."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from urllib.parse import unquote, urlsplit

from nmtflow.config.corpus import MTDATA, SACREBLEU
from nmtflow.data.corpora import Corpus, Extraction, Source
from nmtflow.data.names import Languages
from nmtflow.data.public import mtdata, sacrebleu
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import Output


def at_url(url: str, sha256: str | None, output: Output) -> Source:
    name = unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2]
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-100:].lstrip(".") or "download"
    return Source(path=output.downloads / digest(url) / name, url=url, sha256=sha256)


def _downloads(name: str, urls: list[str], sha256: Sequence[str], output: Output) -> list[Source]:
    if sha256 and len(sha256) != len(urls):
        listed = "".join(f"\n  {url}" for url in urls)
        raise UserError(f"`sha256` of {name} needs one checksum for each of these:{listed}")
    return [at_url(url, checksum, output) for url, checksum in zip_longest(urls, sha256)]


def _of_mtdata(
    listing: mtdata.Listing, downloads: list[Source], languages: Languages, side: int | None
) -> list[Corpus]:
    files = [downloads[0].model_copy(update={"member": each}) for each in listing.members]
    files, order = files or downloads, -1 if listing.first_side(languages) else 1
    is_parallel = len(listing.languages) == 2
    columns = listing.columns or [1, 2][: len(listing.languages)]
    both = (columns[0], columns[-1])[::order]
    if is_parallel and len(files) == 2 and (listing.kind == "text" or len(columns) == 1):
        own = files[::order] if side is None else [files[::order][side]]
        corpus = Corpus(name=listing.name, files=own)
        corpus.columns = (both[0], both[1]) if listing.kind == "tsv" else None
        return [corpus]
    return [
        Corpus(
            name=listing.name + f"/{file.member}" * (len(files) > 1),
            files=[file],
            columns=(both[0], both[1]) if listing.kind in ("tsv", "table") else None,
            listed_as="tsv" if listing.kind == "tsv" else None,
        )
        for file in files
    ]


def _of_sacrebleu(listing: sacrebleu.Listing, downloads: list[Source], output: Output) -> Corpus:
    for download, md5 in zip(downloads, listing.md5, strict=False):
        download.md5 = md5
    folder = output.downloads / digest([listing.name, listing.pair, [d.sha256 for d in downloads]])
    stem = f"{listing.name.replace('/', '-')}.{listing.pair}"
    files = [Source(path=folder / f"{stem}.{s}", url=downloads[0].url) for s in ("src", "ref")]
    extraction = Extraction(listing=listing, downloads=downloads)
    return Corpus(name=listing.name, files=files, extracted_from=extraction)


def by_name(
    name: str, sha256: Sequence[str], languages: Languages, output: Output, side: int | None
) -> list[Corpus]:
    """Return the corpora of a public name. With `side`, only the text of that side is wanted."""
    if name.startswith(MTDATA):
        corpus = mtdata.look_up(name.removeprefix(MTDATA).strip(), languages, side)
        return _of_mtdata(corpus, _downloads(name, corpus.urls, sha256, output), languages, side)
    if side is not None:
        raise UserError(f"{name} is a test set.\nName other text for a model to translate.")
    found = sacrebleu.look_up(name.removeprefix(SACREBLEU).strip(), languages)
    return [_of_sacrebleu(found, _downloads(name, found.urls, sha256, output), output)]
