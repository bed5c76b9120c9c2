"""Describes NVIDIA's GPUs, from the names that sites give them or from `nvidia-smi`."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass

# Each card's compute capability, and what finds it in a name. The first that matches counts.
_CARDS = {
    "B200": (10.0, r"g?b[123]00"),
    "RTX 5090": (12.0, r"50[6-9]0|pro.?6000"),
    "H200": (9.0, r"g?h200"),
    "H100": (9.0, r"h[18]00|hopper"),
    "L40": (8.9, r"l40|6000.?ada"),
    "RTX 4090": (8.9, r"40[6-9]0"),
    "L4": (8.9, r"l4"),
    "A100": (8.0, r"a[18]00"),
    "A30": (8.0, r"a30"),
    "A40": (8.6, r"a40|a[56]000"),
    "A10": (8.6, r"a10|a4000"),
    "RTX 3090": (8.6, r"30[6-9]0"),
    "RTX 2080": (7.5, r"20[678]0|rtx.?[68]000|titan.?rtx"),
    "T4": (7.5, r"t4"),
    "V100": (7.0, r"v100|titan.?v|volta"),
    "P100": (6.0, r"p100|pascal"),
    "GTX 1080": (6.1, r"10[678]0|p40|titan.?x"),
    "K80": (3.7, r"k[248]0|kepler"),
}
_MAKER = "nvidia|tesla|geforce|quadro|gpu|[rg]tx"
_SECONDS_FOR_AN_ANSWER = 30


def card_in(name: str) -> str | None:
    """Return the card that a name stands for, such as `A100` for `nvidia_a100-sxm4-80gb`."""
    for card, (_, pattern) in _CARDS.items():
        # Not inside another word or number: the features `ext4` and `mem4090` name no card.
        if re.search(rf"(^|[\W_]|{_MAKER})({pattern})(?!\d)", name, re.IGNORECASE):
            return card
    return None


@dataclass(frozen=True, order=True)
class Gpu:
    """What is known of a GPU. A figure that is not known is 0, and such a text is empty."""

    name: str
    memory_mb: int = 0
    capability: float = 0
    """Its compute capability, which decides the kernels that it can run."""
    driver: str = ""


def named(name: str, memory_mb: int = 0, driver: str = "") -> Gpu:
    """Return a GPU with the compute capability that its name implies."""
    card = card_in(name)
    return Gpu(name, memory_mb, _CARDS[card][0] if card else 0, driver)


def _query(*fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_SECONDS_FOR_AN_ANSWER, check=True
        )
        rows = (line.split(", ") for line in done.stdout.splitlines())
        return [row for row in rows if len(row) == len(fields)]
    return []


def on_this_machine() -> list[Gpu]:
    """Return the GPUs that a process here may use. There are none without `nvidia-smi`."""
    fields = ("name", "memory.total", "driver_version")
    found = []
    # An old driver refuses the whole query if it has the last field.
    for name, memory, driver, *more in _query(*fields, "compute_cap") or _query(*fields):
        memory_mb = int(memory) if memory.isdecimal() else 0
        stated = re.fullmatch(r"\d+\.\d+", "".join(more))
        capability = float(stated[0]) if stated else named(name).capability
        found.append(Gpu(name, memory_mb, capability, driver))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [gpu for number, gpu in enumerate(found) if str(number) in visible] or found
