"""Every check that needs no cluster.

A pass is remembered by what it depends on, and a failure never is. So with nothing changed these
modules start no process and import nothing heavy.
"""

from pathlib import Path

from nmtflow.check import corpora, disk, published, rehearsal, setup, systems, training_options
from nmtflow.plan.project import Project
from nmtflow.runtime.errors import UserError


def findings(project: Project, training: bool) -> list[UserError]:
    """Return every fault. Unless `training`, the trainer's environment is not built or used."""
    cluster = project.config.cluster
    found: list[UserError] = []
    try:
        found += disk.findings(project, training)
        found += (bad_setup := setup.findings(cluster))
        faults, sample, sample_of = corpora.findings(project)
        found += [*faults, *systems.findings(project)]
        models: list[str] = []
        miniatures: dict[str, Path] = {}
        lines = [] if bad_setup else cluster.setup
        # The rest is worth trying without a setup that fails, unless the trainer may need that.
        if training and not (bad_setup and cluster.trainer_python):
            faults, models = training_options.findings(project, with_setup=not bad_setup)
            found += faults
        if models:
            faults, miniatures = published.findings(project, sample_of, lines)
            found += faults
        found += rehearsal.findings(project, sample, models, miniatures, lines)
    except OSError as error:
        found.append(
            UserError(
                f"the checks cannot go on: {error}.\n"
                "If the temporary folder is full, set the variable TMPDIR to another."
            )
        )
    return list({str(error): error for error in found}.values())
