"""What is settled or refused about a parent before any job runs."""

import json
import pickle
import zipfile
from dataclasses import replace

import pytest
import yaml

from nmtflow.check import advice
from nmtflow.cluster.placement import gpu_gigabytes
from nmtflow.data.ancestry import Ancestry
from nmtflow.model import architecture
from nmtflow.model.architecture import Architecture
from nmtflow.plan.project import Project
from nmtflow.plan.steps import STEPS
from nmtflow.plan.steps.declaration import FILTER, SPLIT, TRAIN
from nmtflow.runtime.errors import UserError

NLLB_600M = {"model_type": "m2m_100", "d_model": 1024, "encoder_ffn_dim": 4096}
NLLB_600M |= {"encoder_layers": 12, "decoder_layers": 12, "vocab_size": 256_206}
T5_SMALL = {"model_type": "t5", "d_model": 512, "d_ff": 2048, "d_kv": 64, "num_heads": 8}
T5_SMALL |= {"num_layers": 6, "vocab_size": 32_128}


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a project that has 5,000 pairs to train on, and a folder `nllb` with a config."""
    monkeypatch.chdir(tmp_path)
    for language in ("et", "en"):
        lines = [f"{language} a line of about the usual length, number {n}\n" for n in range(9000)]
        (tmp_path / f"a.{language}").write_text("".join(lines))
        (tmp_path / f"b.{language}").write_text("".join(lines[:10]))
    (tmp_path / "nllb").mkdir()
    (tmp_path / "nllb/config.json").write_text(json.dumps(NLLB_600M))
    (tmp_path / "nllb/model.safetensors").write_text("weights")
    least = {"source": "et", "target": "en", "corpora": "a"}
    return lambda text: Project(least | yaml.safe_load(text), "config.yaml")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("train: {from: baseline}", "circle: baseline from baseline"),
        ("train: {from: results/models/baseline}", "circle: baseline from baseline"),
        ("experiments: {a: {train: {from: b}}, b: {train: {from: a}}}", "circle: "),
        ("experiments: {general: {}, b: {train: {from: generl}}}", "experiment `general`?"),
        ("train: {from: facebook/nllb}", "written as hf:ORG/NAME"),
        ("train: {from: nllb/config.json}", "Name the folder that holds this file"),
        ("train: {from: 'hf:a/b/c'}", "not the name of a pretrained model"),
        ("train: {from: .}", "it has no model.json"),
        ("train: {steps: 0}", "unless `from` names a model"),
        ("train: {prefix: 'a: '}", "`prefix` is for a pretrained model"),
        ("train: {from: nllb, dev: 500}", "train.dev: needs a corpus"),
        ("train: {form: nllb}", "Did you mean `from`?"),
        ("train: {parent: nllb}", "train.parent: unknown key"),
        ("train: {options: {train_from: a.pt}}", "`train.from` starts from another model"),
        ("experiments: {a: {train: {options: {hidden_size: x}}}, b: {train: {from: a}}}", "whole"),
        ("experiments: {a: {}, b: {train: {from: a, prefix: x}}}", "`train.prefix` has no effect"),
        ("experiments: {a: {}, b: {source: en, target: et, train: {from: a}}}", "from et into en,"),
        ("experiments: {a: {}, b: {train: {from: a, options: {heads: 2}}}}", "`heads` cannot"),
    ],
)
def test_mistakes_are_refused(opened, text, said):
    with pytest.raises(UserError) as refusal:
        opened(text)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model_type": "qwen3_moe"}, "of the type `qwen3_moe`"),
        ({"model_type": "qwen2", "rope_scaling": {"type": "yarn"}}, "positions by `yarn`"),
        ({"model_type": "llama", "architectures": ["LlamaForSequenceClassification"]}, "is a `Ll"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "never runs"),
        ({"model_type": "marian", "share_encoder_decoder_embeddings": False}, "for each side"),
        ({"d_model": None}, "config.json is damaged"),
    ],
)
def test_so_are_models_that_cannot_be_used(opened, tmp_path, changes, said):
    (tmp_path / "nllb/config.json").write_text(json.dumps(NLLB_600M | changes))
    with pytest.raises(UserError, match=said):
        opened("train: {from: nllb}")


def test_reading_a_checkpoint_calls_nothing_that_it_names(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"opt": Writes()}))
    with pytest.raises(UserError, match="is damaged"):
        architecture.of_checkpoint(tmp_path / "model.pt")
    assert not (tmp_path / "written").exists()


def test_a_child_has_its_parents_shape_and_a_schedule_of_its_own(opened):
    top = "train: {preset: tiny, steps: 9000, seed: 7, options: {hidden_size: 64, r_drop: 3}}"
    child = opened(f"{top}\nexperiments: {{b: {{train: {{from: a}}}}, a: {{}}}}").experiments["b"]
    options = child.config.train.trainer_options()
    assert (options["hidden_size"], options["seed"], child.config.train.gpus) == (64, 7, 0)
    assert options["r_drop"] == 1 and options["warmup_steps"] < child.config.train.steps / 10 < 200


def test_a_blank_from_trains_from_scratch_under_a_top_level_with_a_parent(opened):
    top = "train: {from: nllb, steps: 5, options: {decay_steps: 5}}"
    a, b = opened(f"{top}\nexperiments: {{a: {{}}, b: {{train: {{from: }}}}}}").experiments.values()
    assert a.parent and a.config.train.steps == 5
    assert not b.parent and "decay_steps" not in b.config.train.options
    assert b.config.train.steps > 5


def test_reading_a_large_parents_text_is_in_the_request(opened):
    work = opened("experiments: {a: {}, b: {train: {from: a}}}").experiments["b"].workload
    [text] = work.ancestry.texts
    large = Ancestry(texts=[text.model_copy(update={"size": 4_000_000_000})])
    assert text.size > 400_000
    assert STEPS["score"].cost(replace(work, ancestry=large), 1).more_seconds > 400


def test_a_model_stems_from_its_parents_and_teachers_and_from_theirs(opened):
    experiments = """experiments:
      other: {}
      first: {corpora: [b], train: {from: nllb}}
      teacher: {corpora: [a, b], train: {from: first}}
      student: {corpora: [{forward_translate: a.et, with: teacher}]}
      as-it-is: {train: {from: student, steps: 0}}
    """
    found = {name: e.workload.ancestry for name, e in opened(experiments).experiments.items()}
    assert [text.model for text in found["as-it-is"].texts] == ["first", "teacher", "student"]
    assert len({text.files for text in found["student"].texts}) == 3
    assert (found["student"].unknown, found["other"].unknown) == (("nllb",), ())


def test_a_child_augments_if_its_parent_did_or_if_it_is_told_to(opened):
    text = "{a: {}, b: {train: {from: a}}, c: {train: {from: nllb}}"
    text += ", d: {train: {from: nllb, augment: true}}}"
    found = opened(f"{{experiments: {text}}}").experiments.values()
    assert [each.config.train.augment for each in found] == [True, True, False, True]


def test_a_child_is_stale_when_its_parent_changes(opened, tmp_path):
    def digests(seed):
        text = f"a: {{train: {{seed: {seed}}}}}, "
        text += "b: {train: {from: a}}, c: {train: {from: nllb}}"
        found = opened(f"experiments: {{{text}}}").experiments
        return [found[name].digests[TRAIN] for name in "bc"]

    first, second = digests(1), digests(2)
    (tmp_path / "nllb/model.safetensors").write_text("others")
    third = digests(2)
    assert first[0] != second[0] == third[0] and first[1] == second[1] != third[1]


def test_train_dev_gets_a_split_of_its_own(opened):
    project = opened("experiments: {a: {}, b: {train: {dev: b}}}")
    usual, own = project.experiments.values()
    assert usual.variants[SPLIT] == "" != own.variants[SPLIT]
    assert own.drawn_before and own.workload.validation < usual.workload.validation
    assert "b.et" in {file.path.name for file in project.corpus_files}


def test_a_model_that_is_only_scored_has_no_training_and_no_gpu(opened):
    project = opened("train: {from: nllb, steps: 0, gpus: 4}")
    steps = [step for step, _ in project.jobs()]
    assert "export" in {step.name for step in steps} and not any(step.trains for step in steps)
    assert not any(
        project.requests.estimate(project.experiments["baseline"], s).request.gpus for s in steps
    )


def test_only_a_published_parent_needs_the_second_environment(opened):
    project = opened("experiments: {a: {}, b: {train: {from: a}}, c: {train: {from: nllb}}}")
    a, b, c = map(project.requests.environment, project.experiments.values())
    assert a == b == c.base and c.requirements.name == "huggingface.txt"


@pytest.mark.parametrize(("config", "weights"), [(NLLB_600M, 615e6), (T5_SMALL, 60.5e6)])
def test_the_size_follows_from_the_config(opened, tmp_path, config, weights):
    assert Architecture.from_config(config).weights == pytest.approx(weights, rel=0.005)
    (tmp_path / "nllb/config.json").write_text(json.dumps(config))
    project = opened("train: {from: nllb, gpus: 0}")
    asked = project.requests.estimate(
        project.experiments["baseline"], STEPS["train"]
    ).request.mem_mb
    assert 16 * weights < 1e6 * asked < 80 * weights  # t5-small has taken 62 times in bf16.


def test_a_model_that_is_not_fetched_is_planned_with_a_warning(opened):
    project = opened("train: {from: 'hf:some/model'}")
    assert list(advice.warnings(project)) == [
        "hf:some/model is not fetched yet, so its size is a guess. `nmtflow check` fetches it."
    ]


@pytest.mark.parametrize(
    ("kind", "features", "gigabytes"),
    [
        ("a100", [], 80),
        ("nvidia_a100-sxm4-40gb", [], 40),
        ("a100_3g.20gb", [], 20),
        ("tesla", ["ib", "512gb", "t4"], 16),
        ("l40s", [], 48),
        ("rtx_a4000", [], 16),
        ("tesla", ["512gb"], 0),
    ],
)
def test_a_gpus_memory_is_read_from_its_name(kind, features, gigabytes):
    assert gpu_gigabytes(kind, features) == gigabytes


@pytest.mark.parametrize(
    ("parent", "options", "said"),
    [
        ("nllb", "learning_rate: 0.01", "usual 0.0001, so it would forget"),
        ("nllb", "learning_rate: 0.0003", None),
        ("nllb", "learning_rate: 0.01, decay_steps: 300", None),
        ("a", "learning_rate: 0.0005", None),
        ("a", "learning_rate: 0.5", None),
        ("a", "learning_rate: 0.5, optim: muon", "so it would forget"),
        ("a", "learning_rate: 0.0005, optim: adam", "a factor of the Noam schedule"),
    ],
)
def test_a_rate_that_would_spoil_the_child_is_refused(opened, parent, options, said):
    child = f"b: {{train: {{from: {parent}, options: {{{options}}}}}}}"
    project = opened(f"experiments: {{a: {{}}, {child}}}")
    faults = advice._misfit_rate(project.experiments["b"], project.lineage.runs["b"].config.train)
    assert [said in each for each in faults] == [True] * bool(said)


@pytest.mark.parametrize(
    ("made_for", "steps", "warned"),
    [("en_to_de", 0, True), ("en_to_de", 9, False), ("et_to_en", 0, False)],
)
def test_so_does_a_model_for_another_direction(opened, tmp_path, made_for, steps, warned):
    tasks = {"task_specific_params": {f"translation_{made_for}": {}}}
    (tmp_path / "nllb/config.json").write_text(json.dumps(T5_SMALL | tasks))
    warnings = advice.warnings(opened(f"train: {{from: nllb, steps: {steps}}}"))
    assert ["and not for et-en" in each for each in warnings] == [True] * warned


def test_no_choice_is_explained_from_a_guess(opened):
    for text in ("train: {from: 'hf:some/model'}", "{dev: 5000, test: 5000}"):
        assert opened(text).experiments["baseline"].choices == []


def test_a_tokenizers_keys_are_said_to_yield_to_the_parent(opened):
    [warning] = advice.warnings(opened("{train: {from: nllb}, bpe: {merges: 500}}"))
    assert "the parent in `train.from` brings its tokenizer" in warning


def test_a_child_serves_no_job_of_a_later_experiment_on_the_same_corpora(opened):
    child, alone = "{corpora: [a, b], train: {from: nllb}}", "{corpora: [a, b]}"
    project = opened(f"experiments: {{child: {child}, alone: {alone}}}")
    variant = project.experiments["alone"].variants[FILTER]
    assert project.experiment_of(FILTER, variant, None).name == "alone"


MISTRAL_7B = {"model_type": "mistral", "hidden_size": 4096, "intermediate_size": 14336}
MISTRAL_7B |= {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8}
MISTRAL_7B |= {"vocab_size": 32_768}


@pytest.fixture
def with_7b(opened, tmp_path):
    """Resolves a project whose site has GPUs of so many GB, and a folder `lm`."""
    (tmp_path / "lm").mkdir()
    (tmp_path / "lm/config.json").write_text(json.dumps(MISTRAL_7B))
    (tmp_path / "lm/model.safetensors").write_text("weights")
    least = {"source": "et", "target": "en", "corpora": "a", "cluster": {"trainer_env": "auto"}}

    def project(train, gb=80):
        written = least | {"train": yaml.safe_load(train)}
        return Project(written, "config.yaml", has_gpus=lambda _: gb > 0, gpu_gb=lambda _: gb)

    return project


@pytest.mark.parametrize(
    ("train", "gb", "rank", "is_said"),
    [
        ("{from: lm}", 80, 16, True),
        ("{from: lm}", 192, None, False),
        ("{from: lm, lora: false}", 80, None, False),
        ("{from: nllb}", 16, 16, True),
        ("{from: nllb}", 24, None, False),
        ("{from: nllb, lora: 8}", 80, 8, False),
        ("{from: nllb, lora: {rank: 4, dropout: 0.1}}", 80, 4, False),
    ],
)
def test_lora_is_chosen_where_all_the_weights_do_not_fit(with_7b, train, gb, rank, is_said):
    [experiment] = with_7b(train, gb).experiments.values()
    lora = experiment.config.train.trainer_options().get("lora", {})
    assert (lora.get("rank"), lora.get("alpha")) == (rank, rank and 2 * rank)
    assert ("LoRA" in [each.what for each in experiment.choices]) == is_said


def test_each_key_of_lora_and_the_prompt_makes_another_model(with_7b):
    ways = ["", "lora: 8", "lora: {alpha: 1}", "lora: false", "shots: 1", "prompt: 'a {text}'"]
    runs = (with_7b(f"{{from: lm, {each}}}").experiments["baseline"] for each in ways)
    assert len({each.digests[TRAIN] for each in runs}) == len(ways)


@pytest.mark.parametrize(
    ("train", "said"),
    [
        ("{from: lm, lora: big}", "train.lora: needs a rank such as 16"),
        ("{from: lm, lora: {rnak: 8}}", "train.lora.rnak"),
        ("{from: lm, prompt: 'Translate {txt}'}", "has no field {txt}"),
        ("{from: lm, prompt: Translate}", "needs {text} once"),
        ("{from: lm, prefix: a}", "`train.prefix` does not apply to lm"),
        ("{from: lm, augment: true}", "`train.augment` does not apply to lm"),
        ("{from: nllb, shots: 3}", "`train.shots` does not apply to nllb"),
        ("{lora: 8}", "`lora` is for a pretrained model"),
    ],
)
def test_a_key_that_does_not_suit_the_model_is_refused(with_7b, train, said):
    with pytest.raises(UserError) as error:
        with_7b(train)
    assert said in str(error.value)


@pytest.mark.parametrize(("keys", "gb", "gpus"), [("", 80, 1), ("gpus: 0", 80, 0), ("", 0, 0)])
def test_a_large_model_translates_the_held_out_sets_in_shards(with_7b, keys, gb, gpus):
    project = with_7b(f"{{from: lm, steps: 0, {keys}}}", gb)
    [experiment] = project.experiments.values()
    shard, join = (
        project.requests.estimate(experiment, STEPS[name]).request
        for name in ("translate_shard", "translate")
    )
    assert experiment.parent.architecture.weights == pytest.approx(7.25e9, rel=0.01)
    assert len(experiment.held_out_shards) > 1 and (shard.gpus, join.gpus) == (gpus, 0)
    assert shard.mem_mb > 10_000 > 10 * join.mem_mb
    assert (project.requests.build != "current") == bool(gpus)  # That one lacks CUDA 12's cuBLAS.
