"""`nmtflow cancel` stops the project's jobs on Slurm."""

from nmtflow.cli.target import Target
from nmtflow.cluster import slurm
from nmtflow.cluster.cancel import cancel
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.table import counted
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import Output
from nmtflow.workflow import lsf, processes


def run(target: Target, name: str | None) -> int:
    ledger = target.ledger()
    if lsf.was_used(ledger.output):
        raise UserError(
            "this project last ran on LSF, where only the running Snakemake knows its jobs.\n"
            "Stop that with Ctrl-C and it cancels them. If it is gone, use `bjobs` and `bkill`."
        )
    stopped, narrowed = cancel(ledger, name) if slurm.reachable() or ledger.exists() else ([], [])
    remarks = processes.remarks(None if stopped else Output(ledger.output).usage)
    if narrowed:
        remarks.insert(0, f"Queued for the other experiments: {', '.join(narrowed)}")
    if stopped or narrowed:
        print(f"Cancelled {counted(len(stopped))}: {', '.join(stopped)}")
        print("Finished steps and checkpoints are kept. To resume: snakemake --profile slurm")
    else:
        print(f"{name or 'This project'} has no jobs on Slurm.")
        if others := [each.output for each in Ledger.all() if each.output != ledger.output]:
            print(f"For another output ({', '.join(others)}), give its --configfile or --config.")
    for remark in remarks:
        print(remark)
    return 0
