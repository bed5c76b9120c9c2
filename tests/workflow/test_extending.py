"""Follows "Add a step" in the manual to the letter, on a copy of nmtflow."""

import json
import re
import shutil

from nmtflow.runtime.locations import bundled


def test_a_step_is_a_module_a_declaration_and_a_rule(project, tmp_path):
    copy = tmp_path / "nmtflow"
    for name in ("src", "rules", "envs", "profiles"):
        shutil.copytree(bundled(name), copy / name)
    shutil.copy(bundled("Snakefile"), copy)
    page = bundled("docs/extending.md").read_text()
    module, declaration, rule = re.findall(r"```python\n(.*?)```", page, re.DOTALL)

    (copy / "src/nmtflow/data/count.py").write_text(module)
    declared = copy / "src/nmtflow/plan/steps/data.py"
    declared.write_text(declared.read_text().replace("STEPS = (\n", f"STEPS = (\n{declaration},"))
    with (copy / "rules/corpus.smk").open("a") as file:
        file.write(f"\n\n{rule}")

    project.variables["PYTHONPATH"] = str(copy / "src")
    project.configure(experiments={"a": {}, "b": {"train": {"seed": 2}}})
    jobs = project.jobs("plan")
    assert [name for name in jobs if name.startswith("count_words")] == ["count_words"]
    assert jobs["count_words"]["after"] == ["split"]

    project.run("results/data/split/words.json", "--cores", "1")
    words = json.loads((project.results / "data/split/words.json").read_text())["words"]
    assert words["train.en"] == len((project.results / "data/split/train.en").read_text().split())
    used = json.loads((project.results / "usage/count_words.json").read_text())
    assert used["peak_mb"] < used["asked"]["mem_mb"] == 512
