"""`nmtflow cancel` stops the project's jobs on Slurm."""

from nmtflow.cli.target import Target
from nmtflow.cluster import slurm
from nmtflow.cluster.cancel import cancel
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.table import counted
from nmtflow.errors import UserError
from nmtflow.status.rows import snakemake_is_running
from nmtflow.workflow import lsf


def run(target: Target, name: str | None) -> int:
    ledger = target.ledger()
    if lsf.was_used(ledger.output):
        raise UserError(
            "this project last ran on LSF, where only the running Snakemake knows its jobs.\n"
            "Stop that with Ctrl-C and it cancels them. If it is gone, use `bjobs` and `bkill`."
        )
    stopped = cancel(ledger, name) if slurm.reachable() or ledger.exists() else []
    if stopped:
        print(f"Cancelled {counted(len(stopped))}: {', '.join(e.job.name for e in stopped)}")
        print("Finished steps and checkpoints are kept. To resume: snakemake --profile slurm")
        return 0
    print(f"{name or 'This project'} has no jobs on Slurm.")
    if snakemake_is_running():
        print("Snakemake seems to be running in this folder; stop it with Ctrl-C.")
    if others := [each.output for each in Ledger.all() if each.output != ledger.output]:
        print(f"For another output ({', '.join(others)}), give its --configfile or --config.")
    return 0
