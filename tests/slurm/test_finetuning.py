"""Parents and their children in one submission."""

import json

from clusters import SLURM
from parents import into_a_new_language
from projects import MINUTE_MODEL


def test_one_submission_trains_a_chain_and_a_published_model_on_two_nodes(
    cluster, parents, tmp_path
):
    two_nodes = {"from": str(parents / "t5"), "steps": 3, "gpus": 1, "nodes": 2, "device": "cpu"}
    experiments = {
        "general": {"train": {"preset": "tiny", "steps": 3, "options": MINUTE_MODEL}},
        "adapted": {"train": {"from": "general", "steps": 2}},
        "tuned": {"train": two_nodes},
    }
    project = into_a_new_language(tmp_path, check=False, experiments=experiments)
    project.run(*SLURM, "--set-threads", "train=1")
    training = cluster.queue()["train-tuned"]
    cluster.resume()
    project.run("nmtflow", "status", "--wait")
    assert cluster.accounts([training], "NodeList")["train-tuned"]["NodeList"] == "g[1-2]"
    assert (
        "2 x CPU"
        in json.loads((project.results / "models/tuned/training.json").read_text())["devices"]
    )
    assert (project.results / "report.html").read_text().count("is fine-tuned from") == 2


def test_a_model_that_no_gpu_of_the_site_can_hold_gets_lora_or_is_refused(cluster, project):
    large = {"model_type": "m2m_100", "d_model": 2048, "encoder_ffn_dim": 8192}
    large |= {"encoder_layers": 24, "decoder_layers": 24, "vocab_size": 256_206}
    (project.folder / "nllb").mkdir()
    (project.folder / "nllb/config.json").write_text(json.dumps(large))
    (project.folder / "nllb/model.safetensors").write_text("weights")
    project.configure(train={"from": "nllb", "gpus": 1}, check=True)
    plan = "nmtflow", "plan", "--set-resources", "train:mem_mb=9000"
    assert "training all weights needs a GPU of" in (said := project.run(*plan))
    assert "even with gradient checkpointing" not in said
    project.configure(train={"lora": False})
    said = project.run(*plan)
    assert "even with gradient checkpointing. It may get one with 16 GB (tesla)" in said
