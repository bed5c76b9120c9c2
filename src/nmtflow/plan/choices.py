"""Records the values that the user did not set, as a lock file does, in `choices.json`.

For each run and each stage, the record has the defaults, what `auto` chose, and the digest by which
the results are known. A choice holds for as long as what it follows from is the same. So a release
may change any default, or the version of a stage, and finished work stays finished.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from nmtflow.config.migrations import UnrecordedProject, UnrecordedRun
from nmtflow.config.schema import Config
from nmtflow.config.section import CHANGES_NO_RESULT, Section
from nmtflow.plan.steps.declaration import Stage
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, lock, read_json, write_json
from nmtflow.runtime.paths import Output
from nmtflow.runtime.usage import DAMAGE

FORMAT = 1

Values = dict[str, Any]
"""Settings under their dotted keys, such as `bpe.merges`."""


def _deciding(section: Section) -> dict[str, str]:
    """Return the name of each field that decides results, by the key that users write."""
    fields = type(section).model_fields.items()
    return {f.alias or name: name for name, f in fields if CHANGES_NO_RESULT not in f.metadata}


def _is_section(key: str) -> bool:
    return isinstance(Config.model_fields[key].default, Section)


def values_of(config: Config, keys: Iterable[str], only_unset: bool = False) -> Values:
    """Return the settings under these top-level keys. A corpus counts by its text, and not here."""
    found = {}
    for key in keys:
        owner, prefix = (getattr(config, key), f"{key}.") if _is_section(key) else (config, "")
        for own, name in (_deciding(owner) if prefix else {key: key}).items():
            if not (only_unset and name in owner.model_fields_set):
                value = getattr(owner, name)
                found[prefix + own] = None if isinstance(value, Section) else value
    return found


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    changes: Values = {}
    for key, value in values.items():
        top, _, own = key.partition(".")
        if own:
            section = changes.get(top, getattr(config, top))
            value = section.model_copy(update={_deciding(section)[own]: value})
        changes[top] = value
    return config.model_copy(update=changes) if changes else config


@dataclass(frozen=True)
class Automatic:
    """What `auto` chose in one stage."""

    follows: str
    """A digest of the text and the settings that it follows from."""
    gpus_set: bool | None
    """Whether the user had asked for GPUs or for none. It is None if that was left to `auto`."""
    for_gpus: bool
    values: Values

    def holds_for(self, today: "Automatic") -> bool:
        """Whether it answers the same question. Merely moving to another machine changes none."""
        same_gpus = self.gpus_set == today.gpus_set or self.for_gpus == today.for_gpus
        return self.follows == today.follows and same_gpus


@dataclass(frozen=True)
class Record:
    """What one stage of one run was resolved to."""

    text: str | None
    """A digest of the text that its defaults follow from, or None if they hold for any."""
    defaults: Values
    automatic: Automatic | None
    settings: Values
    """All that its results depend on. `after` is the digest of the stage before."""
    version: int
    digest: str


@dataclass
class _Run:
    stages: dict[str, Record] = field(default_factory=dict)
    refreshed: bool = False
    """Whether it takes no choices from the other runs."""


def _as_stored(value: object) -> Any:
    """Return a value as the file gives it back. 1 and 1.0 are the same setting."""

    def number(text: str) -> float:
        return int(found) if (found := float(text)).is_integer() else found

    return json.loads(json.dumps(value, default=str), parse_float=number)


@dataclass
class _File:
    folders: dict[str, str] = field(default_factory=dict)
    runs: dict[str, _Run] = field(default_factory=lambda: defaultdict(_Run))


def _read(path: Path) -> _File:
    found = _File()
    if not path.exists():
        return found
    stored = read_json(path)
    if stored["format"] > FORMAT:
        raise UserError(f"{path} was written by a later nmtflow.\nUpgrade to use it.")
    # An edited setting would keep its digest, and so pass for what the results were made with.
    if (checksum := stored.pop("checksum", None)) and checksum != digest(stored):
        raise ValueError(path)
    found.folders |= stored["folders"]
    for name, run in stored["runs"].items():
        found.runs[name].refreshed = run["refreshed"]
        for stage, record in run["stages"].items():
            automatic = record["automatic"] and Automatic(**record["automatic"])
            found.runs[name].stages[stage] = Record(**record | {"automatic": automatic})
    return found


class Choices:
    """A project's choices as they were when it was opened. `record` and `forget` write the file."""

    def __init__(self, output: Output, written: Mapping[str, Any]) -> None:
        self._path = output.choices
        with self._naming_damage():
            self._unrecorded, stored = UnrecordedProject(output, written), _read(self._path)
        self._runs, self._folders = stored.runs, stored.folders
        self._adopted: dict[str, _Run] = {}
        self._recorded: set[tuple[str, str]] = set()
        self._start_resolving()

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except PermissionError:
            raise
        except DAMAGE:
            raise UserError(
                f"{self._path}, or the file .format beside it, is damaged or was edited.\nRestore "
                "it, and change settings in the config. If you delete choices.json, the next run "
                "takes today's choices."
            ) from None

    def _start_resolving(self) -> None:
        self._by_stage: dict[str, list[Record]] = defaultdict(list)
        # Where two runs differ, the top level's choice counts, and else the newest.
        for name in sorted(self._runs, key=lambda name: not name):
            for stage, record in self._runs[name].stages.items():
                self._by_stage[stage].append(record)
        self._resolved: dict[str, RunChoices] = {}
        self.agreed: dict[str, tuple[int, str]] = {}
        self.shared_defaults = cache(self._shared_defaults)

    def adopt(self) -> bool:
        """Take what the unrecorded runs were resolved to for their records.

        Return whether all must be resolved again, so that the other runs share those choices.
        """
        runs = self._resolved.items()
        self._adopted = {name: _Run(run.records) for name, run in runs if run.unrecorded}
        self._runs |= self._adopted
        if has_others := 0 < len(self._adopted) < len(self._resolved):
            self._start_resolving()
        return has_others

    @property
    def are_recorded(self) -> bool:
        return self._path.exists() or bool(self._adopted)

    def _shared_defaults(self, text: str | None) -> Values:
        records = (each for records in self._by_stage.values() for each in records)
        return {k: v for each in records if each.text == text for k, v in each.defaults.items()}

    def of_run(self, name: str, written: Callable[[], Values], keep: bool = True) -> "RunChoices":
        """Start to resolve a run. `written` gives its keys as the user has set them."""
        unrecorded = None if name in self._adopted else self._unrecorded.run(name, written)
        found = RunChoices(self, self._runs[name], unrecorded)
        if keep:
            self._resolved[name] = found
        return found

    def of_work(self, stage: Stage, name: str, user: str) -> "RunChoices":
        """Start to resolve the work on one corpus, which all the runs that name it share."""
        name = f"{stage.name}/{name}"
        unrecorded = self._resolved[""].unrecorded or self._resolved[user].unrecorded
        return self._resolved.setdefault(name, RunChoices(self, self._runs[name], unrecorded))

    def recorded(self, run: str, stage: Stage) -> Record | None:
        return self._runs[run].stages.get(stage.name)

    def resolved(self, run: str, stage: Stage) -> Record:
        return self._resolved[run].records[stage.name]

    def runs_with(self, stage: Stage, found: str) -> list[str]:
        """Return the runs whose record of a stage has this digest, even if the config lost them."""
        records = ((name, run.stages.get(stage.name)) for name, run in self._runs.items())
        return [name for name, record in records if record and record.digest == found]

    def name_of_work(self, stage: Stage, usual: str, settings: Values) -> str:
        """Return the name under which this work was done before, or else the `usual` one."""
        settings = _as_stored(settings)
        same = {each.digest for each in self.records_of(stage) if each.settings == settings}
        names = [name.partition("/")[2] for each in same for name in self.runs_with(stage, each)]
        return usual if usual in names else min(names, default=usual)

    def records_of(self, stage: Stage) -> list[Record]:
        """Return every run's record of a stage, the one that counts most first."""
        return self._by_stage[stage.name][::-1]

    def records_for_any_pair(self, stage: Stage) -> list[Record]:
        alike = (name for name in self._by_stage if name.split()[0] == stage.name.split()[0])
        return [record for name in alike for record in self._by_stage[name]]

    def folder(self, variant: str, existing: str | None) -> str:
        """Return the ending of a variant's folder. `existing` is one that holds its data now."""
        if variant and existing and existing not in self._folders.values():
            self._folders.setdefault(variant, existing)
        return self._folders.get(variant, variant)

    def notice(self) -> str:
        """Return a line that says where today's release would choose or prepare differently."""
        runs = self._resolved.values()
        keys = dict.fromkeys(f"`{k}`" for run in runs for own in run.outdated.values() for k in own)
        stages = dict.fromkeys(f"`{name.split()[0]}`" for run in runs for name in run.superseded)
        parts = [f"choose other values for {some_of(list(keys))}"] if keys else []
        parts += [f"do {some_of(list(stages))} differently"] if stages else []
        if not parts:
            return ""
        return (
            f"Today's nmtflow would {', and '.join(parts)}. The project keeps its recorded "
            "choices until you run `nmtflow refresh`."
        )

    @contextmanager
    def _changing(self, settled: Collection[str]) -> Iterator[dict[str, _Run]]:
        """Yield the runs that the file has now, since another command may have written it."""
        with lock(self._path):
            with self._naming_damage():
                stored = _read(self._path)
            stored.runs |= {n: run for n, run in self._adopted.items() if n not in stored.runs}
            yield stored.runs
            runs = {name: asdict(run) for name, run in stored.runs.items() if run != _Run()}
            new = {"format": FORMAT, "folders": self._folders | stored.folders, "runs": runs}
            write_json(self._path, new | {"checksum": digest(new)})
            self._unrecorded.note_settled(settled)

    def record(self, digests: Collection[str]) -> None:
        """Record the stages that have these digests, and all the stages before them."""
        new: dict[tuple[str, str], Record] = {}
        for name, resolved in self._resolved.items():
            stages = list(resolved.records.items())
            begun = (n for n, (_, each) in enumerate(stages, 1) if each.digest in digests)
            new |= {(name, stage): each for stage, each in stages[: max(begun, default=0)]}
        if self._recorded and self._recorded >= new.keys():
            return
        with self._changing(self._resolved) as runs:
            for (name, stage), each in new.items():
                runs[name].stages[stage] = each
        self._recorded |= new.keys()

    def forget(self, names: Collection[str] | None) -> None:
        """Forget the choices of these runs, or of all. Those that equal today's are kept."""
        own = {name: resolved.current for name, resolved in self._resolved.items()}
        # A run that the config has lost may hold the training of one that was renamed.
        every = {found: record for current in own.values() for found, record in current.items()}
        with self._changing(self._unrecorded.names if names is None else self._resolved) as runs:
            for name in list(runs if names is None else names):
                current, stages = own.get(name, every), runs[name].stages.items()
                kept = {stage: current[e.digest] for stage, e in stages if e.digest in current}
                runs[name] = _Run(kept, refreshed=names is not None)


class RunChoices:
    """Answers for one run with its recorded choices where they hold, and else with today's."""

    def __init__(self, project: Choices, own: _Run, unrecorded: UnrecordedRun | None) -> None:
        self._project, self._own, self.unrecorded = project, own, unrecorded
        self.records: dict[str, Record] = {}
        """What each stage has been resolved to, in their order."""
        self.outdated: dict[str, list[str]] = {}
        """For each stage, the keys for which today's release has other values."""
        self.superseded: list[str] = []
        """The stages of which today's release has a later version."""
        self.current: dict[str, Record] = {}
        """By their digests, the records that today's release would have made too."""
        self._defaults: dict[str, tuple[str | None, Any]] = {}
        self._automatic: dict[str, Automatic] = {}
        self._automatic_today: dict[str, Automatic] = {}
        self._differing: set[str] = set()

    def _records_of(self, stage: Stage) -> list[Record]:
        """Return its own record of a stage, and then those of the other runs."""
        own, others = self._own.stages.get(stage.name), self._project.records_of(stage)
        return [own, *others] if own else others

    def defaults(self, today: Values, text: str | None) -> Values:
        """Return the value of each key that the user has not set. `today` has today's."""
        held = {} if self._own.refreshed else dict(self._project.shared_defaults(text))
        for record in self._own.stages.values():
            held |= record.defaults if record.text == text else {}
        held = self.unrecorded.defaults if self.unrecorded else held
        found = {key: held.get(key, value) for key, value in today.items()}
        self._defaults |= {key: (text, value) for key, value in found.items()}
        self.note_differences(found, today)
        return found

    def automatic(self, stage: Stage, today: Automatic, facts: Values) -> Values:
        """Return what `auto` chooses in a stage. `facts` are those from which it chose `today`."""
        records = self._records_of(stage)
        records = records[: stage.name in self._own.stages] if self._own.refreshed else records
        earlier = (each.automatic for each in records if each.automatic)
        chosen = next((each for each in earlier if each.holds_for(today)), today)
        if self.unrecorded:
            values = self.unrecorded.automatic(stage.name, facts)
            chosen = replace(today, for_gpus=self.unrecorded.for_gpus, values=values)
        self._automatic[stage.name] = replace(chosen, gpus_set=today.gpus_set)
        self._automatic_today[stage.name] = today
        return chosen.values

    def held(self, stage: Stage, key: str, today: list[str], follows: Values) -> list[str]:
        """Return a setting as the stage first ran with it, while it has the settings `follows`."""
        record = self._own.stages.get(stage.name)
        if record and _as_stored(follows).items() <= record.settings.items():
            return list(record.settings.get(key, []))
        return [] if self.unrecorded else today

    def note_differences(self, held: Values, today: Values) -> None:
        self._differing |= {key for key, value in today.items() if held.get(key) != value}

    def leaves_others_behind(self, stage: Stage) -> bool:
        """Whether it was refreshed alone, and so cannot share this stage's older results."""
        records = self._project.records_for_any_pair(stage) if self._own.refreshed else []
        return any(each.version != stage.version for each in records)

    def _has_settings(self, record: Record, stage: Stage, settings: Values) -> bool:
        if not record.settings.items() <= settings.items():
            return False
        # What a later release has added to a stage counts only once the user sets it.
        added = settings.keys() - record.settings.keys() - self._defaults.keys()
        return not any(map(stage.has_key, added))

    def _version_and_digest(self, stage: Stage, settings: Values) -> tuple[int, str]:
        """Runs with the same settings share a folder of data, and so must agree on the answer."""
        if stage.per_model:
            return self._look_up(stage, settings)
        key = digest([stage.name, _as_stored(settings), self.leaves_others_behind(stage)])
        if key not in self._project.agreed:
            self._project.agreed[key] = self._look_up(stage, settings)
        return self._project.agreed[key]

    def _look_up(self, stage: Stage, settings: Values) -> tuple[int, str]:
        if self.unrecorded and stage.is_costly:
            return self.unrecorded.VERSION, self.unrecorded.digest(stage.name, settings)
        version, own = stage.version, self._own.stages.get(stage.name)
        settings = _as_stored(settings)
        for record in self._records_of(stage) if stage.is_costly else ():
            is_wanted = record is own or record.version == version or not self._own.refreshed
            if is_wanted and self._has_settings(record, stage, settings):
                return record.version, record.digest
        if stage.resumes and own and own.automatic:
            # A training whose `steps` are raised goes on as it began.
            version = (
                own.version if own.automatic.holds_for(self._automatic[stage.name]) else version
            )
        return version, digest([stage.name, version, settings])

    def digest_if(self, stage: Stage, settings: Values) -> str:
        """Return the digest that a stage would have with these settings."""
        return self._version_and_digest(stage, settings)[1]

    def resolve(self, stage: Stage, settings: Values, is_run: bool = True) -> Record:
        """Return the record of a stage, which is kept if any job `is_run` with it."""
        version, found = self._version_and_digest(stage, settings)
        own = {key: held for key, held in self._defaults.items() if stage.has_key(key)}
        record = Record(
            text=next((text for text, _ in own.values()), None),
            defaults={key: value for key, (_, value) in own.items()},
            automatic=self._automatic.get(stage.name),
            settings=_as_stored(settings),
            version=version,
            digest=found,
        )
        if is_run:
            self.records[stage.name] = record
            self.outdated[stage.name] = sorted(filter(stage.has_key, self._differing))
            self.superseded += [stage.name] * (version != stage.version)
            if version == stage.version and not self.outdated[stage.name]:
                # An older value that the user's own key hides would reach the other runs.
                self.current[found] = replace(
                    record, automatic=self._automatic_today.get(stage.name)
                )
        return record
