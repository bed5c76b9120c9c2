"""What nmtflow remembers of a project beside Snakemake's records. Losing it only costs time."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, astuple
from pathlib import Path

from xxhash import xxh3_128

from nmtflow.corpus.find import Corpus, Source
from nmtflow.corpus.names import Languages
from nmtflow.locations import PROJECT_STATE
from nmtflow.runtime.files import digest, read_json, stamp, write_note
from nmtflow.sizing.profile import Profile
from nmtflow.sizing.usage import DAMAGE, amount

_PROFILE_FORMAT = 1


def content_digest(path: Path) -> str | None:
    """Hash a file, reading it only if it has changed. None for a download not yet fetched."""
    if not path.exists():
        return None
    cached = PROJECT_STATE / "contents" / digest(stamp(path))
    if not cached.exists():
        with path.open("rb") as file:
            found = hashlib.file_digest(file, xxh3_128).hexdigest()
        write_note(cached, found)
    return cached.read_text()


def content_of(file: Source) -> str | None:
    """Return what stands for the content of a corpus file, even before a job has made it."""
    return file.made.digest if file.made else content_digest(file.path)


def profile_of(corpora: Sequence[Corpus], languages: Languages) -> Profile:
    """Estimate the size of some corpora, once for each state of their files.

    A missing download counts as empty, and a file that cannot be read as usual text.
    """
    corpora = [corpus.for_sizing() for corpus in corpora]
    stamps = [[c.columns, c.encoding, *(stamp(file.path) for file in c.files)] for c in corpora]
    cached = PROJECT_STATE / "profiles" / digest([_PROFILE_FORMAT, languages, stamps])
    with suppress(*DAMAGE):
        return Profile(**{name: amount(value) for name, value in read_json(cached).items()})
    from nmtflow.sizing.profiler import estimate_profile  # The readers are slow to import.

    # As floats, like one that is read back: the history knows a job by a digest of these.
    found = Profile(*map(float, astuple(estimate_profile(corpora, languages))))
    with suppress(OSError):
        write_note(cached, json.dumps(asdict(found)))
    return found


def first_seen(output: str) -> str:
    """Return a file as old as Snakemake's records of `output`, as an input for the first rule.

    Snakemake passes a result of which it has no record as current, whatever the settings. When
    `.snakemake` is lost or `output` is renamed, this file is newer than such results.
    """
    path = PROJECT_STATE / "outputs" / digest(output)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return str(path)


def same_choice(question: object, answers: Sequence[str]) -> str:
    """Return the first of `answers`, unless another of them was chosen before."""
    cached = PROJECT_STATE / "choices" / digest(question)
    if cached.exists() and (before := cached.read_text()) in answers:
        return before
    write_note(cached, answers[0])
    return answers[0]
