"""What nmtflow remembers of a project beside Snakemake's records. Only queued jobs depend on it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

from nmtflow.data.corpora import Corpus, existing
from nmtflow.data.names import Languages
from nmtflow.data.profile import Profile
from nmtflow.runtime import runner
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.files import digest, stamp, write_note
from nmtflow.runtime.locations import PROJECT_STATE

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

    def estimate() -> dict[str, float]:
        from nmtflow.data.read.profiler import estimate_profile  # The readers are slow to import.

        # As floats, since the history knows a job by a digest of these.
        return {name: float(n) for name, n in asdict(estimate_profile(corpora, languages)).items()}

    return Profile(**Cache("profiles", _PROFILE_FORMAT, languages, stamps).answer(estimate))


def stored_options(options: Mapping[str, object]) -> str:
    """Return a file that holds a job's long options, since Linux limits a command's length."""
    text = json.dumps({"format": runner.OPTIONS_FORMAT, "words": runner.as_words(options)})
    path = PROJECT_STATE / "options" / f"{digest(text)}.json"
    if not path.exists():
        with suppress(OSError):  # A full disk must not stop `clean`. A job says that it is gone.
            write_note(path, text)
    return str(path)


def same_choice(question: object, answers: Sequence[str]) -> str:
    """Return the first of `answers`, unless another of them was chosen before."""
    cached = PROJECT_STATE / "choices" / digest(question)
    if cached.exists() and (before := cached.read_text()) in answers:
        return before
    with suppress(OSError):
        write_note(cached, answers[0])
    return answers[0]
