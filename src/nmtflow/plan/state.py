"""What nmtflow remembers of a project beside Snakemake's records. Only queued jobs depend on it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple

from nmtflow.data.corpora import Corpus, existing
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.runtime import runner
from nmtflow.runtime.files import digest, read_json, stamp, write_note
from nmtflow.runtime.locations import PROJECT_STATE
from nmtflow.runtime.usage import DAMAGE, amount

_PROFILE_FORMAT = 1


def profile_of(corpora: Sequence[Corpus], languages: Languages) -> Profile:
    """Estimate the size of some corpora, once for each state of their files.

    A missing download counts as empty, and a file that cannot be read as usual text.
    """
    corpora = existing(corpora)
    stamps = [[c.columns, c.encoding, *(stamp(file.path) for file in c.files)] for c in corpora]
    stamps += [[n] for n, corpus in enumerate(corpora) if corpus.side is not None]
    stamps += [
        [n, c.name, c.repair] for n, c in enumerate(corpora) if c.repair or c.files[0].member
    ]
    cached = PROJECT_STATE / "profiles" / digest([_PROFILE_FORMAT, languages, stamps])
    with suppress(*DAMAGE):
        return Profile(**{name: amount(value) for name, value in read_json(cached).items()})
    from nmtflow.data.read.profiler import estimate_profile  # The readers are slow to import.

    # As floats, like one that is read back: the history knows a job by a digest of these.
    found = Profile(*map(float, astuple(estimate_profile(corpora, languages))))
    with suppress(OSError):
        write_note(cached, json.dumps(asdict(found)))
    return found


def stored_options(options: Mapping[str, object]) -> str:
    """Return a file that holds a job's long options, since Linux limits a command's length."""
    text = json.dumps({"format": runner.OPTIONS_FORMAT, "words": runner.as_words(options)})
    path = PROJECT_STATE / "options" / f"{digest(text)}.json"
    if not path.exists():
        write_note(path, text)
    return str(path)


def same_choice(question: object, answers: Sequence[str]) -> str:
    """Return the first of `answers`, unless another of them was chosen before."""
    cached = PROJECT_STATE / "choices" / digest(question)
    if cached.exists() and (before := cached.read_text()) in answers:
        return before
    write_note(cached, answers[0])
    return answers[0]
