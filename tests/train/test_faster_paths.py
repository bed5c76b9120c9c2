"""Each faster path gives the loss and the gradients of the plain one, here on a CPU."""

import json

import pytest
import yaml
from trainings import Training, minute_options, serving

from nmtflow.runtime.locations import bundled
from nmtflow.train.backend import PassLimit

ROUNDING = 2e-5
RELATIVE = {"position_encoding": False, "max_relative_positions": 3}
ONE_PROCESS = f"""
sys.path.append({str(bundled("benchmarks"))!r})
import gpu_check_step, yaml
from nmtflow.train import cpu_layers
from nmtflow.train.backend import PassLimit
process = gpu_check_step.OneProcess(yaml.safe_load(open("options")), torch.device("cpu"))
"""
# As on a GPU, which joins the batches of a step.
JOINED = """
from nmtflow.train.backends.opennmt.model import OpenNmtModel
from nmtflow.train.backend import PassLimit
OpenNmtModel.pass_limit = property(lambda _: PassLimit(10**4, packs=True), lambda *_: None)
"""


def in_one_process(training, options, code):
    given = minute_options({"accum_count": 3} | options)
    data = yaml.safe_load((training.folder / "data.yaml").read_bytes())
    (training.folder / "options").write_text(yaml.safe_dump(data | given))
    return json.loads(training.python(ONE_PROCESS + code).said)


@pytest.mark.parametrize(
    ("limit", "passes"), [("packs=True", 3), ("10**4", 1), ("10**4, packs=True", 1)]
)
@pytest.mark.parametrize(
    "options",
    [
        {"dec_layers": 2},
        RELATIVE,
        {"add_qkvbias": True, "pos_ffn_activation_fn": "gelu", "label_smoothing": 0},
        {"share_decoder_embeddings": False, "transforms": ["prefix"], "src_prefix": "w1"},
    ],
)
def test_our_pass_is_opennmts(training, options, limit, passes):
    code = f"""
process.model.pass_limit = PassLimit({limit})
batch = process.first_batch()
pairs_in_a_row = int(batch.passes[0]["source_pairs"].max())
print(json.dumps([process.differences(), len(batch.passes), pairs_in_a_row]))"""
    differences, found, pairs_in_a_row = in_one_process(training, options, code)
    assert max(differences.values()) < ROUNDING
    assert (found, pairs_in_a_row > 1) == (passes, "packs" in limit)


@pytest.mark.parametrize("options", [{}, RELATIVE])
def test_it_drops_the_values_that_opennmt_drops(training, options):
    code = """
process.model.pass_limit = PassLimit()
inputs = {k: torch.from_numpy(v) for k, v in process.first_batch().passes[0].items()}
ways = [(1, process.model.loss), (1, process.model.stock_loss), (2, process.model.loss)]
print([torch.manual_seed(seed) and loss(inputs, 1)[1].tolist() for seed, loss in ways])"""
    ours, theirs, other_draw = in_one_process(training, options, code)
    assert ours == pytest.approx(theirs, rel=ROUNDING)
    assert ours != pytest.approx(other_draw, rel=ROUNDING)


def test_onednns_products_are_mkls(training):
    code = """
calls, real = [], cpu_layers._times_transposed
cpu_layers._times_transposed = lambda *given: calls.append(1) or real(*given)
cpu_layers.speed_up(process.model.module)
process.updater.update(1, process.first_batch())
stock = process.model.stock_loss
def plain(*given):
    cpu_layers.linear = torch.nn.functional.linear
    return stock(*given)
process.model.stock_loss = plain
print(json.dumps([process.differences(), len(calls)]))"""
    differences, calls = in_one_process(training, {"transformer_ff": 24}, code)
    assert max(differences.values()) < ROUNDING and calls > 20


def test_a_pass_in_bf16_is_near_the_one_in_fp32(training):
    code = "print(json.dumps(process.differences()))"
    differences = in_one_process(training, RELATIVE | {"model_dtype": "bf16"}, code)
    assert ROUNDING < max(differences.values()) < 0.05


def test_dropout_keeps_its_share_and_draws_anew(training):
    code = """
from nmtflow.train import cpu_layers
cpu_layers.speed_up(layer := torch.nn.Dropout(0.25))
torch.manual_seed(1)
masks = torch.stack([layer(torch.ones(100, 200)).flatten() for _ in range(400)])
apart = (masks[:20].corrcoef() - torch.eye(20)).abs().max()
print([masks.max().item(), masks.mean().item(), masks.mean(0).std().item(), apart.item()])"""
    highest, mean, spread, correlation = json.loads(training.python(code).said)
    # Independent draws give each place a mean that varies by this.
    assert spread == pytest.approx((0.25 / 0.75 / 400) ** 0.5, rel=0.1)
    assert [highest, mean] == pytest.approx([4 / 3, 1], abs=0.005) and correlation < 0.04


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_muons_update_is_near_the_orthogonal_matrix_of_the_gradient(training, dtype):
    code = f"""
from nmtflow.train.optimizer import orthogonal
torch.manual_seed(1)
left, _, right = torch.linalg.svd(torch.randn(32, 80), full_matrices=False)
gradient = 1e-4 * left * torch.logspace(0, -1.2, 32) @ right
found, of_zeros = orthogonal(torch.stack([gradient, 0 * gradient]), torch.{dtype}).float()
values = (left.T @ found @ right.T).diagonal()
print([values.min().item(), values.max().item(), of_zeros.abs().max().item()])"""
    least, most, of_zeros = json.loads(training.python(code).said)
    assert 0.5 < least < most < 1.3 and of_zeros == 0


@pytest.mark.parametrize(("weight", "dtype"), [(0, "float32"), (2, "float32"), (0, "bfloat16")])
def test_the_loss_is_that_of_its_formula(training, weight, dtype):
    code = f"""
from torch.nn.functional import cross_entropy, kl_div, pad
from nmtflow.train.loss import Objective
torch.manual_seed(1)
logits = (3 * torch.randn(40, 50)).to(torch.{dtype}).requires_grad_()
labels, counted = torch.randint(50, [20]).repeat(2), (torch.arange(20) % 5 > 0).repeat(2)
loss, figures = Objective(50, 0.1, {weight})(pad(logits, (0, 14), value=-1e4), labels, counted)
logs = logits[counted].double().log_softmax(1)
plain = entropy = cross_entropy(logs, labels[counted], reduction="sum", label_smoothing=0.1)
if {weight}:
    halves = logs.chunk(2)
    both = sum(kl_div(*pair, reduction="sum", log_target=True) for pair in (halves, halves[::-1]))
    plain = (entropy + {weight} * both / 2) / 2
expected = [entropy.item(), 32, (logs.argmax(1) == labels[counted]).sum().item()]
ours, theirs = (torch.autograd.grad(3 * each, logits)[0].float() for each in (loss, plain))
apart = (ours - theirs).norm() / theirs.norm()
print([[loss.item(), *figures.tolist()], [plain.item(), *expected], apart.item()])"""
    ours, (loss, *figures), apart = json.loads(training.python(code).said)
    rounding = ROUNDING if dtype == "float32" else 0.01
    assert ours == pytest.approx([loss, *(n / (2 if weight else 1) for n in figures)], rel=rounding)
    assert apart < rounding


def losses(training):
    progress = training.read("progress.json")
    return [point["loss"] for point in progress["train"] + progress["dev"]]


def test_the_fused_optimizer_is_the_plain_one_and_each_resumes_from_the_other(training, other):
    plain = """
from nmtflow.train.backends.opennmt import model
model._optimizer_for = lambda module, options, _: model.Optimizer.from_opt(module, options)
"""
    only_fused = (
        "at({}, lambda: setattr(sys.modules['torch.optim.adam'], '_single_tensor_adam', 0))"
    )
    adam = {"decay_method": "noam", "learning_rate": 0.3}
    other.train(steps=12, first=plain, options=adam)
    for steps, first in ((4, only_fused.format(1)), (8, plain), (12, only_fused.format(9))):
        training.train(steps=steps, first=first, options=adam)
    assert losses(training) == pytest.approx(losses(other), rel=1e-4)


def test_gradients_are_sent_while_the_backward_pass_goes_on(training, other):
    chunks = """
from nmtflow.train import distributed
distributed.CHUNK_WEIGHTS = 500
def all_reduce(self, real=distributed.Gradients.all_reduce):
    print(len(self._sent), len(self._chunks), file=open("sent", "a"), flush=True)
    real(self)
distributed.Gradients.all_reduce = all_reduce
"""
    settings = {"steps": 8, "options": {"dropout": [0], "accum_count": 4, "batch_size": 96}}
    other.train(**settings)
    training.train(gpus=2, first=chunks, **settings)
    [(sent, count)] = {
        tuple(n.split()) for n in (training.folder / "sent").read_text().splitlines()
    }
    assert int(sent) == int(count) > 5
    assert losses(training) == pytest.approx(losses(other), rel=1e-4)


def test_joined_passes_that_do_not_fit_are_parted_for_good(training, other):
    cramped = """
from nmtflow.train.backends.opennmt import forward
def cramped(self, batch, logits=forward.logits):
    if batch["source"].numel() > 500: raise torch.OutOfMemoryError("CUDA out of memory.")
    return logits(self, batch)
forward.logits = cramped
"""
    settings = {"steps": 12, "options": {"dropout": [0], "accum_count": 4, "batch_size": 200}}
    other.train(**settings)
    training.train(first=JOINED + cramped, **settings)
    assert training.log.count("going on with smaller passes") in (1, 2)
    assert losses(training) == pytest.approx(losses(other), rel=1e-4)


def test_options_that_our_pass_lacks_get_opennmts(training, other):
    options = {"sort_by_length": True, "dropout": [0]}
    other.train(steps=4, options=options)
    unused = "from nmtflow.train.backends.opennmt import forward; forward.logits = None"
    training.train(steps=4, options={"use_ckpting": ["mha"], "dropout": [0]}, first=unused)
    assert losses(training) == pytest.approx(losses(other), rel=1e-4)


def test_activation_dropout_changes_only_the_inside_of_the_feed_forward_layers(training):
    code = """
layers = process.model.module.named_modules()
print(json.dumps({n: each.p for n, each in layers if isinstance(each, torch.nn.Dropout)}))"""
    usual, changed = (in_one_process(training, o, code) for o in ({}, {"activation_dropout": 0}))
    assert changed == usual | {name: 0 for name in usual if name.endswith("dropout_1")} != usual


def test_a_published_model_s_pass_is_that_of_transformers(trainer, tmp_path):
    (environment := trainer.for_backend("huggingface")).ensure()
    code = f"""
sys.path.append({str(bundled("benchmarks"))!r})
import gpu_check, gpu_check_data as data, gpu_check_step, pathlib
from nmtflow.train.backend import PassLimit
here = pathlib.Path()
options = data.write_corpus(here, 300, 100, data.write_pretrained(here, 100, minute=True))
options |= gpu_check.FINE_TUNING | {{"seed": 1, "batch_size": 200, "model_dtype": "fp32"}}
options |= dict.fromkeys(["train_steps", "valid_steps", "report_every", "save_checkpoint_steps"], 1)
process = gpu_check_step.OneProcess(options, torch.device("cpu"))
process.model.pass_limit = PassLimit(10**4)
print(json.dumps([process.differences(), process.first_batch().joined]))"""
    with serving(environment, "huggingface") as server:
        said = Training(server, tmp_path / "run").python(code).said
    differences, joined = json.loads(said.splitlines()[-1])
    assert max(differences.values()) < ROUNDING and joined > 1


@pytest.mark.parametrize(
    ("limit", "lengths"),
    [
        (PassLimit(), [[10], [100], [12], [11]]),
        (PassLimit(10**4, packs=True), [[10, 11, 12, 100]]),
        (PassLimit(10**4), [[10, 11, 12], [100]]),
        (PassLimit(2100, packs=True), [[10, 11], [12, 100]]),
        (PassLimit(500, packs=True), [[10], [11], [12], [100]]),
    ],
)
def test_batches_are_joined_within_the_memory_and_without_much_padding(limit, lengths):
    batches = [[(b"a", b"b " * (n - 2) + b"b")] * (1000 // n) for n in (10, 100, 12, 11)]
    groups = limit.grouped(batches)
    assert [[len(batch[0][1].split()) + 1 for batch in group] for group in groups] == lengths
