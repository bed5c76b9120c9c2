"""Whole trainings on the fake GPU of fake_cuda.py. benchmarks/gpu_check.py is for a real one."""

import json
import subprocess
from pathlib import Path

import pytest
from parents import HELPERS, LANGUAGE_MODELS, SOURCES
from trainings import serving

from nmtflow.config.presets import PRESETS
from nmtflow.runtime.locations import bundled

HERE = Path(__file__).parent
H100, V100 = (80, (9, 0)), (16, (7, 0))
WAITS = (1, 2)  # In a step; and in a validation, which also looks if the best weights are finite.
# Each step and validation appends what it cost to the file `counts`.
COUNTING = """
sys.path[:0] = {paths!r}
import fake_cuda
from nmtflow.train import devices, loop
def counting(name):
    real = getattr(loop.TrainingLoop, name)
    def counted(*given):
        counts = fake_cuda.counts
        counts["waits"], counts["operations"], counts["peak"] = 0, 0, counts["bytes"]
        real(*given)
        print(json.dumps([name, counts]), file=open("counts", "a"), flush=True)
    setattr(loop.TrainingLoop, name, counted)
counting("_update"), counting("_validate_one_batch")
loop.TrainerState.may_be_averaged = lambda *_: False
devices.select_device = lambda *_: fake_cuda.GPU
fake_cuda.install(*{card!r})
"""
TEXT = """
sys.path.append({benchmarks!r})
import gpu_check, gpu_check_data as data, pathlib
pathlib.Path("fine-tuning.json").write_text(json.dumps(gpu_check.FINE_TUNING))
parent = data.write_pretrained(pathlib.Path(), 100, minute=True) if {published} else None
data.write_corpus(pathlib.Path(), 3000, {size}, parent)
"""


@pytest.fixture(scope="module")
def server(trainer, tmp_path_factory):
    [torch] = trainer.folder.glob("lib/*/site-packages/torch")
    built = tmp_path_factory.mktemp("guard") / "guard.so"
    command = ["g++", "-std=c++20", "-shared", "-fPIC", HERE / "cuda_guard.cpp", "-o", built]
    command += [f"-I{torch}/include", f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib"]
    subprocess.run([*command, "-lc10", "-ltorch_cpu"], check=True)
    (environment := trainer.for_backend("huggingface")).ensure()
    with serving(environment, "opennmt", "huggingface", LD_PRELOAD=str(built)) as process:
        yield process


def write_text(training, size, published=False):
    code = TEXT.format(benchmarks=str(bundled("benchmarks")), size=size, published=published)
    assert training.python(code).status == 0


def costs(training, card, settings, first="", **more):
    """Train for two steps, and return the counts of the second one and of a validation."""
    settings |= {"train_steps": 2, "seed": 1, "tensorboard": False}
    first = COUNTING.format(paths=[str(HERE)], card=card) + first
    training.train(first=first, settings=settings, gpus=1, device="auto", **more)
    assert (training.files / "checkpoints/model_step_2.pt").exists()
    last = dict(map(json.loads, (training.folder / "counts").read_text().splitlines()))
    return last["_update"], last["_validate_one_batch"]


def options(preset, **changes):
    own = {"word_vec_size": PRESETS[preset].width, "cuda_graphs": False}
    return PRESETS[preset].options() | own | changes


def test_base_waits_once_and_launches_few_operations(training):
    write_text(training, 32_000)
    step, validation = costs(training, H100, options("base"))
    assert "Fake (80 GB" in training.log and "in bf16" in training.log
    assert (step["waits"], validation["waits"]) == WAITS
    assert 100 < step["operations"] / 6 <= 800


def test_the_worst_batch_of_base_needs_at_most_4_gb(training):
    write_text(training, 32_000)
    for name in ("train.src", "train.tgt"):
        (training.folder / name).write_text(("w " * 997 + "w\n") * 8)
    step, _ = costs(training, H100, options("base", accum_count=[1]))
    assert 1.5e9 < step["peak"] <= 4e9


@pytest.mark.parametrize(
    ("preset", "card", "more"),
    [
        ("tiny", H100, {"position_encoding": False, "max_relative_positions": 8, "r_drop": 2}),
        ("small", V100, {}),
        ("big", V100, {}),
        ("student", H100, {}),
    ],
)
def test_the_other_presets_wait_once(training, preset, card, more):
    write_text(training, 1000)
    step, validation = costs(training, card, options(preset, layers=1, **more))
    assert (step["waits"], validation["waits"]) == WAITS


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("loss.item()", 2),
        ("loss + torch.ones(2)", "device"),
        ("figures[figures > 0]", "nonzero|index"),
    ],
)
def test_the_fake_gpu_notices_faults(training, fault, found):
    first = f"""
def faulty(*given, real=updater.Updater._forward):
    loss, figures = real(*given)
    {fault}
    return loss, figures
updater.Updater._forward = faulty
"""
    if isinstance(found, int):
        assert costs(training, H100, options("tiny"), first)[0]["waits"] == found
    else:
        with pytest.raises(AssertionError, match=f"OpenNMT-py stopped: .*({found})"):
            costs(training, H100, options("tiny"), first)


@pytest.mark.parametrize(("said", "share"), [("37", 0.37), ("[N/A]", None)])
def test_the_busy_share_is_the_one_that_the_driver_gives(training, said, share):
    (script := training.folder / "nvidia-smi").write_text(
        f'#!/bin/sh\nwhile [ "$1" = --id=GPU-none ] && echo {said!r}; do sleep 0.02; done'
    )
    script.chmod(0o755)
    first = "os.environ['PATH'] = os.getcwd() + ':' + os.environ['PATH']\n"
    costs(training, H100, options("tiny"), first + "at(2, lambda: time.sleep(0.2))")
    assert training.read("progress.json")["computing_share"] == share


def test_a_published_model_waits_once(training):
    write_text(training, 100, published=True)
    settings = json.loads((training.folder / "fine-tuning.json").read_text())
    settings |= dict.fromkeys(["valid_steps", "report_every", "save_checkpoint_steps"], 2)
    own = {"backend": "huggingface", "tokenizer": "huggingface"}
    step, validation = costs(training, H100, settings, **own)
    assert (step["waits"], validation["waits"]) == WAITS


ONE_UPDATE = """
sys.path[:0] = {paths!r}
import fake_cuda, in_trainer
fake_cuda.install(*{card!r})
print(json.dumps(in_trainer.on_a_fake_gpu(*{given!r})))
"""


def with_lora(training, card, *given):
    """Return the counts of one update, and the estimate of its memory."""
    code = ONE_UPDATE.format(paths=[str(HERE), str(HELPERS)], card=card, given=given)
    return json.loads(training.python(code).said.splitlines()[-1])


@pytest.mark.parametrize("family", [*LANGUAGE_MODELS, "marian", "mbart50", "t5"])
def test_lora_adds_no_wait_in_any_family(training, parents, family):
    assert with_lora(training, H100, str(parents / family), SOURCES[0], 4, {})["waits"] == 0


MISTRAL_7B = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
MISTRAL_7B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
NLLB_3B = {"d_model": 2048, "vocab_size": 256_206}
for side in ("encoder", "decoder"):
    NLLB_3B |= {f"{side}_layers": 24, f"{side}_ffn_dim": 8192, f"{side}_attention_heads": 16}


@pytest.mark.parametrize(
    ("family", "shape", "card", "weights", "tokens"),
    [
        ("mistral", MISTRAL_7B | {"vocab_size": 32_768}, (24 * 0.91, (8, 6)), 7.25e9, 512),
        ("nllb", NLLB_3B, (16 * 0.91, (7, 5)), 3.34e9, 1024),
    ],
)
def test_large_models_fit_with_lora(training, parents, family, shape, card, weights, tokens):
    """The batch is the default one, and NLLB also learns a new language."""
    found = with_lora(training, card, str(parents / family), " ".join(SOURCES[:2]), tokens, shape)
    print(found)  # docs/measurements.md has these figures.
    assert found["waits"] == 0 and found["weights"] == pytest.approx(weights, rel=0.02)
    assert 2 * weights < found["peak"] < found["estimate"] < card[0] * 2**30
