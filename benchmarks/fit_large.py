"""Sets the requests for 19 million generated pairs beside what they used in docs/performance.md.

That run is no part of the fit. Every stretch of the generator's text is like any other, so a
sample of a short corpus is a sample of the long one, and only the files' size need be changed.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from fit_bounds import Row, show
from fit_measure import profile_of
from generate import generate

from nmtflow.config.schema import Config
from nmtflow.sizing import profiler
from nmtflow.sizing.estimate import from_texts
from nmtflow.sizing.formula import Texts
from nmtflow.sizing.sample import excerpt
from nmtflow.sizing.text import shard_count

PAIRS, WRITTEN = 19_000_000, 200_000
RECORD = Path(__file__).parents[1] / "docs/performance.md"
# The job, its seconds by the clock, its CPU seconds and its peak.
_ROW = re.compile(r"^\| `([\w-]+)` \| (\d+) \| \d+ \| ([\d,]+) \|", re.M)


def _of_the_long_corpus(file, share):
    part = excerpt(file, share)
    return replace(part, whole_bytes=part.whole_bytes * PAIRS / WRITTEN)


def rows():
    with TemporaryDirectory() as folder, patch.object(profiler, "excerpt", _of_the_long_corpus):
        generate(Path(folder), WRITTEN, 1)
        config = {"source": "et", "target": "en", "corpora": [folder]}
        profile = profile_of(config)
    shards = shard_count(round(1e6 * profile.text))
    found = from_texts(Config(**config), Texts(profile, {}), shards, "a cluster with no history")
    for job, seconds, peak in _ROW.findall(RECORD.read_text(encoding="utf-8")):
        asked = found[job.split("-")[0]].request
        yield Row(job, asked.mem_mb, asked.minutes, int(peak.replace(",", "")), int(seconds))


if __name__ == "__main__":
    sys.exit(not show("19 million pairs", list(rows()), 0.6))
