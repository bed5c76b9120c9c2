"""Brings what earlier releases stored up to today's form. No other module knows of them.

Each function takes a stored value as it was read, and returns what today's release would have
stored. None writes to the user's files. The trainer's Python imports this module too, so it needs
only the standard library and YAML.
"""

from typing import Any

# Model folders


# Trainings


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


# Data and scores


# Projects
