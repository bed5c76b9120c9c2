"""How well text survives being prepared for a model and restored.

    python benchmarks/round_trip.py news.en news.fr.xz

The last lines of each file are held out, and the rest is the training text. The table gives their
BLEU against themselves, and the share that comes back exactly, since BLEU is blind to most spacing.
"""

import argparse
import gzip
import io
import lzma
import sys
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory

from sacrebleu import BLEU
from sacremoses import MosesDetokenizer, MosesTruecaser
from subword_nmt.learn_bpe import learn_bpe
from tabulate import tabulate

from nmtflow.data.normalize import normalize
from nmtflow.runtime.files import write_text
from nmtflow.tokenizers.moses_bpe.detokenize import Detokenizer, learn
from nmtflow.tokenizers.moses_bpe.encode import Encoder
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer

UNPACK = {".gz": gzip.decompress, ".xz": lzma.decompress}
MERGES = 2000


def read(path: Path) -> tuple[str, list[str]]:
    """A file's language and its lines."""
    data = path.read_bytes()
    if path.suffix in UNPACK:
        data, path = UNPACK[path.suffix](data), path.with_suffix("")
    lines = map(normalize, data.decode().split("\n"))
    return path.suffix[1:], [line for line in lines if line]


def train_encoder(train: list[str], language: str, folder: Path) -> Encoder:
    tokenized = list(map(WordTokenizer(language).tokenize, train))
    truecaser = MosesTruecaser()
    truecaser.train(tokenized, save_to=str(folder / "truecase"))
    cased = [truecaser.truecase(" ".join(t), return_str=True, use_known=True) for t in tokenized]
    with (folder / "codes").open("w", encoding="utf-8") as codes, redirect_stderr(io.StringIO()):
        learn_bpe(cased, codes, MERGES)
    return Encoder(language, folder / "truecase", folder / "codes")


def round_trips(train: list[str], held_out: list[str], language: str) -> dict[str, list[str]]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_text(folder / "train", "".join(f"{line}\n" for line in train))
        learn(folder / "train", language, folder / "restore.json")
        restorer = Detokenizer(folder / "restore.json")
        encoder = train_encoder(train, language, folder)
    tokenizer = WordTokenizer(language)
    tokenized = list(map(tokenizer.tokenize, held_out))
    # No source line is given: the only one at hand would be the answer itself.
    return {
        "sacremoses": list(map(MosesDetokenizer(tokenizer.language).detokenize, tokenized)),
        "tokenized": list(map(restorer.detokenize, tokenized)),
        "truecased, subwords": [restorer.detokenize(encoder.encode(line)) for line in held_out],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, help="NAME.LANG, or that with .gz or .xz")
    parser.add_argument("--held-out", type=int, default=400, help="lines (default: 400)")
    parser.add_argument("--show", action="store_true", help="print changed lines to stderr")
    options = parser.parse_args()
    rows = []
    for path in options.files:
        language, lines = read(path)
        if not 0 < options.held_out < len(lines):
            parser.error(f"cannot hold out {options.held_out} of the {len(lines)} lines of {path}")
        train, held_out = lines[: -options.held_out], lines[-options.held_out :]
        bleu = BLEU(force=True, tokenize="char" if language in ("zh", "ja") else None)
        row = {"text": path.name}
        for route, restored in round_trips(train, held_out, language).items():
            changed = [pair for pair in zip(held_out, restored, strict=True) if pair[0] != pair[1]]
            score = bleu.corpus_score(restored, [held_out]).score
            row[route] = f"{score:.1f} ({1 - len(changed) / len(held_out):.1%})"
            if options.show and route != "sacremoses":
                for before, after in changed:
                    print(f"{path.name}, {route}:\n- {before}\n+ {after}", file=sys.stderr)
        rows.append(row)
    print("BLEU (lines that come back exactly)\n")
    print(tabulate(rows, headers="keys", tablefmt="github"))


if __name__ == "__main__":
    main()
