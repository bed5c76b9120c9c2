"""Brings what earlier releases stored up to today's form. No other module knows of them.

Each function takes a stored value as it was read, and returns what today's release would have
stored. None writes to the user's files. The trainer's Python imports this module too, so it needs
only the standard library and YAML.
"""

import base64
import json
import math
import re
from ast import literal_eval
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, write_json
from nmtflow.runtime.paths import Output

# Model folders


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a `model.json` with every field. In format 1, it had only the languages at first."""
    lacking = {"tokenizer": "moses-bpe", "split_unknown": False, "template": {}, "sha256": {}}
    return lacking | stored | ({"format": 2} if stored["format"] == 1 else {})


def search(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a `search.json` with every field. 18310cd had a beam, and none of the switches."""
    switches = ("split_sentences", "copy_through", "match_case", "drop_loops")
    return (
        {"length_penalty": 1, "protect": [], "glossary": []}
        | dict.fromkeys(switches, False)
        | stored
    )


# Trainings


def training_record(stored: dict[str, Any], made_with: dict[str, Any]) -> dict[str, Any]:
    """Both releases trained by the first version of the stage, and noted no files of options.

    Those are taken to be the ones in `made_with`, which is today's.
    """
    return {"made_with": made_with | {"version": 1}} | stored


def has_the_first_recipe(made_with: dict[str, Any]) -> bool:
    """A training that a release began ends as it began: in fp32 on CPUs, without tags and terms."""
    return made_with.get("version") == 1


def data_of_training(record: dict[str, Any], assumed: str) -> str:
    """Return the digest of the data in a `record.json`, or `assumed` if 18310cd wrote it."""
    return record.get("data") or assumed


def adam_state(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a fused Adam with each moment laid out as its gradient is.

    79ecb9a gave the moments of a transposed matrix its strides, but filled them row by row.
    """

    def by_rows(moment: Any) -> Any:
        return moment.as_strided([moment.numel()], [1]).view(moment.shape)

    state = {
        number: {name: by_rows(moment) for name, moment in moments.items()}
        for number, moments in stored["state"].items()
    }
    return stored | {"state": state}


# Ledgers, usage and the history


def ledger(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a ledger of format 1 with its jobs marked: their commands name modules that moved.

    The recovery job's command is the same as ever, and runs today's code.
    """
    if stored["format"] != 1:
        return stored

    def marked(entries: dict[str, Any]) -> dict[str, Any]:
        return {
            name: entry | {"job": entry["job"] | {"is_obsolete": True}}
            for name, entry in entries.items()
        }

    return stored | {"format": 2} | {k: marked(stored.get(k, {})) for k in ("entries", "trials")}


# Data and scores


def comparison(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a `comparison.json` with `systems`. In 18310cd, each run was a system."""
    return {"systems": stored.get("experiments", {})} | stored


# Projects

Values = dict[str, Any]


def config(written: Mapping[str, Any], origin: str) -> Values:
    """Return a config without the key `defaults`, by which 79ecb9a had two sets of them."""
    if str(written.get("defaults")) not in ("None", "2", "2.0"):
        raise UserError(
            f"{origin} has `defaults: {written['defaults']}`, and there is now only one set of "
            "defaults.\nRemove that line. A project that has run keeps its results and its values, "
            "and CHANGELOG.md has the keys that give a new project the same."
        )
    return {key: value for key, value in written.items() if key != "defaults"}


def split_digest(stats: str) -> str:
    """Return the digest of a split of 18310cd, which only Snakemake's record of `stats` has."""
    record = Path(".snakemake/metadata", base64.urlsafe_b64encode(stats.encode()).decode())
    params = map(literal_eval, read_json(record)["params"])
    return next((each for each in map(str, params) if len(each) == 16 and each.isalnum()), "")


def misread_names(output: Output, names: list[str]) -> Iterator[str]:
    """Yield a warning for each folder that 18310cd named 2026.1 where the config had 2026.10."""
    for typed in (output.root, *names):
        number = yaml.safe_load(typed) if re.fullmatch(r"\d[\w.]*", typed, re.A) else None
        folder = Path if typed == output.root else output.model
        is_misread = isinstance(number, int | float) and not Path(folder(typed)).exists()
        if is_misread and Path(old := folder(str(number))).exists():
            yield f"an earlier release read {typed} as {number}. To keep {old}, write that."


# Both releases recorded no choices, so these tables repeat what they chose.
_SWITCHES = ("split_sentences", "copy_through", "match_case", "drop_loops")
_DEFAULTS: Values = {
    **{"dev": 2000, "test": 2000, "seed": 1, "metrics": ["bleu", "chrf"]},
    "comet_model": "hf:Unbabel/wmt22-comet-da",
    **{"subfolders": False, "corpora.beam": 4, "corpora.drop_loops": True},
    **{"clean.drop_duplicates": True, "clean.drop_held_out": True, "clean.drop_copies": True},
    **{"clean.drop_wrong_language": False, "clean.drop_mismatched": False},
    **{"clean.min_similarity": None, "clean.command": None},
    "clean.similarity_model": "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    **{"filter.min_tokens": 1, "filter.max_tokens": 100, "filter.max_ratio": 9.0},
    **{"tokenizer": "moses-bpe", "bpe.merges": 20_000, "bpe.split_unknown": False},
    **{"sentencepiece.vocab_size": "auto", "sentencepiece.type": "unigram"},
    **{"train.preset": "base", "train.steps": "auto", "train.seed": 1, "train.augment": False},
    **{"translate.beam": 4, "translate.length_penalty": 1},
    **{f"translate.{name}": False for name in _SWITCHES},
}
_SECOND_DEFAULTS: Values = {
    **{"tokenizer": "auto", "bpe.merges": "auto", "bpe.split_unknown": True},
    **{"train.preset": "auto", "train.augment": True},
    **{f"translate.{name}": True for name in _SWITCHES},
}
_WITHOUT_SPACES = {"zh", "yue", "wuu", "lzh", "ja", "th", "lo", "km", "my", "bo", "dz"}
_SHAPE: Values = {
    **{"encoder_type": "transformer", "decoder_type": "transformer"},
    **{"self_attn_type": "scaled-dot", "position_encoding": True},
    **{"share_embeddings": True, "share_decoder_embeddings": True},
}
_LOOP: Values = {
    **{"param_init": 0, "param_init_glorot": True, "optim": "adam", "adam_beta2": 0.98},
    **{"decay_method": "noam", "max_grad_norm": 1, "label_smoothing": 0.1},
    **{"batch_type": "tokens", "normalization": "tokens", "early_stopping": 10},
    **{"keep_checkpoint": 2, "tensorboard": True, "src_seq_length": 1000, "tgt_seq_length": 1000},
}
_COLUMNS = (
    *("enc_layers", "dec_layers", "hidden_size", "transformer_ff", "heads", "dropout"),
    *("batch_size", "accum_count", "learning_rate", "warmup_steps", "bucket_size", "valid_steps"),
    "steps",
)
_PRESETS = {
    "tiny": (2, 1, 128, 256, 4, 0.0, 1024, 1, 0.7, 300, 8192, 100, 3000),
    "small": (6, 6, 512, 1024, 4, 0.3, 4096, 1, 0.7, 4000, 32768, 1000, 50_000),
    "base": (6, 6, 512, 2048, 8, 0.1, 4096, 6, 1.0, 4000, 65536, 2000, 100_000),
    "student": (6, 2, 256, 1536, 8, 0.1, 4096, 1, 1.0, 2000, 32768, 1000, 100_000),
    "big": (6, 6, 1024, 4096, 16, 0.3, 2048, 12, 1.0, 4000, 65536, 2000, 300_000),
}
_RELATIVE = {"position_encoding": False, "max_relative_positions": 8, "attention_dropout": [0]}
_REGULARISED = {"subword_dropout": 0.1, "r_drop": 2}
_FAIRSEQ = {"attention_dropout": [0], "activation_dropout": 0}
_FEW = _RELATIVE | _REGULARISED | {"dropout": 0.1}
_WIDER = _RELATIVE | {"enc_layers": 3, "dec_layers": 2, "hidden_size": 192, "transformer_ff": 384}
_WIDER |= {"learning_rate": 0.9, "warmup_steps": 500}
_NARROW = {"enc_layers": 4, "dec_layers": 4, "hidden_size": 256, "warmup_steps": 2000}
# For up to so many pairs, without and with GPUs: a preset, its epochs, and the changes to it.
_AUTO: dict[bool, dict[float, tuple[str, int, Values]]] = {
    False: {
        15_000: ("tiny", 100, _FEW | {"steps": 4200}),
        200_000: ("tiny", 30, _WIDER | {"dropout": 0.1, "steps": 7800}),
        math.inf: ("tiny", 30, _WIDER | {"dropout": 0, "steps": 12_000}),
    },
    True: {
        15_000: ("tiny", 100, _FEW | {"steps": 12_000}),
        100_000: ("small", 150, _FAIRSEQ | _REGULARISED | _NARROW),
        1_000_000: ("small", 80, _FAIRSEQ | {"steps": 100_000}),
        20_000_000: ("base", 40, {"steps": 200_000}),
        math.inf: ("big", 10, {"activation_dropout": 0.1}),
    },
}
_MERGES = {3_000: 1000, 15_000: 2000, 100_000: 4000, 500_000: 8000, 2_000_000: 16_000}
_PIECES = {10_000: 2000, 100_000: 4000, 500_000: 8000, 2_000_000: 16_000}
_RATES = {"marian": 5e-5, "m2m_100": 1e-4, "mbart": 5e-5, "t5": 1e-3}


def _rounded(number: float, digits: int = 2) -> int:
    return int(float(f"{number:.{digits}g}"))


def _validating_every(steps: int, batch: int) -> Values:
    return {
        "valid_steps": steps,
        "report_every": min(100, steps // 4),
        "save_checkpoint_steps": max(1000, steps),
        "valid_batch_size": batch,
    }


def _preset(name: str, changes: Values) -> tuple[Values, int]:
    """Return the options and the steps of a preset."""
    row: Values = dict(zip(_COLUMNS, _PRESETS[name], strict=True)) | changes
    options: Values = _SHAPE | _LOOP | {"attention_dropout": [min(row["dropout"], 0.1)]} | row
    options |= {"dropout": [row["dropout"]], "accum_count": [row["accum_count"]]}
    steps = options.pop("steps")
    return options | _validating_every(row["valid_steps"], row["batch_size"]), steps


def _from_scratch(preset: str, pairs: int, tokens: float, on_gpus: bool) -> tuple[str, Values, int]:
    if preset != "auto":
        return preset, *_preset(preset, {})
    preset, epochs, changes = next(row for most, row in _AUTO[on_gpus].items() if pairs <= most)
    options, most = _preset(preset, changes)
    per_epoch = tokens / (options["batch_size"] * options["accum_count"][0])
    steps = _rounded(min(most, max(epochs * per_epoch, 100)))
    schedule = {
        "steps": steps,
        "warmup_steps": min(options["warmup_steps"], _rounded(steps / 5, 1)),
        "valid_steps": _rounded(min(max(steps / 25, 50), 5000), 1),
        "early_stopping": 6,
    }
    options, named = _preset(preset, changes | schedule)[0], _preset(preset, {})[0]
    # A training's identity tells 0 from 0.0, and had the preset's where the two were equal.
    return preset, named | {k: v for k, v in options.items() if named.get(k) != v}, steps


def _finetuning(parent: Values, pairs: int, tokens: float, on_gpus: bool) -> tuple[Values, int]:
    family, width, many = parent["family"], parent["width"], on_gpus and pairs > 15_000
    if family == "opennmt":
        rate = 2e-3 * min(1, 128 / width) ** 1.5
        schedule = 4096 if many else 1024, 1, 20.0, 50_000 if on_gpus else 4000, 20
    else:
        rate = 3e-4 if family == "t5" and width > 512 else _RATES[family]
        schedule = (1024, 4 if many else 1, 8, 20_000, 16) if on_gpus else (512, 1, 2.5, 2000, 3)
    batch, batches, epochs, most, validations = schedule
    steps = _rounded(min(most, max(epochs * tokens / (batch * batches), 50)))
    warmup = min(_rounded(steps / 20, 1), 500)
    options = _validating_every(min(max(math.ceil(steps / validations / 10) * 10, 20), 1000), batch)
    options |= {"batch_type": "tokens", "batch_size": batch, "accum_count": [batches]}
    options |= {"bucket_size": 32768, "warmup_steps": warmup}
    options |= {"early_stopping": 5, "keep_checkpoint": 2}
    if family == "opennmt":
        noam = float(f"{rate * math.sqrt(width * warmup):.2g}")
        own = {"learning_rate": noam, "dropout": [0.1], "attention_dropout": [0]}
        return _LOOP | options | own | parent["options"], steps
    longest = {"src_seq_length": 460, "tgt_seq_length": 460}
    return options | longest | {"learning_rate": rate, "decay_steps": steps}, steps


def _without_defaults(settings: Mapping[str, Any], section: str) -> Values:
    """Return the keys of a section that differ from the first defaults, as digests had them."""
    keys = (key for key in _DEFAULTS if key.startswith(f"{section}."))
    return {key.partition(".")[2]: settings[key] for key in keys if settings[key] != _DEFAULTS[key]}


def _identity(text: Any) -> list[object]:
    def options(corpus: Values) -> Values:
        return {k: v for k, v in corpus.items() if k != "files" and (k, v) != ("hold_out", True)}

    return [[options(corpus), corpus["files"]] for corpus in text.corpora]


def _needs_of_parent(needs: Values) -> Values:
    return {key: value for key, value in needs.items() if (key, value) != ("tagged", False)}


class UnrecordedRun:
    """The choices, digests and folders that the releases had for one run, and did not record.

    Its methods take what the plan gives to `plan.choices`.
    """

    VERSION = 1

    def __init__(self, written: Values, project: "UnrecordedProject") -> None:
        """`written` has the keys that the user has set for the run, in the data's direction."""
        self._written, self._project = written, project
        self._train: Values = written.get("train", {})
        self.defaults = _DEFAULTS | (_SECOND_DEFAULTS if project.has_second_defaults else {})
        default = (_DEFAULTS if self._train.get("from") else self.defaults)["train.preset"]
        self._preset: str = self._train.get("preset", default)
        if self._train.get("from"):  # The preset has no bearing on a fine-tuning.
            del self.defaults["train.preset"]
        gpus = self._train.get("gpus", "auto")
        self.for_gpus = self._preset != "tiny" if gpus == "auto" else gpus > 0
        self._named = self._preset

    def automatic(self, stage: str, facts: Values) -> Values:
        """Return what `auto` chose."""
        pairs, tokens = facts["pairs"], facts["text_bytes"] / 8
        if stage == "bpe":
            merges = next((n for most, n in _MERGES.items() if pairs <= most), 32_000)
            return {"bpe.merges": merges if self.for_gpus else min(merges, 8000)}
        if stage == "sentencepiece":
            suited = (n for most, n in _PIECES.items() if facts["all_pairs"] <= most)
            roomy = (n for n in suited if n >= 2 * facts["characters"])
            return {"sentencepiece.vocab_size": next(roomy, 32_000)}
        if parent := facts["parent"]:
            options, steps = _finetuning(parent, pairs, tokens, self.for_gpus)
            chosen = {"train.augment": parent["has_placeholders"]}
        else:
            self._named, options, steps = _from_scratch(self._preset, pairs, tokens, self.for_gpus)
            chosen = {"train.preset": self._named}
        return chosen | {"train.steps": steps, "train.options": options}

    def _training(self, settings: Values) -> Values:
        options = settings["train.options"]
        if not settings["train.from"]:
            named, own = _preset(self._named, {})[0], self._train.get("options", {})
            options = {k: v for k, v in options.items() if k in own or named.get(k) != v}
        always = {"preset": self._named, "options": options}
        always |= {"steps": settings["train.steps"], "seed": settings["train.seed"]}
        if_set = {"from": settings["train.from"], "prefix": settings["train.prefix"]}
        if_set |= {"dev": self._train.get("dev"), "augment": settings["train.augment"] or None}
        return always | {key: value for key, value in if_set.items() if value is not None}

    def digest(self, stage: str, settings: Values) -> str:
        """Return the digest by which the results of a stage with these settings are known."""
        own: object
        more: object = None
        match stage:
            case "scoring":
                text = _identity(settings["text"])
                return digest([settings["languages"], text, settings["scorer"]])
            case "synthesis":
                model = settings["model"]
                model = [model[0], _needs_of_parent(model[1])] if isinstance(model, list) else model
                made_of = [_identity(settings["text"]), settings["side"], model]
                return digest([made_of, settings["search"], settings["sampling_seed"]])
            case "concatenate":
                own = [*settings["languages"], _identity(settings["text"])]
            case "split":
                sets = {name: _identity(each) for name, each in settings["sets"].items()}
                drawn = [settings[name] for name in ("dev", "test") if settings[name]]
                own = [sets, drawn, settings["seed"], _without_defaults(settings, "clean")]
                more = settings["drawn_by"]
                more = [more, "words are estimated"] if self._project.splits_unspaced else more
                more = [more, settings["scorers"]] if settings["scorers"] else more
            case "parent":
                own = _without_defaults(settings, "filter")
                more = [settings["parent"], _needs_of_parent(settings["needs"])]
            case "sentencepiece":
                own = [stage, _without_defaults(settings, stage)]
            case "train":
                own, more = self._training(settings), settings["backwards"] and "backwards"
                more = [more, settings["mixing"]] if settings["mixing"] else more
            case _:
                own = _without_defaults(settings, stage)
        return digest([settings["after"], [own, more] if more else own])

    def naming(self, section: str) -> object:
        """Return the settings of a section as they went into the name of a folder."""
        if section == "corpora":
            return {section: self._written[section]}
        written = {f"{section}.{k}": v for k, v in self._written.get(section, {}).items()}
        own = _without_defaults(self.defaults | written, section)
        own = {key: value for key, value in own.items() if key not in ("merges", "vocab_size")}
        return {section: own} if own else {}

    def variant(self, stages: list[str], needs_of_parent: Values) -> str:
        """Return the ending of the folder of the last of these stages."""
        sections = {"concatenate": "corpora", "split": "clean", "parent": "filter"}
        differing: Values = {}
        for section in (sections.get(stage, stage) for stage in stages):
            if self.naming(section) != self._project.top.naming(section):
                differing[section] = self.naming(section)
        if "split" in stages and "dev" in self._train:
            differing["train.dev"] = self._train["dev"]
        if "parent" in stages:
            differing["train.from"] = [self._train["from"], _needs_of_parent(needs_of_parent)]
        return f"-{digest(differing)[:8]}" if differing else ""


class UnrecordedProject:
    """The runs of an output folder that a release made, until each has its choices recorded.

    The file `.format` marks a folder that has been opened since, and names the runs that are left.
    """

    FORMAT = 2
    top: UnrecordedRun

    def __init__(self, output: Output, written: Mapping[str, Any]) -> None:
        self._output, self._mark = output, Path(output.root, ".format")
        state = read_json(self._mark) if self._mark.exists() else self._as_found(written)
        self.names: list[str] = state["unrecorded"]
        self.has_second_defaults: bool = state["second_defaults"]
        self.splits_unspaced: bool = state["splits_unspaced"]

    def _as_found(self, written: Mapping[str, Any]) -> Values:
        from nmtflow.runtime.languages import base_language  # The trainer lacks its library.

        root, any_training = Path(self._output.root), self._output.training("*")
        trainings = [*root.glob(str(any_training.options.relative_to(root)))]
        has_run = trainings or any(self._output.usage.glob("*.json"))
        is_unrecorded = has_run and not self._output.choices.exists()  # `cp *` loses the mark.
        folders = [*Path(self._output.models).glob("*"), *any_training.root.parent.glob("*")]
        # The user may have removed `defaults: 2` already. Only it augmented without being asked.
        augmented = any(b"\naugment: true" in b"\n" + path.read_bytes() for path in trainings)
        settings = json.dumps(written, default=str)
        is_second = bool(written.get("defaults")) or (augmented and "augment" not in settings)
        languages = {base_language(str(written.get(side))) for side in ("source", "target")}
        has_sentencepiece = re.search(
            r'"tokenizer": [^:]*"(sentencepiece|auto)"[],}]', settings
        ) or (is_second and not written.get("tokenizer"))
        return {
            "unrecorded": sorted({"", *(each.name for each in folders)}) if is_unrecorded else [],
            "second_defaults": is_second,
            "splits_unspaced": bool(languages & _WITHOUT_SPACES and has_sentencepiece),
        }

    def run(self, name: str, written: Callable[[], Values]) -> UnrecordedRun | None:
        """Return what the releases had for this run, if it has results and no record yet.

        The top level, whose name is empty, must come first.
        """
        if not name and self.names:
            self.top = UnrecordedRun(written(), self)
        return UnrecordedRun(written(), self) if name in self.names else None

    def note_settled(self, names: Collection[str]) -> None:
        self.names = [name for name in self.names if name not in names]
        state = {"unrecorded": self.names, "second_defaults": self.has_second_defaults}
        state["splits_unspaced"] = self.splits_unspaced
        write_json(self._mark, {"format": self.FORMAT, **state})
