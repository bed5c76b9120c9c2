import pytest
import yaml
from workloads import resolved_train

from nmtflow.config.load import load
from nmtflow.runtime.errors import UserError

LEAST = {"source": "et", "target": "en", "corpora": ["raw"]}


def loaded(text):
    return load(LEAST | yaml.safe_load(text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sorce: et", "sorce: unknown key. Did you mean `source`?"),
        ("train: {dropout: 0.3}", "Did you mean `options: {dropout: ...}`?"),
        ("train: {step: 5}", "train.step: unknown key. Did you mean `steps`?"),
        ("cluster: {gpu: {partiton: a}}", "Did you mean `partition`?"),
        ("merges: 100", "Did you mean `bpe.merges`?"),
        ("train.steps: 100", "Each part of that name is a level"),
        ("corpora: [a, {pth: b}]", "corpora (item 2).pth: unknown key. Did you mean `path`?"),
        ("test: {pth: b}", "test.pth: unknown key. Did you mean `path`?"),
        ("bpe: {zzz: 1}", "The keys here are: merges, split_unknown."),
        ("corpora: [{source: a}]", "either `path`, or both `source` and `target`"),
        ("bpe: 20000", "bpe: needs keys and values"),
        ("bpe: {merges: 20k}", "bpe.merges: needs a whole number"),
        ("dev: 0.1", "dev: needs a whole number, not 0.1."),
        ("test: [a.txt, b.txt]", "test: needs one name, or {source: FILE, target: FILE}"),
        ("train: {preset:tiny}", "Put a space after the colon."),
        ("dev: 0", "dev: should be greater than or equal to 1"),
        ("train: {steps: yes}", "train.steps: needs a number"),
        ("train: {preset: huge}", "'tiny', 'small', 'base', 'big', 'student' or 'auto'"),
        ("train: {options: {average_decay: 0.1}}", "averages the last fifth"),
        ("train: {options: {train_steps: 5}}", "see `train.steps`"),
        ("train: {options: {train_from: a.pt}}", "`train_from` is not supported"),
        ("cluster: {gpu: {sbatch: [--clusters=b]}}", "SLURM_CLUSTERS"),
        ("cluster: {sbatch: [-J, mine]}", "remove `-J`"),
        ("cluster: {env_dir: $NO_SUCH_DISK/a}", "$NO_SUCH_DISK is not set"),
        ("filter: {min_tokens: 9, max_tokens: 3}", "would drop every pair"),
        ("target: ET", "must differ"),
        ("source: ../et", "source: needs a language code"),
        ("source:", "source: this key is required"),
        ("extra_tests: {test: a}", "`test` is taken"),
        ("extra_tests: {a/b: c}", "only letters"),
        ("output: 'a{b}'", "output: cannot"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(UserError) as refusal:
        loaded(text)
    assert words in str(refusal.value)


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(UserError, match=r"(?s)seed.*beam"):
        loaded("{seed: x, translate: {beam: 0}}")


def test_norwegian_is_not_false():
    assert loaded("source: no").source == "no"


def test_a_quoted_number_is_a_count():
    assert loaded("dev: '200'").dev == 200


def test_blank_keys_keep_their_defaults():
    blank = loaded("cluster:\n  account:\n  gpu:\ntrain:\nseed:")
    assert blank.model_dump() == load(LEAST).model_dump()
    assert not blank.model_fields_set & {"train", "seed"}


def test_one_value_stands_for_a_list_and_a_number_for_a_name():
    config = loaded("{corpora: 2018, cluster: {partition: gpu, account: 4711}}")
    assert config.corpora[0].path == "2018"
    assert (config.cluster.partition, config.cluster.account) == (["gpu"], "4711")


@pytest.mark.parametrize(
    ("text", "steps", "gpus"),
    [
        ("{preset: base}", 50_000, 1),
        ("{preset: tiny}", 1500, 0),
        ("{preset: tiny, steps: 9, gpus: 1}", 9, 1),
    ],
)
def test_the_preset_gives_what_the_user_does_not(text, steps, gpus):
    train = resolved_train(yaml.safe_load(text))
    assert (train.steps, train.gpus) == (steps, gpus)


def test_embeddings_follow_a_changed_width():
    options = resolved_train({"options": {"hidden_size": 64}}).trainer_options()
    assert options["word_vec_size"] == 64
