"""This module writes the errors that say why a job cannot be queued."""

from collections.abc import Iterable
from difflib import get_close_matches

from nmtflow.cluster.candidates import Candidate
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Partition
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import UNITS

# The option by which the user sets each field of a request.
_FLAGS = {
    "threads": "--set-threads {}=NUMBER",
    "mem_mb": "--set-resources {}:mem_mb=MB",
    "minutes": "--set-resources {}:runtime=MINUTES",
    "gpus": "--set-resources {}:gpu=NUMBER",
    "nodes": "--set-resources {}:nodes=NUMBER",
}


def amount(number: int, field: str) -> str:
    """Return a number with the unit of this field of a request, such as `2,000 MB`."""
    return f"{number:,} {UNITS[field]}"


def flag(job: Job, field: str) -> str:
    """Return the Snakemake option by which the user sets this field of the job's request."""
    return _FLAGS[field].format(job.rule)


def _offers(partitions: list[Partition]) -> str:
    lines = (f"  {each}\n" for each in partitions if not each.hidden)
    return "".join(["The cluster offers:\n", *lines])


def unknown(key: str, value: str, known: Iterable[str], more: str = "") -> UserError:
    """Return the error for a `cluster` key whose value the cluster does not offer."""
    known = list(known)
    near = "".join(f" Did you mean `{name}`?" for name in get_close_matches(value, known, n=1))
    choices = f"Choose from: {', '.join(known)}." if known else "There is none: remove the key."
    return UserError(f"cluster.{key}: `{value}` is not offered to you here.{near}\n{more}{choices}")


def unknown_partition(key: str, value: str, partitions: list[Partition]) -> UserError:
    names = [each.name for each in partitions if not each.hidden]
    return unknown(key, value, names, _offers(partitions))


def no_node(job: Job, wishes: dict[str, str], partitions: list[Partition]) -> UserError:
    """Return the error for `cluster` keys that together match no node."""
    keys = " and ".join(f"`{key}: {value}`" for key, value in wishes.items() if value)
    nodes = (node for partition in partitions for node in partition.nodes)
    features = sorted({feature for node in nodes for feature in node.features} - {"(null)"})
    return UserError(
        f"no node for a job {'with' if job.request.gpus else 'without'} a GPU matches {keys}.\n"
        + _offers(partitions)
        + (f"Its features are: {', '.join(features)}.\n" if wishes.get("constraint") else "")
        + f"Change those keys under `cluster{'.gpu' if job.request.gpus else ''}`."
    )


def too_large(job: Job, nearest: Candidate, partitions: list[Partition]) -> UserError:
    """Return the error for a job that fits nowhere. `nearest` is where it came closest."""
    field = nearest.insufficient[0]
    limit, key = nearest.most[field], f"cluster.{'gpu.' if job.request.gpus else ''}partition"
    verb, how = "asks for", f"ask for less: {flag(job, field)}"
    if field not in job.own and field in ("gpus", "nodes"):
        how = f"lower `train.{field}`"
    elif field not in job.own:
        verb, how = "needs about", f"if you know that it needs less, say so: {flag(job, field)}"
    return UserError(
        f"{job.shown} {verb} {amount(job.least(field), field)}, but {limit.set_by} can give it "
        f"{limit.amount:,} at most.\n{_offers(partitions)}"
        f"Change `{'cluster.qos' if 'QOS' in limit.set_by else key}`, or {how}"
    )


def barred(job: Job, nearest: Candidate, partitions: list[Partition]) -> UserError:
    """Return the error for a job that fits only into partitions where it could never run."""
    key = f"cluster.{'gpu.' if job.request.gpus else ''}partition"
    return UserError(
        f"{job.shown} cannot run in the partition {nearest.partition.name}: {nearest.barred}.\n"
        f"{_offers(partitions)}You can choose another with `{key}`."
    )


def by_slurm(name: str, said: str, asked: list[str]) -> UserError:
    """Return the error for a job that sbatch refused with the message `said`."""
    advice = "Look at the `cluster` keys and at any --set-resources."
    if not any(word.startswith("--partition") for word in asked):
        advice += " This site may need `cluster.partition` or `cluster.gpu.partition`."
    if "mem" in said.lower():
        advice = "If this site forbids --mem, set `cluster.memory` to per_cpu or none."
    return UserError(
        f"Slurm refuses the job {name}:\n"
        + "".join(f"  {line}\n" for line in said.splitlines())
        + f"It asked for: {' '.join(asked)}\n{advice}"
    )


def too_many(count: int, most: float, set_by: str, said: str) -> UserError:
    """Return the error for a run that needs more jobs in the queue than the user may have."""
    limit = f"{set_by} lets you have {most:.0f} in all" if set_by else "Slurm takes no more"
    return UserError(
        f"this run needs {count} more jobs in the queue, but {limit} ({said}).\n"
        "Wait for your other jobs, or queue a part at a time: "
        "first `snakemake data --profile slurm`, or one experiment's scores.json."
    )
