"""Looks up sacreBLEU's test sets, and lets it take their text out of the files that we fetch.

Its own code chooses the segments and the references, so a score is that of `sacrebleu -t NAME`.
"""

import copy
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow.config.corpus import SACREBLEU
from nmtflow.data import archives
from nmtflow.data.corpora import Corpus, Extraction, SacrebleuSet, Source
from nmtflow.data.fetch.remote import at_urls, unknown_name
from nmtflow.data.names import Languages
from nmtflow.data.normalize import normalize
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_lines, write_text
from nmtflow.runtime.paths import Output


def _catalogue() -> dict[str, Any]:
    from sacrebleu.dataset import DATASETS  # Slow to import.

    return DATASETS


def listings(languages: Languages) -> list[SacrebleuSet]:
    """Return the sets in our direction. WMT has another text for the reverse one."""
    return [
        SacrebleuSet(name, pair, each.data, each.md5 or [])
        for name, each in _catalogue().items()
        for pair in each.langpairs
        if list(map(languages.side_of, pair.split("-"))) == [0, 1]
    ]


def pairs_of(name: str) -> list[str]:
    """Return the directions that the set `sacrebleu:NAME` has, as sacreBLEU writes them."""
    wanted = name.removeprefix(SACREBLEU).strip().lower()
    return [
        p for own, each in _catalogue().items() if own.lower() == wanted for p in each.langpairs
    ]


def _look_up(name: str, languages: Languages) -> SacrebleuSet:
    usable = listings(languages)
    if found := [each for each in usable if each.name.lower() == name.lower()]:
        return found[0]
    known = _catalogue().get(name)
    why = f"has only {', '.join(known.langpairs)}" if known else ""
    raise unknown_name(SACREBLEU, name, why, [each.name for each in usable], languages)


def corpus(name: str, sha256: Sequence[str], languages: Languages, output: Output) -> Corpus:
    """Return the test set of `sacrebleu:NAME`, whose two files `write` will make."""
    listing = _look_up(name.removeprefix(SACREBLEU).strip(), languages)
    downloads = at_urls(name, listing.urls, sha256, output)
    for download, md5 in zip(downloads, listing.md5, strict=False):
        download.md5 = md5
    folder = output.downloads / digest([listing.name, listing.pair, [d.sha256 for d in downloads]])
    stem = f"{listing.name.replace('/', '-')}.{listing.pair}"
    files = [Source(path=folder / f"{stem}.{s}", url=downloads[0].url) for s in ("src", "ref")]
    extraction = Extraction(listing=listing, downloads=downloads)
    return Corpus(name=listing.name, files=files, extracted_from=extraction)


def _lay_out(dataset: Any, listing: SacrebleuSet, fetched: Sequence[Path]) -> None:
    """Put the files where sacreBLEU would have put them, so that it fetches nothing."""
    paths = dataset.langpairs[listing.pair]
    paths = [paths["path"]] if isinstance(paths, dict) else paths
    wanted = {path.rpartition(":")[2] for path in paths}  # A column may stand before a colon.
    for url, path in zip(listing.urls, fetched, strict=True):
        Path(dataset._rawdir, dataset._get_tarball_filename(url)).symlink_to(path.absolute())
        for member in (each for each in archives.members(path) or () if each.member in wanted):
            (to := Path(dataset._rawdir, str(member.member))).parent.mkdir(
                parents=True, exist_ok=True
            )
            with archives.opened(member) as (stored, _), to.open("wb") as file:
                stored.seek(0)
                shutil.copyfileobj(stored, file)


def write(listing: SacrebleuSet, fetched: Sequence[Path], source: Path, target: Path) -> None:
    """Write a set's two sides. Several references stand on one line, with tabs between."""
    source.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=source.parent) as scratch:
        dataset = copy.copy(_catalogue()[listing.name])
        dataset._outdir, dataset._rawdir = scratch, str(Path(scratch, "raw").absolute())
        Path(dataset._rawdir).mkdir()
        _lay_out(dataset, listing, fetched)
        try:
            paths = [dataset.get_source_file(listing.pair)]
            paths += sorted(dataset.get_reference_files(listing.pair))  # Its order is random.
            rows = list(zip(*(map(normalize, read_lines(Path(p))) for p in paths), strict=True))
            if not (rows and paths[1:]):
                raise ValueError("it has no reference")
        except (OSError, ValueError, LookupError, SyntaxError, AssertionError) as error:
            raise UserError(
                f"sacreBLEU cannot read {listing.name} from {fetched[0]}: {error}.\n"
                "Unpack that file, and name the set's two files in the config."
            ) from None
    write_text(target, "".join("\t".join(row[1:]) + "\n" for row in rows))
    write_text(source, "".join(f"{row[0]}\n" for row in rows))
