"""Makes the request of a step's job from its declaration and the size of the work."""

from collections.abc import Collection
from math import ceil

from nmtflow.cluster.history import UsageRecord
from nmtflow.config.schema import Config
from nmtflow.data.profile import Profile
from nmtflow.model.parent import Parent
from nmtflow.plan import finetuning, recipes
from nmtflow.plan.sizing import estimate, gpu
from nmtflow.plan.sizing.formula import TextWorkload, Workload, corpus_size
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import Step
from nmtflow.plan.steps.synthesis import SYNTHESIZE
from nmtflow.runtime.cuda import Gpu
from nmtflow.runtime.request import Estimate

SHARD_BYTES = 1_000_000_000
# The most threads, and the CPU seconds from which a job gets them. Threads cost memory and a longer
# wait in the queue. In a step on data, reading is one thread's work, so a third would mostly wait.
_THREADS_FOR_DATA, _THREADS_FOR_MODELS = (2, 7), (4, 60)


def shard_count(text_bytes: float) -> int:
    """Return how many jobs share a step that works on shards. No result depends on it."""
    return max(1, ceil(text_bytes / SHARD_BYTES))


def workload(
    config: Config,
    train: Profile,
    own: dict[str, Profile],
    shards: int,
    parent: Parent | None = None,
    used: float = 1,
) -> Workload:
    trained_on = corpus_size(config, train, used)
    if parent:
        chosen = finetuning.written_out(config.train, parent, trained_on)
        config, shape = config.model_copy(update={"train": chosen}), parent.architecture
        text = parent.text_bytes / 1e6
        return Workload(config, train, own, shards, 0, shape.vocabulary, shape, text, used)
    tokenizer = TOKENIZERS[config.chosen_tokenizer]
    size = getattr(getattr(config, tokenizer.stage.section), str(tokenizer.stage.size_key))
    size = tokenizer.automatic_size(config, train) if size == "auto" else size
    chosen = recipes.written_out(config.train, trained_on)
    config = config.model_copy(update={"train": chosen})
    return Workload(config, train, own, shards, size, tokenizer.vocabulary(size, train), used=used)


def request(
    step: Step,
    work: Workload,
    cluster: str,
    history: list[UsageRecord],
    cuda_torch: bool = False,
    gpus: Collection[Gpu] = (),
) -> Estimate:
    """Estimate one job. `history` has the user's earlier jobs on `cluster`, the newest first.

    `gpus` are those that a training may get, as far as they are known.
    """
    per_model = step.stage and (step.stage.per_model or step.stage.per_text)
    most, from_seconds = _THREADS_FOR_MODELS if per_model else _THREADS_FOR_DATA
    formula = step.cost(work, 1)
    if estimate.cpu_seconds(step.sized_as, formula) > from_seconds:
        formula = step.cost(work, most)
    basis = estimate.basis_of(step.sized_as, formula, cluster)
    if step.trains:
        basis = estimate.for_training(step.sized_as, basis, formula, work, gpu.slowest(gpus))
    if isinstance(work, TextWorkload) and work.on_gpu and step.name == SYNTHESIZE.name:
        basis = estimate.for_translating_on_a_gpu(basis, formula, 1e6 * work.held_out["shard"][0])
    has_torch = step.in_trainer or step.in_comet
    if has_torch and cuda_torch and not (step.trains and work.config.train.on_gpu):
        basis = estimate.with_cuda_libraries(basis, formula.torch_processes)
    return estimate.corrected(basis, [each for each in history if each.rule == step.sized_as])
