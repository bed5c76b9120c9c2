"""`nmtflow plan` prints each job's request."""

import json

from nmtflow.cli.target import Target
from nmtflow.workflow.plan_table import as_table, plan


def run(target: Target, as_json: bool) -> int:
    planned = plan(target.graph())
    print(json.dumps(planned, indent=2) if as_json else as_table(planned))
    return 0
