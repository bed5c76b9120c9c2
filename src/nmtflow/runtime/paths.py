"""Where each result lies under the `output` folder.

This module is the one home of every folder there, and of every file that more than one part of
nmtflow needs. A file that only the rules use is named once, in the rule that makes it. The files
inside a model folder are in `model.layout`, because that folder also stands alone.

Rules put wildcards in these paths, and Snakemake compares them as text. So they are strings.
"""

import re
from collections.abc import Collection, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Self

_DATA = re.compile(r"data(-[0-9a-f]{8})?")
_IN_DATA = re.compile(r"stats\.json|split|tokenized|truecased|filtered|work")
_INTERMEDIATE = re.compile(
    r"([\w-]+/)?(corpus/pairs\.arrow|(tokenized/\d+-of-\d+|truecased/ids)\.[\w-]+)"
    r"|bpe-\d+/segments\.[\w-]+"
)


def further_references(first: Path) -> Iterator[Path]:
    """Yield, without end, the names that the other references of a held-out set would have."""
    return (first.with_name(f"{first.name}.{number}") for number in count(2))


def references(first: Path) -> list[Path]:
    """Return the files of all the references that a held-out set has."""
    return [first, *takewhile(Path.exists, further_references(first))]


class DataFolder:
    """`data/`, or the `data-XXXXXXXX/` of experiments that prepare their data differently.

    With more than two languages, each of its folders has a subfolder `A-B` for each `pair`.
    """

    def __init__(self, root: str, pair: str = "") -> None:
        self.root, self.pair, own = root, pair, f"/{pair}" * bool(pair)
        self.split = f"{root}/split{own}"
        self.stats = f"{self.split if pair else root}/stats.json"
        self.tokenized = f"{root}/tokenized{own}"
        self.truecased = f"{root}/truecased{own}"
        self.truecaser = f"{self.truecased}/model"
        self.filtered = f"{root}/filtered{own}"
        self.filter_stats = f"{self.filtered}/stats.json"

        # What the steps pass to each other. None of it is a result.
        self.work = f"{root}/work{own}"
        self.pairs = f"{self.work}/corpus/pairs.arrow"
        self.contents = f"{self.work}/corpus/contents.json"
        self.origins = f"{self.work}/corpus/origins"
        self.split_digest = Path(self.work, "corpus", "digest")
        self.statistics = Path(root, "work", "statistics")
        self.token_ids = f"{self.work}/tokenized"
        self.truecased_ids = f"{self.work}/truecased/ids"
        self.keep = f"{self.work}/filtered/keep"

    @classmethod
    def around(cls, path: Path) -> Self:
        """Return the folder of a split, given its `stats.json` or the folder of its text."""
        folder = path.parent if path.suffix == ".json" else path
        if folder.parent.name == "split" and _DATA.fullmatch(folder.parent.parent.name):
            return cls(str(folder.parent.parent), folder.name)
        return cls(str(path.parent))

    @property
    def for_parent(self) -> "SubwordFolder":
        """The text in a parent's subwords, and the files of its tokenizer as a child needs them."""
        return SubwordFolder(f"{self.root}/work/parent", self.pair)

    def held_out_rows(self, name: str) -> str:
        """What the job `hold_out` of this name keeps out of the training text of all pairs."""
        return f"{self.root}/work/held_out/{name}.arrow"

    def segments(self, merges: int | str) -> str:
        return f"{self.work}/bpe-{merges}/segments"

    def mixture(self, model: str) -> str:
        return f"{self.work}/mixture/{model}.json"

    def held_out_shard(self, model: str, shard: str) -> str:
        return f"{self.work}/translations/{model}/{shard}.json"

    def pair_scores(self, text: str, shard: str) -> str:
        return f"{self.work}/scores/{text}/{shard}.npz"

    def origins_of(self, held_out: str) -> Path:
        """The corpus from which each line of a held-out set came."""
        return Path(self.work, "held_out", f"{held_out}.json")

    def spacing_model(self, language: str) -> str:
        return f"{self.work}/restore.{language}.json"

    def subwords(self, kind: str, size: int | str) -> "SubwordFolder":
        return SubwordFolder(f"{self.root}/{kind}-{size}", self.pair)


class SubwordFolder:
    """`bpe-MERGES/` or `sentencepiece-SIZE/`: the files that every tokenizer gives the trainer.

    `root` has the tokenizer itself, which all pairs of languages share.
    """

    def __init__(self, root: str, pair: str = "") -> None:
        self.root, own = root, f"{root}/{pair}" if pair else root
        self.train, self.dev, self.test = (f"{own}/{part}" for part in ("train", "dev", "test"))
        self.vocab = f"{own}/vocab"
        self.config = f"{own}/onmt.yaml"
        self.stats = f"{own}/stats.json"


class MadeFolder:
    """A corpus that a job has made. `aligned/NAME/` has the pairs that were found in documents."""

    def __init__(self, root: str | Path) -> None:
        self.pairs = f"{root}/pairs"
        self.stats = f"{root}/stats.json"
        self.links = f"{root}/work/links"


class SyntheticFolder(MadeFolder):
    """`synthetic/NAME/`: the pairs that a model has made of some monolingual text."""

    def __init__(self, root: str | Path) -> None:
        super().__init__(root)
        self.monolingual = f"{root}/work/text"
        self.monolingual_stats = f"{root}/work/stats.json"
        self.model_hash = Path(root, "work", "model")
        self.translations = f"{root}/work/translations"


class TrainingFolder:
    """`training/NAME/`: the checkpoints of one training, and its record of how far it has come."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.trained = f"{root}/trained.json"
        self.record = self.root / "record.json"
        self.progress = self.root / "progress.json"
        self.corpus_index = self.root / "corpus.json"
        self.options = self.root / "onmt.yaml"
        self.checkpoints = self.root / "checkpoints"
        self.snapshots = self.root / "snapshots"
        self.tensorboard = self.root / "tensorboard"
        self.without_graphs = self.root / "without-graphs.txt"
        self.kept_model = self.root / "model"


class Output:
    """The folder that the config's `output` names."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.downloads = Path(root, "downloads")
        self.choices = Path(root, "choices.json")
        self.replaced = Path(root, "replaced")
        self.usage = Path(root, "usage")
        self.kills = self.usage / "killed"
        self.trials = self.usage / "trials"
        self.copied = self.usage / "copied"
        self.latest = Path(root, "training", ".latest")
        self.models = f"{root}/models"
        self.comparison = f"{root}/comparison.json"
        self.report = f"{root}/report.html"

    @classmethod
    def around(cls, folder: Path) -> Self:
        """Return the output folder that holds this model folder or training folder."""
        return cls(str(folder.parent.parent))

    def written(self, models: Collection[str]) -> Iterator[Path]:
        """Yield each existing file or folder that a run may write to, for these models."""
        root = Path(self.root)
        for data in (each for each in root.glob("data*") if _DATA.fullmatch(each.name)):
            yield from (path for path in data.glob("*") if _IN_DATA.fullmatch(path.name))
            # A folder of subwords is known by its files, since `data/wmt-2018` may be the user's.
            yield from (path.parent for path in data.glob(SubwordFolder("*-[0-9]*").config))
            yield from (p.parents[1] for p in data.glob(SubwordFolder("*-[0-9]*", "*").config))
        for folder in (self.models, self.training("").root, self.system("")):
            yield from (p for p in Path(folder).glob("*") if p.name in models)
        made = [str(Path(x.links).parent) for x in (self.synthetic("*"), self.aligned("*"))]
        for pattern in (
            self.log("*"),
            str(self.usage_of("*")),
            self.comparison,
            self.report,
            *made,
        ):
            yield from root.glob(str(Path(pattern).relative_to(root)))

    def data(self, variant: str = "", pair: str = "") -> DataFolder:
        return DataFolder(f"{self.root}/data{variant}", pair)

    def intermediates(self) -> Iterator[Path]:
        """Yield the large files in each `data/work/`, which only the steps on data read."""
        for data in (each for each in Path(self.root).glob("data*") if _DATA.fullmatch(each.name)):
            work = Path(DataFolder(str(data)).work)
            paths = (*work.glob("*/*"), *work.glob("*-*/*/*"))
            names = (path.relative_to(work).as_posix() for path in paths)
            yield from (work / name for name in names if _INTERMEDIATE.fullmatch(name))

    def data_file(self, written: Path) -> Path:
        """Return where a file of data is now, given its path before this folder was moved."""
        start = max(n for n, part in enumerate(written.parts) if _DATA.fullmatch(part))
        return Path(self.root, *written.parts[start:])

    def synthetic(self, name: str) -> SyntheticFolder:
        return SyntheticFolder(f"{self.root}/synthetic/{name}")

    def aligned(self, name: str) -> MadeFolder:
        return MadeFolder(f"{self.root}/aligned/{name}")

    def training(self, name: str) -> TrainingFolder:
        return TrainingFolder(f"{self.root}/training/{name}")

    def model(self, name: str) -> str:
        return f"{self.models}/{name}"

    def system(self, name: str) -> str:
        return f"{self.root}/systems/{name}"

    def log(self, job: str) -> str:
        return f"{self.root}/logs/{job}.log"

    def usage_of(self, job: str) -> Path:
        return self.usage / f"{job}.json"
