"""The adapter by which Snakemake finds `nmtflow.cluster`.

Snakemake's own Slurm executor needs a process that outlives the run, and its --immediate-submit
sets no dependencies. This one queues the whole graph at the first call, and then tells the
scheduler that nothing is left.
"""

from typing import Any

from snakemake_interface_common.exceptions import ApiError
from snakemake_interface_executor_plugins.executors.base import AbstractExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings

from nmtflow.runtime.errors import UserError

common_settings = CommonSettings(
    non_local_exec=True, implies_no_shared_fs=False, job_deploy_sources=False
)


class Executor(AbstractExecutor):  # type: ignore[misc]
    workflow: Any

    def __init__(self, workflow: Any, logger: Any) -> None:
        super().__init__(workflow, logger)
        # "Execute 1 jobs..." would count only those that wait for no other.
        logger.addFilter(lambda line: not str(line.msg).startswith(("Select jobs", "Execute ")))

    def run_jobs(self, jobs: list[Any]) -> None:
        # Snakemake imports every executor at each start, so the rest waits until it is needed.
        from nmtflow.workflow import internals
        from nmtflow.workflow.opening import projects
        from nmtflow.workflow.queueing import queue_all

        try:
            print(queue_all(self.workflow, projects(self.workflow)[0]), flush=True)
        except UserError as error:
            raise ApiError(str(error)) from None  # The one exception shown without a traceback.
        internals.stop_scheduling(self.workflow)

    def run_job(self, job: Any) -> None:
        self.run_jobs([job])

    def shutdown(self) -> None:
        """Do nothing, since the jobs are meant to outlive this process."""

    def cancel(self) -> None:
        """Do nothing, since an interrupted submission has already taken its own jobs back."""

    def handle_job_success(self, job: Any) -> None:
        """No job ends while Snakemake runs."""

    def handle_job_error(self, job: Any) -> None:
        """No job ends while Snakemake runs."""
