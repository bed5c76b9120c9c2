import subprocess
import sys

import pytest
import text_reference as reference
import yaml

from nmtflow.runtime import files
from nmtflow.runtime.locations import bundled

pytestmark = pytest.mark.slow


def test_a_sharded_run_equals_the_libraries(tmp_path):
    project = tmp_path / "my project"
    for lang, seed in [("fr", 1), ("en", 2)]:
        lines = reference.random_lines(seed, 500, lang)
        files.write_text(project / f"corpus.{lang}", "".join(f"{line}\n" for line in lines))
    size = sum(path.stat().st_size for path in project.iterdir())
    config = {"source": "fr", "target": "en", "corpora": ["corpus"], "dev": 20, "test": 20}
    config |= {"output": "the results", "bpe": {"merges": 100}, "filter": {"max_tokens": 15}}
    (project / "config.yaml").write_text(yaml.safe_dump(config))
    (project / "Snakefile").write_text(
        "import nmtflow.plan.corpora\n"
        f"nmtflow.plan.corpora.SHARD_BYTES = {size * 2 // 5}\n"
        f"include: {str(bundled('Snakefile'))!r}\n"
    )
    data = project / "the results/data"
    asked = ["tokenized/train.fr", "truecased/train.fr", "filtered/train.fr", "filtered/train.en"]
    targets = ["data", *(f"the results/data/{name}" for name in asked)]
    subprocess.run(
        [sys.executable, "-m", "snakemake", "--cores", "2", *targets], cwd=project, check=True
    )

    def read(name):
        return list(files.read_lines(data / name))

    assert len(list(project.glob("the results/logs/tokenize-*.log"))) == 3
    assert read("tokenized/train.fr") == reference.tokenized(read("split/train.fr"), "fr")
    cased = reference.truecased(read("tokenized/train.fr"), data / "truecased/model.fr")
    assert read("truecased/train.fr") == cased
    assert max(len(line.split()) for line in read("filtered/train.fr")) == 15
    codes = reference.codes(read("filtered/train.fr") + read("filtered/train.en"), 100)
    assert read("bpe-100/codes") == codes.splitlines()
    assert read("bpe-100/train.en") == reference.segmented(read("filtered/train.en"), codes)
    assert len(read("bpe-100/test.en")) == 20
    assert not (data / "tokenized/train.en").exists()
