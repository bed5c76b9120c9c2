import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from data.support import sentences, write, write_pairs

from nmtflow.runtime.locations import bundled

pytestmark = pytest.mark.slow


def snakemake(folder, **environment):
    command = [sys.executable, "-m", "snakemake", "-s", bundled("Snakefile"), "-c2"]
    done = subprocess.run(
        [*command, "results/data/stats.json"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
    )
    return done.returncode, done.stderr.decode(errors="replace")


def test_odd_names_and_locales_change_nothing():
    name = "my news; $(touch made) 'õ'"
    settings = {"source": "et", "target": "en", "corpora": ["raw"], "dev": 2, "test": name}
    results = []
    for folder, locale in (("a project", "C.UTF-8"), ("other", "C")):
        write_pairs(f"{folder}/raw/{name}", sentences(20))
        write_pairs(f"{folder}/{name}", sentences(3, seed=1))
        write(f"{folder}/config.yaml", json.dumps(settings))
        status, said = snakemake(folder, LC_ALL=locale, PYTHONHASHSEED=str(len(folder)))
        assert status == 0, said
        data = Path(folder, "results/data")
        results.append(
            [p.read_bytes() for p in (data / "stats.json", *sorted(data.glob("split/*")))]
        )
    assert results[0] == results[1]
    assert json.loads(results[0][0])["corpora"][name]["kept"] == 18
    assert not list(Path().rglob("made"))


def test_a_fault_in_a_corpus_is_told_without_a_traceback():
    write("c.et", "a\nb\n")
    write("c.en", "a\nb\nc\n")
    write("config.yaml", "{source: et, target: en, corpora: [c]}")
    status, said = snakemake(".")
    assert status != 0
    assert "error: c.et has 2 lines but c.en has 3." in said and "Traceback" not in said


def test_more_corpora_than_one_argument_can_name():
    for number, pair in enumerate(sentences(300)):
        write_pairs(f"raw/{number:0200}", [pair])
    write("config.yaml", "{source: et, target: en, corpora: [raw], dev: 2, test: 2}")
    status, said = snakemake(".")
    assert status == 0, said[-1000:]
    assert json.loads(Path("results/data/stats.json").read_bytes())["sets"]["train"] == 296
