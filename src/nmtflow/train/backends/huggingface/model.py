"""Adapts a transformers model to the trainer's `Model`: its options, batches and optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nmtflow.config.section import as_list
from nmtflow.config.trainer_options import ABOUT_DATA, RESERVED
from nmtflow.model.architecture import Architecture
from nmtflow.model.layout import Template
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.train.backend import Arrays, Collator, Model, Pairs, PassLimit, Precision, Tensors
from nmtflow.train.backends.huggingface.families import family_of
from nmtflow.train.backends.huggingface.weights import load_snapshot, snapshot_of
from nmtflow.train.loss import Objective
from nmtflow.train.optimizer import Hyperparameters, Optimizer
from nmtflow.train.settings import TrainingSettings, refuse

Share = Annotated[float, Field(ge=0, lt=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Numbers = Annotated[list[int], BeforeValidator(as_list), Field(min_length=1)]
# Each is as large as the whole model, so `export` averages only two to four.
_SNAPSHOTS_PER_DOUBLING = 8

IGNORED = -100
"""The label of a place that counts for nothing."""
_EXCLUDED = -1e30

# The rate never reaches zero, so a training can go on when `steps` is raised.
_LAST_SHARE = 0.1

_TOKENS_PER_SENTENCE = 60


class Options(BaseModel):
    """The `train.options` of a pretrained model. They have OpenNMT-py's names, where it has any."""

    model_config = ConfigDict(extra="forbid")

    learning_rate: Amount
    warmup_steps: Amount
    decay_steps: Amount
    adam_beta1: Share = 0.9
    adam_beta2: Share = 0.98
    weight_decay: Amount = 0
    max_grad_norm: Amount = 1
    label_smoothing: Share = 0.1
    dropout: Annotated[list[Share], BeforeValidator(as_list), Field(max_length=1)] = []
    """If it is empty, the parent's own dropout stays."""
    gradient_checkpointing: bool | None = None
    """With None, it is used if the GPU has too little memory without."""
    lora: dict[str, int | float] = {}

    seed: int
    train_steps: int
    valid_steps: int
    early_stopping: int
    early_stopping_criteria: Annotated[list[str], BeforeValidator(as_list)] | None = None
    report_every: int
    save_checkpoint_steps: int
    keep_checkpoint: int
    tensorboard: bool = True
    batch_type: Literal["tokens", "sents"]
    batch_size: int
    batch_size_multiple: int = 1
    valid_batch_size: int
    accum_count: Annotated[Numbers, Field(max_length=1)]
    bucket_size: int
    src_seq_length: int
    tgt_seq_length: int
    prefetch_factor: int = 16
    num_workers: Annotated[int, Field(ge=0)] | None = None
    model_dtype: Literal["fp32", "fp16", "bf16"] | None = None
    augment: bool = False
    sampling_temperature: float = 1
    subword_dropout: float = 0
    r_drop: float = 0

    def rate_at(self, update: int) -> float:
        """Return a rate that rises, falls in a line to a tenth, and then stays."""
        rising = update / max(1, self.warmup_steps)
        over = (update - self.warmup_steps) / max(1, self.decay_steps - self.warmup_steps)
        return self.learning_rate * min(rising, 1 - (1 - _LAST_SHARE) * min(max(over, 0), 1))

    def for_the_loop(self, overflows_in_fp16: bool) -> TrainingSettings:
        return TrainingSettings(
            **self.model_dump(include={field.name for field in fields(TrainingSettings)}),
            accum_steps=[0],
            normalization="tokens",
            overflows_in_fp16=overflows_in_fp16,
            snapshots_per_doubling=_SNAPSHOTS_PER_DOUBLING,
        )


def parse(options: dict[str, Any]) -> Options:
    """Return the options with their defaults. Raise a `UserError` at the first fault."""
    try:
        return Options(**{name: each for name, each in options.items() if name not in ABOUT_DATA})
    except ValidationError as error:
        fault = error.errors()[0]
    if fault["type"] == "extra_forbidden":
        known = sorted(Options.model_fields.keys() - RESERVED.keys())
        refuse(f"a published model has no option `{fault['loc'][0]}`. It has: {', '.join(known)}")
    refuse(f"`{fault['loc'][0]}`: {fault['msg'].replace('Input should', 'should')}")


def padded(rows: list[list[int]], padding: int) -> Any:
    array = np.full((len(rows), max(map(len, rows))), padding, np.int64)
    for place, row in zip(array, rows, strict=True):
        place[: len(row)] = row
    return array


@dataclass(frozen=True)
class Numberer:
    """Follows `Collator`."""

    numbers: dict[str, int]
    template: Template
    padding: int
    by_tag: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """For several directions: the numberer of each. Every source then starts with its tag."""

    def of(self, source: list[str]) -> tuple[Self, list[str]]:
        """Return the numberer of a source's direction, and the source without its tag."""
        return (self.by_tag[source[0]], source[1:]) if self.by_tag else (self, source)

    def _numbered(self, subwords: list[str]) -> list[int]:
        unknown = self.numbers["<unk>"]
        return [self.numbers.get(subword, unknown) for subword in subwords]

    def batch(self, pairs: Pairs) -> Arrays:
        padding, rows = self.padding, [(*self.of(source), target) for source, target in pairs]
        sources = [self._numbered(own.template.source(source)) for own, source, _ in rows]
        targets = [self._numbered([*own.template.before_target, *t, "</s>"]) for own, _, t in rows]
        return {
            "input_ids": padded(sources, padding),
            "attention_mask": padded([[1] * len(each) for each in sources], 0),
            "decoder_input_ids": padded([each[:-1] for each in targets], padding),
            "labels": padded([each[1:] for each in targets], IGNORED),
        }

    def __call__(self, pairs: list[tuple[bytes, bytes]]) -> Arrays:
        return self.batch([(s.decode().split(" "), t.decode().split(" ")) for s, t in pairs])


def _with_places(batch: Arrays) -> dict[str, Any]:
    """Return a batch with only the labels that count, and with their places among all the tokens.

    Finding those on a GPU would mean waiting for it.
    """
    places = np.flatnonzero(batch["labels"] != IGNORED)
    return batch | {"labels": batch["labels"].ravel()[places], "places": places}


def _added_to_scores(seen: Any) -> Any:
    """Return a finished mask. transformers would wait for the GPU to see if one is needed."""
    return torch.zeros(seen.shape, device=seen.device).masked_fill_(~seen, _EXCLUDED)


def _predictions(network: Any, inputs: Tensors, times: int = 1) -> tuple[Any, Any]:
    """Return the logits and the label of each target token, of the batch repeated `times` times."""
    source, target = (inputs[name].repeat(times, 1) for name in ("input_ids", "decoder_input_ids"))
    real = inputs["attention_mask"].repeat(times, 1).bool()[:, None, None]
    earlier = real.new_ones(1, 1, target.size(1), target.size(1)).tril()

    def without_padding(_: Any, states: tuple[Any]) -> tuple[Any]:
        each_time = states[0].reshape(times, -1, states[0].size(-1))
        return (each_time.index_select(1, inputs["places"]).flatten(0, 1)[None],)

    # The output layer is the largest, so it is given no padding.
    with network.get_output_embeddings().register_forward_pre_hook(without_padding):
        logits = network(
            input_ids=source,
            attention_mask=_added_to_scores(real),
            decoder_input_ids=target,
            decoder_attention_mask=_added_to_scores(earlier),
            use_cache=False,
        ).logits
    return logits.squeeze(0), inputs["labels"].repeat(times)


def attend_with(network: Any, implementation: str) -> None:
    """transformers' own method leaves out the two stacks of T5, which have copies of the config."""
    for config in (each.config for each in network.modules() if hasattr(each, "config")):
        config._attn_implementation = implementation  # noqa: SLF001


def needs_checkpointing(shape: Architecture, options: Options, gigabytes: float) -> bool:
    """Return whether only gradient checkpointing fits the model on a GPU. Fail if nothing does."""
    tokens = options.batch_size * (_TOKENS_PER_SENTENCE if options.batch_type == "sents" else 1)
    tokens *= 2 if options.r_drop else 1
    # The trainer takes a batch in halves if it has to.
    if (least := shape.gpu_gigabytes(tokens / 2, checkpointing=True)) > gigabytes:
        raise UserError(
            f"this model needs over {least:.0f} GB on each GPU, and this one has {gigabytes:.0f}.\n"
            "Choose a larger GPU with `cluster.gpu_type`, a smaller model, or a lower `batch_size`."
            + " Or set `train.lora: true`."
            * (not shape.rank)
        )
    return shape.gpu_gigabytes(tokens, checkpointing=False) > gigabytes


def set_dropout(network: Any, share: float) -> None:
    """Change it in the layers alone, so that the saved config keeps the parent's."""
    for path, layer in network.named_modules():
        if isinstance(layer, torch.nn.Dropout) and "lora_dropout" not in path:
            layer.p = share
        for name in ("dropout", "activation_dropout"):
            if isinstance(getattr(layer, name, None), float):
                setattr(layer, name, getattr(layer, name) and share)


def _keep_convertible(network: Any) -> None:
    """Keep fixed what CTranslate2 takes as fixed."""
    family, table = family_of(network.config.model_type), network.get_input_embeddings().weight
    if table.requires_grad and (frozen := family.frozen_rows(network.config)):
        rows = torch.tensor(frozen, device=table.device)
        table.register_hook(lambda grad: grad.index_fill(0, rows, 0))
    for layer in family.frozen_layers(network):
        layer.requires_grad_(False)


class PublishedModel(Model):
    def __init__(
        self, network: Any, numberer: Numberer, options: Options, device: Any, precision: Precision
    ) -> None:
        self._numberer, self._lora = numberer, options.lora
        self._subwords = {number: subword for subword, number in numberer.numbers.items()}
        size = network.config.get_text_config().vocab_size
        self.objective = Objective(size, options.label_smoothing, options.r_drop)
        checkpointing, self.pass_limit = options.gradient_checkpointing, PassLimit()
        if device.type == "cuda":
            shape = Architecture.from_config(network.config.to_dict())
            rank, shots = int(options.lora.get("rank", 0)), numberer.template.shots
            shape = replace(shape, rank=rank, shots=shots)
            gigabytes = torch.cuda.get_device_properties(device).total_memory / 2**30
            if checkpointing is None:
                checkpointing = needs_checkpointing(shape, options, gigabytes)
            tokens = shape.tokens_in_a_pass(gigabytes, checkpointing)
            self.pass_limit = PassLimit(tokens / self.objective.repeats)
        if checkpointing:
            console.log("Using gradient checkpointing, which saves memory and costs time")
            network.gradient_checkpointing_enable({"use_reentrant": False})
        for share in options.dropout:
            set_dropout(network, share)
        self._prepare(network, device)
        self.module = network.to(device).train()
        _keep_convertible(network)
        betas = options.adam_beta1, options.adam_beta2
        given = Hyperparameters(options.rate_at, betas, options.weight_decay, options.max_grad_norm)
        self.optimizer = Optimizer(network, given, precision)

    def _prepare(self, network: Any, device: Any) -> None:
        for stack in (network.get_encoder(), network.get_decoder()):
            stack.layerdrop = 0  # M2M-100 would skip layers, which suits only a long training.
        if device.type == "cpu":  # There, torch's own attention is slow, and leaves bf16.
            attend_with(network, "eager")

    def _predictions(self, inputs: Tensors, times: int) -> tuple[Any, Any]:
        return _predictions(self.module, inputs, times)

    def collator(self, training: bool) -> Collator:
        return self._numberer

    def inputs(self, batch: Arrays) -> dict[str, Any]:
        return _with_places(batch)

    def loss(self, inputs: Tensors, update: int | None) -> tuple[Any, Any]:
        objective = self.objective if update else Objective(self.objective.vocabulary)
        logits, labels = self._predictions(inputs, objective.repeats)
        return objective(logits, labels, torch.ones_like(labels))

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        batch, device = self._numberer.batch([(each, []) for each in sources]), self.module.device
        tensors = {
            k: torch.from_numpy(batch[k]).to(device) for k in ("input_ids", "attention_mask")
        }
        longest = 3 * max(map(len, sources)) // 2 + 10
        forced = self._numberer.of(sources[0])[0].template.forced  # They are of one direction.
        first = self._numberer.numbers[forced[0]] if forced else None
        written = self.module.generate(
            **tensors, num_beams=1, max_length=longest, forced_bos_token_id=first
        )
        rows = written[:, len(self._numberer.template.before_target) :].tolist()
        named = ((self._subwords.get(number, "") for number in row) for row in rows)
        return [list(takewhile("</s>".__ne__, subwords)) for subwords in named]

    def snapshot(self) -> dict[str, Any]:
        return {"model": snapshot_of(self.module), "lora": self._lora}

    def restore(self, snapshot: dict[str, Any]) -> None:
        load_snapshot(self.module, snapshot["model"])
