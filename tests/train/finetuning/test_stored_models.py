"""A pretrained model is the model that its makers ran, however its files were stored."""

import shutil

import pytest
from trainings import Training

HELPERS = """
from pathlib import Path
from safetensors.torch import load_file
from nmtflow.train.devices import precision_named
from nmtflow.train.optimizer import Hyperparameters, Optimizer
from nmtflow.train.backends.huggingface.weights import load_network
from nmtflow.train.distributed import Gradients
from nmtflow.train.distributed import ProcessGroup

def store_as_bin(change):
    torch.save(change(load_file("changed/model.safetensors")), "changed/pytorch_model.bin")
    os.remove("changed/model.safetensors")

def transposed(weights):
    return {name: w.T.contiguous().T if w.dim() == 2 else w for name, w in weights.items()}

def updated(folder):
    network = load_network(Path(folder), torch.float32)
    Gradients(network, ProcessGroup(0, 1, torch.device("cpu")))
    given = Hyperparameters(lambda _: 0.01, (0.9, 0.98), 0, 0)
    optimizer = Optimizer(network, given, precision_named("fp32", torch.device("cpu")))
    ids = torch.arange(5, 25).view(2, 10)
    network(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    return network.state_dict()
"""


@pytest.fixture
def run(server, parents, tmp_path):
    """Runs code beside two copies of a family's model, `usual` and `changed`."""

    def run(family, code):
        for name in ("usual", "changed"):
            shutil.copytree(parents / family, tmp_path / name)
        return Training(server, tmp_path).python(HELPERS + code)

    return run


@pytest.mark.parametrize("family", ["mt5", "marian"])
def test_matrices_that_are_stored_transposed_get_their_own_gradients(run, family):
    code = """
store_as_bin(transposed)
torch.testing.assert_close(updated("changed"), updated("usual"))
"""
    assert run(family, code).status == 0


@pytest.mark.parametrize("family", ["marian", "nllb", "mbart50"])
def test_a_stale_copy_of_the_shared_embeddings_is_not_used(run, family):
    code = """
store_as_bin(lambda w: w | {"lm_head.weight": torch.randn_like(w["model.shared.weight"])})
torch.testing.assert_close(updated("changed"), updated("usual"))
"""
    assert run(family, code).status == 0


def test_an_output_layer_of_its_own_is_kept(run):
    code = """
stored, network = load_file("usual/model.safetensors"), load_network(Path("usual"), torch.float32)
assert torch.equal(network.lm_head.weight, stored["lm_head.weight"])
assert not torch.equal(network.lm_head.weight, network.shared.weight)
"""
    assert run("mt5", code).status == 0


def test_a_snapshot_that_kept_tied_weights_apart_is_refused(run):
    code = """
from nmtflow.runtime.errors import UserError
from nmtflow.train.backends.huggingface.weights import load_snapshot
network = load_network(Path("usual"), torch.float32)
stored = network.state_dict()
load_snapshot(network, stored)
try: load_snapshot(network, stored | {"lm_head.weight": stored["lm_head.weight"] + 1})
except UserError as error: print(error)
"""
    assert "lm_head.weight" in run("marian", code).said


ADAPTING = """
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.train.backends.huggingface.tokenizer import ParentTokenizer, adapt, unpacked
from nmtflow.train.finetuning import Child
"""
# The Hub's files have SentencePiece's rules of normalization, which the minute ones lack.
WITH_RULES = """
import base64, sentencepiece
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
spec = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
rules = base64.b64encode(NormalizerSpec.FromString(spec).precompiled_charsmap).decode()
if (path := Path("changed/tokenizer.json")).exists():
    normalizer = {"type": "Precompiled", "precompiled_charsmap": rules}
    write_json(path, read_json(path) | {"normalizer": normalizer})
"""


@pytest.mark.parametrize("family", ["t5", "nllb", "marian"])
def test_the_joiners_of_the_target_can_be_written(run, family):
    code = """
line = "می\\u200cخواهم بروم ශ්\\u200dරී"
Path("en").write_text("I want to go.\\n"), Path("fa").write_text(line + "\\n")
child = Child(["en", "fa"], [Path("en"), Path("fa")], False, None, "")
adapted = adapt(Path("changed"), child, Path("child"))
pieces = adapted.splits["fa"](line)
assert "".join(pieces).replace("▁", " ").strip() == line, pieces
assert {*pieces} <= {*adapted.vocabulary}
assert adapted.splits["fa"]("ｇｏ") == adapted.splits["fa"]("go")  # The other rules still hold.
theirs = unpacked(Path("child/tokenizer.zip"), Path("unpacked"))
numbers = theirs(text_target=line, add_special_tokens=False)["input_ids"]
assert theirs.convert_ids_to_tokens(numbers) == pieces
"""
    assert run(family, ADAPTING + WITH_RULES + code).said == ""


LABELS = "cmn cmn_Hans cmn_Hant por pob fra fr_CA srp_Cyrl srp_Latn nor"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (LABELS, {"zh-Hans": "cmn_Hans", "zh-CN": "cmn_Hans", "zh-TW": "cmn_Hant", "zh": "cmn"}),
        (LABELS, {"pt-BR": "pob", "pt": "por", "pt-PT": "por", "fr-CA": "fr_CA", "fr-BE": "fra"}),
        (LABELS, {"sr-Latn": "srp_Latn", "sr": "srp_Cyrl", "nb": "nor", "nn": "nor"}),
        ("hbs bos pt pt_br", {"hr": "hbs", "bs": "bos", "pt-BR": "pt_br", "sl": "sl"}),
    ],
)
def test_marian_gets_its_most_exact_label(run, labels, expected):
    code = f"""
from nmtflow.train.backends.huggingface import families
vocabulary = [f">>{{each}}<<" for each in {labels!r}.split()]
for written in {[*expected]}:
    print(families._code_for(written, families._MARIAN, vocabulary).strip("<>"))
"""
    assert run("marian", code).said.split() == [*expected.values()]


@pytest.mark.parametrize(
    ("theirs", "ours", "suits"),
    [("sh", "hr", True), ("no", "nb", True), ("sh", "sl", False), ("sr", "hr", False)],
)
def test_a_model_for_a_group_of_languages_suits_its_members(run, theirs, ours, suits):
    code = f"""
path = Path("changed/tokenizer_config.json")
write_json(path, read_json(path) | dict(source_lang={theirs!r}, target_lang="de"))
try: ParentTokenizer(Path("changed"), Child([{ours!r}, "de"], [], False, None, ""), Path("a.zip"))
except UserError as error: print(error)
"""
    said = run("marian", ADAPTING + code).said
    assert said == "" if suits else f"not from {ours} into de" in said
