"""Brings what earlier releases stored up to today's form. No other module knows of them.

Each function takes a stored value as it was read, and returns what today's release would have
stored. None writes to the user's files. The trainer's Python imports this module too, so it needs
only the standard library and YAML.
"""

from typing import Any

# Model folders


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a `model.json` with every field. In format 1, it had only the languages at first."""
    lacking = {"tokenizer": "moses-bpe", "split_unknown": False, "template": {}, "sha256": {}}
    return lacking | stored | ({"format": 2} if stored["format"] == 1 else {})


def search(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a `search.json` with every field. 18310cd had a beam, and none of the switches."""
    switches = ("split_sentences", "copy_through", "match_case", "drop_loops")
    return {"length_penalty": 1} | dict.fromkeys(switches, False) | stored


# Trainings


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
