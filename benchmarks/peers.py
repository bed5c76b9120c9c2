"""The text steps as the usual libraries do them: `peers.py STEP SPLIT OUTPUT SRC TGT MERGES`.

The files go under OUTPUT by the names that nmtflow gives them, and are the reference for its
bytes. Each step imports only its own library, and streams where the library lets it.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import TextIO

PARTS = ("train", "dev", "test")


def read(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            yield line.removesuffix("\n")


def create(path: Path) -> TextIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8", newline="\n")


def convert(source: Path, target: Path, function: Callable[[str], str]) -> None:
    with create(target) as file:
        file.writelines(f"{function(line)}\n" for line in read(source))


@dataclass
class Peers:
    split: Path
    output: Path
    languages: tuple[str, str]
    merges: int

    @property
    def bpe(self) -> Path:
        return self.output / f"bpe-{self.merges}"

    def tokenize(self) -> None:
        from sacremoses import MosesTokenizer

        for lang in self.languages:
            moses = MosesTokenizer(lang)
            for part in PARTS:
                convert(
                    self.split / f"{part}.{lang}",
                    self.output / f"tokenized/{part}.{lang}",
                    lambda line, moses=moses: " ".join(moses.tokenize(line)),
                )

    def train_truecaser(self) -> None:
        from sacremoses import MosesTruecaser

        (self.output / "truecased").mkdir(exist_ok=True)
        for lang in self.languages:
            lines = map(str.split, read(self.output / f"tokenized/train.{lang}"))
            MosesTruecaser().train(lines, save_to=str(self.output / f"truecased/model.{lang}"))

    def truecase(self) -> None:
        from sacremoses import MosesTruecaser

        for lang in self.languages:
            moses = MosesTruecaser(str(self.output / f"truecased/model.{lang}"))
            for part in PARTS:
                convert(
                    self.output / f"tokenized/{part}.{lang}",
                    self.output / f"truecased/{part}.{lang}",
                    lambda line, moses=moses: moses.truecase(line, True, use_known=True),
                )

    def filter(self) -> None:
        """Moses' clean-corpus-n.perl, with limits of 1 and 100 tokens and a ratio of 9."""
        long_word = re.compile(r"\S{1001}")
        for part in ("train", "dev"):
            names = [f"{part}.{lang}" for lang in self.languages]
            sides = [read(self.output / "truecased" / name) for name in names]
            source, target = (create(self.output / "filtered" / name) for name in names)
            with source, target:
                for pair in zip(*sides, strict=True):
                    shorter, longer = sorted(len(line.split()) for line in pair)
                    if shorter < 1 or longer > 100 or longer / shorter > 9:
                        continue
                    if not any(len(line) > 1000 and long_word.search(line) for line in pair):
                        source.write(f"{pair[0]}\n")
                        target.write(f"{pair[1]}\n")

    def learn_bpe(self) -> None:
        from subword_nmt.learn_bpe import learn_bpe

        sides = [read(self.output / f"filtered/train.{lang}") for lang in self.languages]
        with create(self.bpe / "codes") as codes:
            learn_bpe(chain(*sides), codes, self.merges)

    def apply_bpe(self) -> None:
        from subword_nmt.apply_bpe import BPE

        with (self.bpe / "codes").open(encoding="utf-8") as codes:
            bpe = BPE(codes)
        for part, lang in product(PARTS, self.languages):
            stage = self.output / ("truecased" if part == "test" else "filtered")
            convert(stage / f"{part}.{lang}", self.bpe / f"{part}.{lang}", bpe.process_line)

    def preprocess(self) -> None:
        counts: Counter[str] = Counter()
        for lang in self.languages:
            counts.update(chain.from_iterable(map(str.split, read(self.bpe / f"train.{lang}"))))
        with create(self.bpe / "vocab") as file:
            for subword, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
                file.write(f"{subword}\t{count}\n")

    def sentencepiece_learn(self) -> None:
        from sentencepiece import SentencePieceTrainer

        self.output.mkdir(parents=True, exist_ok=True)
        SentencePieceTrainer.train(
            input=[str(self.split / f"train.{lang}") for lang in self.languages],
            model_prefix=str(self.output / "bpe"),
            model_type="bpe",
            vocab_size=self.merges,
            hard_vocab_limit=False,
            num_threads=1,
        )

    def sentencepiece_apply(self) -> None:
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(str(self.output / "bpe.model"))
        for part, lang in product(PARTS, self.languages):
            convert(
                self.split / f"{part}.{lang}",
                self.output / f"{part}.{lang}",
                lambda line: " ".join(model.encode(line, out_type=str)),
            )


if __name__ == "__main__":
    step, split, output, source, target, merges = sys.argv[1:]
    getattr(Peers(Path(split), Path(output), (source, target), int(merges)), step)()
