import gzip
import hashlib
from pathlib import Path

import pytest
from data.support import as_tsv
from projects import BRIEF_TRAINING, MINUTE_MODEL
from publishers import EUROPARL, WMT18, as_wmt18, serving

from nmtflow.runtime.files import read_lines

pytestmark = pytest.mark.usefixtures("quick_trainer")

SIGNED = "https://example.org/more.tsv?token=SECRET"


def test_named_corpora_run_to_a_report_without_secrets_and_again_offline(
    project, trainer, tmp_path
):
    sides = (read_lines(project.folder / f"demo/corpus.{code}") for code in ("et", "en"))
    pairs = list(zip(*sides, strict=True))
    files = {EUROPARL: gzip.compress(as_tsv(pairs[:600]).encode()), WMT18: as_wmt18(pairs[-10:])}
    files[SIGNED] = as_tsv(pairs[600:650]).encode()
    checksums = {url: hashlib.sha256(content).hexdigest() for url, content in files.items()}
    project.configure(
        corpora=["mtdata:Statmt-europarl-10-est-eng", SIGNED.replace("//", "//me:SECRET@")],
        clean={"command": "awk -v key=SECRET 'key { print 1 }'"},
        dev=10,
        test={"path": "sacrebleu:wmt18", "sha256": checksums[WMT18]},
        train=BRIEF_TRAINING | {"options": MINUTE_MODEL},
    )
    with serving(files, tmp_path) as (project.variables, asked):
        assert "train" in project.would_run() and not asked
        project.run("--cores", "2")
    assert sorted(asked) == sorted(files)
    assert list(read_lines(project.results / "data/split/test.en")) == [t for _, t in pairs[-10:]]
    page = (project.results / "report.html").read_text()
    assert "Statmt-europarl-10-est-eng" in page and checksums[EUROPARL] in page
    assert "sacrebleu:wmt18" in (project.model / "README.md").read_text()
    assert "example.org/more.tsv" in page and "awk ..." in page
    for path in filter(Path.is_file, [*project.model.rglob("*"), *project.results.glob("*.html")]):
        assert b"SECRET" not in path.read_bytes(), path

    assert "Nothing to be done" in project.run("--cores", "2")
    project.configure(seed=2)
    assert "The report is" in project.run("--cores", "2")
