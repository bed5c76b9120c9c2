"""From Snakemake's graph to the cluster's jobs."""

import shutil
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from nmtflow.cluster import ledger
from nmtflow.cluster.batch import Site
from nmtflow.cluster.job import Job
from nmtflow.cluster.submit import submit
from nmtflow.errors import UserError
from nmtflow.files import digest
from nmtflow.sizing.request import Request
from nmtflow.workflow.project import projects
from nmtflow.workflow.wiring import job_name

_RESOURCES = {"mem_mb", "mem", "mem_mib", "runtime", "gpu", "tmpdir"}


def _amount(step: Any, resource: str, least: int) -> int:
    value = step.resources.get(resource, 0)
    if not isinstance(value, int) or value < least:
        raise UserError(
            f"the rule {step.rule.name} needs a whole number of at least {least} for `{resource}`, "
            f"not {value}.\nGive one with: --set-resources {step.rule.name}:{resource}=NUMBER"
        )
    return value


def _work(step: Any) -> str:
    files = [[str(path) for path in paths] for paths in (step.input, step.output)]
    return digest([step.rule.shellcmd, list(step.non_derived_params), files])


def _job(step: Any, after: tuple[Job, ...]) -> Job:
    if not (step.shellcmd and step.log):
        raise UserError(f"the rule {step.rule.name} needs `shell:` and `log:` to be queued.")
    return Job(
        rule=step.rule.name,
        name=job_name(step.rule.name, step.wildcards),
        command=step.shellcmd,
        request=Request(
            threads=step.threads,
            mem_mb=_amount(step, "mem_mb", least=1),
            minutes=_amount(step, "runtime", least=1),
            gpus=_amount(step, "gpu", least=0),
        ),
        log=Path(step.log[0]),
        reads=frozenset(map(str, step.input)),
        writes=frozenset(map(str, step.output)),
        work=_work(step),
        after=after,
    )


def _refuse_idle_overrides(workflow: Any) -> None:
    """Snakemake ignores a name that it does not know, and the job would be killed once more."""
    settings, rules = workflow.resource_settings, [rule.name for rule in workflow.rules]
    for name in {*settings.overwrite_resources, *settings.overwrite_threads} - {*rules}:
        near = get_close_matches(name.split("-")[0], rules, n=1, cutoff=0)[0]
        raise UserError(f"there is no rule `{name}` to set a request for. Did you mean `{near}`?")
    for name, resources in settings.overwrite_resources.items():
        for resource in {*resources.keys()} - _RESOURCES:
            raise UserError(
                f"--set-resources {name}:{resource} would have no effect.\n"
                "Use mem_mb, runtime or gpu; --set-threads for CPUs; and the `cluster` keys."
            )


def queue_all(workflow: Any) -> str:
    """Queue every step that is needed, and return a table of them."""
    _refuse_idle_overrides(workflow)
    dag = workflow.dag
    steps: dict[Job, Any] = {}

    def needed() -> list[Job]:
        # Jobs may have ended since Snakemake looked.
        dag._reason.clear()
        workflow.async_run(dag.update_needrun())
        jobs: dict[Any, Job] = {}
        for level in dag.toposorted():
            for step in sorted(level, key=lambda step: (step.rule.name, list(step.wildcards))):
                if dag.needrun(step) and not step.is_norun:
                    after = tuple(jobs[each] for each in dag.dependencies[step] if each in jobs)
                    jobs[step] = _job(step, after)
                    steps[jobs[step]] = step
        return list(jobs.values())

    def record(job: Job) -> None:
        """No Snakemake runs inside a job, so its settings are noted for it now."""
        workflow.async_run(workflow.persistence.finished(steps[job]))

    config = projects(workflow)[0].config
    try:
        return submit(Site(config.cluster, config.check), needed, record)
    except OSError as error:
        raise UserError(f"{error}.\nNothing was queued.") from None


def refuse_beside_queued_jobs(workflow: Any) -> None:
    """Stop a run by another executor from writing files that queued jobs read or write."""
    if not (ledger.exists() and shutil.which("squeue")):
        return
    writes = {str(path) for step in workflow.dag.needrun_jobs() for path in step.output}
    live = ledger.snapshot().live
    if ids := [each.id for each in live if writes & (each.entry.reads | each.entry.writes)]:
        raise UserError(
            "this project has jobs on Slurm that use the same files.\n"
            f"Wait for them, or stop them with: scancel {' '.join(ids)}"
        )
