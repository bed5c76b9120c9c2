"""The config and the layout of a project, as the step `report` needs them."""

from pathlib import Path

import yaml

from nmtflow.data.corpora import content_of
from nmtflow.data.fetch.download import shown_url
from nmtflow.evaluate.report.run import CorpusFile, OutsideRun, Provenance, ReportedModel
from nmtflow.model.pretrained import SCHEME
from nmtflow.plan.project import Project, job_name
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.plan.written_out import written_out


def settings(project: Project) -> str:
    """Return the top level as YAML."""
    return yaml.safe_dump(written_out(project).top, sort_keys=False, allow_unicode=True)


def reported_models(project: Project) -> list[ReportedModel]:
    systems = project.evaluation.runs_by_system.items()
    system_of = {run.name: name for name, runs in systems if len(runs) > 1 for run in runs}
    return [
        ReportedModel(
            name=name,
            source=each.config.source,
            target=each.config.target,
            changes=written_out(project).changes[name],
            trained_as=each.trained_as,
            folder=Path(each.model),
            stats=Path(each.data(SPLIT).stats),
            filtered=Path(each.filter_stats),
            mixture=list(map(Path, each.mixture)),
            system=system_of.get(name, ""),
        )
        for name, each in project.experiments.items()
    ]


def models(project: Project) -> list[str]:
    """Return one JSON text for each model."""
    return [each.model_dump_json(exclude_defaults=True) for each in reported_models(project)]


def outside(project: Project) -> list[OutsideRun]:
    languages = project.config.model_dump(include={"source", "target"})
    return [
        OutsideRun(name=e.title, folder=Path(e.folder), **languages)
        for e in project.lineage.outside
    ]


def provenance(project: Project) -> str:
    """Return, as JSON, what the model cards need beside the models and their settings."""
    found, lineage = Provenance(), project.lineage
    for name, each in project.experiments.items():
        found.added[name], train = each.added.names, each.config.train
        found.hardware[name] = train.model_dump(include={"nodes", "device"}, exclude_defaults=True)
        found.hardware[name]["gpus"] = train.gpus
        pinned = {
            f"with {s.entry.model}": s.experiment.name for s in lineage.synthetic[name].values()
        }
        if parent := each.parent:
            pinned[f"from {train.parent}"] = parent.experiment or parent.name
        found.needs[name] = [each.experiment.name for each in lineage.synthetic[name].values()]
        found.needs[name] += [parent.experiment] if parent and parent.experiment else []
        pinned |= {
            f"similarity_model {s.written}": s.pinned for s in lineage.scorers(each) if s.pinned
        }
        if (comet := project.evaluation.comet) and each.config.comet_model.startswith(SCHEME):
            pinned[f"comet_model {each.config.comet_model}"] = SCHEME + comet.name
        found.pinned[name] = pinned
        # Its dev and test may be drawn from the top level's corpora.
        read = [each.corpora, *[project.top.corpora] * bool(each.drawn_before)]
        if (stats := str(Path(each.data(SPLIT).stats))) not in found.files:
            found.files[stats] = [f.path for e in read for c in e.users_own() for f in c.files]
    return found.model_dump_json()


def corpus_files(project: Project) -> list[str]:
    files = project.corpus_files
    return [
        CorpusFile(
            path=f.path, content=content_of(f), url=f.url and shown_url(f.url)
        ).model_dump_json()
        for f in files
    ]


def jobs(project: Project) -> list[str]:
    """Name the jobs that the report lists. The usage folder also has those of earlier configs."""
    names = {job_name(step.name, wildcards) for step, wildcards in project.jobs()}
    return sorted(names - ({"report"} if project.evaluation.systems else {"report", "compare"}))
