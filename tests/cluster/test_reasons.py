"""The reasons for which Slurm keeps a job waiting, spelt as `squeue` prints them."""

import pytest

from nmtflow.cli import job_states

NEVER = [
    *("QOSMinGRES", "QOSMinCpuNotSatisfied", "QOSMinMemory", "MaxMemPerLimit", "BadConstraints"),
    *("PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "InvalidQOS"),
    *("QOSMaxWallDurationPerJobLimit", "AssocMaxCpuPerJobLimit", "QOSMaxMemoryPerNode"),
    *("InvalidAccount", "AccountNotAllowed", "QOSNotAllowed", "ReservationDeleted"),
    *("AssocGrpCPUMinutesLimit", "QOSGrpBillingMinutes", "AssocGrpWallLimit"),
    *("JobHeldUser", "JobHeldAdmin", "launch failed requeued held", "DependencyNeverSatisfied"),
    "Job's account not permitted to use this partition (odd allows team not nmt)",
    "Job's QOS not permitted to use this partition (odd denies normal including normal)",
    "uid 1 not in group permitted to use this partition (odd). groups allowed: games",
]
IN_TIME = [
    *("None", "Priority", "Resources", "Dependency", "BeginTime", "Reservation", "PartitionDown"),
    *("QOSMaxJobsPerUserLimit", "QOSMaxGRESPerUser", "AssocGrpGRES", "MaxCpuPerAccount"),
    *("AssocGrpCPURunMinutesLimit", "QOSGrpGRESRunMinutes", "JobArrayTaskLimit"),
    "ReqNodeNotAvail, Reserved for maintenance",
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
]


def test_only_reasons_that_never_clear_need_the_user():
    assert [reason for reason in NEVER + IN_TIME if job_states.needs_the_user(reason)] == NEVER
    assert not [
        each for each in NEVER + IN_TIME if "Slurm gives" in job_states.why_it_waits(each, "7")
    ]


@pytest.mark.parametrize("reason", ["QOSMinGRES", "MaxMemPerLimit"])
def test_such_a_reason_is_named_with_what_to_do(reason):
    assert f"({reason}), and will wait for ever; change" in job_states.why_it_waits(reason, "7")
