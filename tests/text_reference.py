"""The text steps done by sacremoses and subword-nmt themselves, and seeded text to try them on."""

import io
import random
from functools import cache

from sacremoses import MosesTokenizer, MosesTruecaser
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

moses = cache(MosesTokenizer)

WORDS = """a b s x A B I the The THE cat Cat it It über Über ÜBER õun Õun İyi i̇yi ΟΔΟΣ οδος οδοσ
    да Да ß ǅ हिंदी क़ 中文 かな 한글 𝐚 𐐨 😀 ª ⓐ aaa aaaa abab banana Banana so So qzq Qzq szq 00000
    0 1 5 42 ٣ ² ½ 1,000 3.14 e.g U.S t ll""".split()  # noqa: SIM905
MARKS = [*"....,,,''''\"\"`-:?!()[]<>&|@%/’“”«»…€\\", "..", "...", "''", "' '", ".'", "@@", "</w>"]


def random_lines(seed, count, language="en"):
    """Lines that are dense in all that the rules look at."""
    rng = random.Random(seed)
    rules = moses(language)
    prefixes = [prefix.split()[0] for prefix in rules.NONBREAKING_PREFIXES]
    prefixes = rng.sample(prefixes, min(8, len(prefixes))) + rules.NUMERIC_ONLY_PREFIXES[:4]
    kinds = [WORDS, MARKS, [f"{prefix}." for prefix in prefixes]]

    def chunk():
        chosen = rng.choices(kinds, [6, 5, 1], k=rng.choice([1, 1, 1, 2, 2, 3, 5]))
        return "".join(map(rng.choice, chosen))

    return [" ".join(chunk() for _ in range(rng.randrange(9))) for _ in range(count)]


def tokenized(lines, language):
    return [" ".join(moses(language).tokenize(line)) for line in lines]


def train_truecaser(lines, model):
    MosesTruecaser().train([line.split() for line in lines], save_to=str(model))


def truecased(lines, model):
    truecaser = MosesTruecaser(str(model))
    return [truecaser.truecase(line, return_str=True, use_known=True) for line in lines]


def codes(lines, merges):
    output = io.StringIO()
    learn_bpe(lines, output, merges)
    return output.getvalue()


def segmented(lines, codes):
    return list(map(BPE(io.StringIO(codes)).process_line, lines))
