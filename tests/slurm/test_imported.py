IMPORTER = """
import nmtflow

SETTINGS = {"source": "et", "target": "en", "corpora": ["demo/corpus"], "dev": 20, "test": 20}

module mt:
    snakefile: nmtflow.snakefile()
    config: SETTINGS | {"check": False, "cluster": {"setup": ["touch set-up"]}}
    prefix: "first"

use rule * from mt as mt_*

rule count:
    default_target: True
    input: "first/results/data/split/dev.en"
    output: "count"
    log: "count.log"
    resources: mem_mb=100, runtime=1
    shell: "wc -l <{input} >{output}"
"""


def test_an_importers_rule_is_queued_behind_ours(cluster, project):
    (project.folder / "Snakefile").write_text(IMPORTER)
    project.run("--profile", "slurm")
    assert {"mt_concatenate", "mt_split", "count"} <= set(cluster.queue())
    cluster.finish()
    assert (project.folder / "count").read_text() == "20\n"
    assert (project.folder / "set-up").exists()
    assert project.would_run("--profile", "slurm") == set()
