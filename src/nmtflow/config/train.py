"""The `train` keys."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from nmtflow.config.presets import PRESETS
from nmtflow.config.results import CHANGES_NO_RESULT
from nmtflow.config.section import Count, Positive, Section

# OpenNMT-py options that the workflow must set itself, with the key to use instead.
_OURS = {
    "train_steps": "train.steps",
    "seed": "train.seed",
    "augment": "train.augment",
    "gpu_ranks": "train.gpus",
    "world_size": "train.gpus",
    "parallel_mode": "train.gpus",
    "gpu_backend": "train.device",
    "master_ip": "train.nodes",
    "master_port": "train.nodes",
    "timeout": "train.nodes",
    "single_pass": "train.steps",
    "data": "corpora",
    "src_vocab": "tokenizer",
    "tgt_vocab": "tokenizer",
    "share_vocab": "tokenizer",
    "save_model": "output",
    "save_format": "output",
    "log_file": "output",
    "tensorboard_log_dir": "output",
    "config": "train.options",
    "save_config": "train.options",
}

# Options that only OpenNMT-py's own loop or loader would act on, with the reason.
_UNSUPPORTED = {
    name: reason
    for reason, names in {
        "this version cannot start from another model": "train_from reset_optim update_vocab "
        "override_opts lora_layers lora_embedding quant_layers",
        "`export` averages the last fifth of the steps": "average_decay average_every",
        "`export` scores dev by BLEU, and training by its loss": "valid_metrics scoring_debug "
        "dump_preds",
        "every bucket has `bucket_size` pairs": "bucket_size_init bucket_size_increment",
        "the precision is torch's own, chosen by `model_dtype`": "apex_opt_level loss_scale",
        "it stops OpenNMT-py before training": "n_sample dump_transforms",
        "the data is plain parallel text": "n_src_feats lambda_align zero_out_prompt_loss",
        "the model is a Transformer that CTranslate2 can run": "truncated_decoder copy_attn",
        "curves go to progress.json and TensorBoard": "exp exp_host",
    }.items()
    for name in names.split()
}
# The endings of the options that name a file to read.
_READ = ("_embeddings", "_model", "_path", "_vocab", "_vecs_enc", "_vecs_dec")


class Train(Section):
    preset: Literal["tiny", "small", "base", "big", "auto"] = "base"
    """The model: `auto` (by the corpus), `tiny` (trains on a CPU), `small`, `base` or `big`."""
    steps: Positive = PRESETS["base"].steps
    """Updates to train for."""
    gpus: Annotated[Count, CHANGES_NO_RESULT] = PRESETS["base"].gpus
    """GPUs on each node; 0 trains on the CPU."""
    nodes: Annotated[Positive, CHANGES_NO_RESULT] = 1
    """Nodes to train on."""
    device: Annotated[Literal["auto", "cpu"], CHANGES_NO_RESULT] = "auto"
    """`cpu` is for trying a job's set-up: the job still asks for `gpus`, but trains on CPUs."""
    seed: Positive = Field(default=1, lt=2**32)
    """Seeds the weights and the order of the batches. It does not change the split."""
    augment: bool = False
    """Whether to vary the training pairs' case, spelling and end marks, and add placeholders."""
    options: dict[str, JsonValue] = {}
    """OpenNMT-py's training options."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_follow_the_preset(cls, value: Any) -> Any:
        if isinstance(value, dict) and (preset := PRESETS.get(str(value.get("preset")))):
            blank = [key for key in ("steps", "gpus") if value.get(key) is None]
            return value | {key: getattr(preset, key) for key in blank}
        return value

    @field_validator("options")
    @classmethod
    def _not_ours(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in options:
            if name in _UNSUPPORTED:
                raise ValueError(f"`{name}` is not supported: {_UNSUPPORTED[name]}; remove it")
            if name in _OURS:
                raise ValueError(
                    f"nmtflow sets `{name}` itself; remove it, and see `{_OURS[name]}`"
                )
        return options

    @property
    def on_gpu(self) -> bool:
        return self.gpus > 0 and self.device != "cpu"

    def files_read(self) -> dict[str, Path]:
        """Return the files that the options name, by option."""
        named = {k: v for k, v in self.options.items() if k.endswith(_READ) and isinstance(v, str)}
        return {name: Path(v).absolute() for name, v in named.items() if Path(v).is_file()}

    def onmt_options(self) -> dict[str, Any]:
        """Return all the options that decide the model, under OpenNMT-py's names.

        `recipes.written_out` must have replaced `auto` first.
        """
        options = PRESETS[self.preset].options() | self.options
        options.setdefault("word_vec_size", options["hidden_size"])
        options |= {"augment": True} if self.augment else {}
        return options | {"train_steps": self.steps, "seed": self.seed}
