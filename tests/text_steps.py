"""Runs the text steps in the test's own process, wired as the rules wire them."""

from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import bpe, filter, store, tokenize, truecase
from nmtflow.tokenizers.moses_bpe.store import PARTS


class Steps:
    def __init__(self, folder, languages=("en", "et"), shards=1, threads=1):
        self.folder, self.languages = folder, list(languages)
        self.shards, self.threads = shards, threads
        self.keep = folder / "keep"

    def both(self, name):
        return [self.folder / f"{name}.{side}" for side in ("src", "tgt")]

    def read(self, name):
        return [list(files.read_lines(path)) for path in self.both(name)]

    def tokenized(self):
        shards = [self.both(f"shard{shard}") for shard in range(1, self.shards + 1)]
        return [list(side) for side in zip(*shards, strict=True)]

    def tokenize(self, train, dev=None, test=None):
        """Each part is the source's lines and the target's. Train stands in for one left out."""
        for part, sides in zip(PARTS, (train, dev or train, test or train), strict=True):
            for path, lines in zip(self.both(f"split/{part}"), sides, strict=True):
                files.write_text(path, "".join(f"{line}\n" for line in lines))
        return self.tokenize_files()

    def tokenize_files(self):
        split = [self.both(f"split/{part}") for part in PARTS]
        for shard in range(1, self.shards + 1):
            outputs = self.both(f"shard{shard}")
            tokenize.tokenize(self.languages, *split, outputs, shard, self.shards, self.threads)
        return self

    def truecase(self):
        models = self.both("model")
        truecase.train_truecaser(*self.tokenized(), models, self.threads)
        truecase.truecase(*self.tokenized(), models, self.both("ids"), self.threads)
        return self

    def filter(self, min_tokens=1, max_tokens=100, max_ratio=9):
        stats = self.folder / "stats.json"
        filter.filter_pairs(self.both("ids"), self.keep, stats, min_tokens, max_tokens, max_ratio)
        return self

    def bpe(self, merges):
        ids, segments, codes = self.both("ids"), self.both("segments"), self.folder / "codes"
        outputs = [self.both(f"bpe/{part}") for part in PARTS]
        bpe.learn_bpe(ids, [self.keep], merges, codes, segments, self.threads)
        bpe.apply_bpe(ids, self.keep, codes, segments, *outputs, self.threads, False)
        written = self.folder / "vocab", self.folder / "onmt.yaml"
        bpe.preprocess(segments, *outputs[:2], *written, False)
        return self

    def text(self, stage, part="train"):
        sides = self.tokenized() if stage == "tokenized" else [[p] for p in self.both("ids")]
        keep = [self.keep] if stage == "filtered" else []
        for shards, output in zip(sides, self.both(f"{stage}/{part}"), strict=True):
            store.as_text(shards, part, output, keep, self.threads)
        return self.read(f"{stage}/{part}")
