"""Writes the demo's synthetic Estonian-English corpus: `python demo/grammar.py [FOLDER]`.

The vocabulary is small and each Estonian sentence has one translation, so that a tiny model learns
the corpus in minutes.
"""

import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

SEED = 1
PAIRS = 5800

T = TypeVar("T")
Pair = tuple[str, str]


def table(text: str) -> list[list[str]]:
    """Rows end at a semicolon and cells at a comma."""
    return [[cell.strip() for cell in row.split(",")] for row in text.split(";")]


# Nominative, genitive.
NAMES = table("""Mari, Mari; Jaan, Jaani; Kati, Kati; Peeter, Peetri; Liis, Liisi; Mart, Mardi;
    Anna, Anna; Toomas, Toomase""")
# Pronoun, personal ending, English.
PRONOUNS = table("ma, n, I; sa, d, you; me, me, we; nad, vad, they")
# Nominative singular and plural, then the same in English.
PEOPLE = table("""poiss, poisid, boy, boys; tüdruk, tüdrukud, girl, girls; mees, mehed, man, men;
    naine, naised, woman, women; arst, arstid, doctor, doctors; kokk, kokad, cook, cooks;
    õpetaja, õpetajad, teacher, teachers; laps, lapsed, child, children""")
TRAITS = table("noor, noored, young; tark, targad, clever; pikk, pikad, tall; kurb, kurvad, sad")
RELATIVES = table("ema, mother; isa, father; õde, sister; vend, brother; sõber, friend")
# Nominative, partitive, English.
THINGS = table("""raamat, raamatut, book; auto, autot, car; laud, lauda, table; tool, tooli, chair;
    pall, palli, ball; kott, kotti, bag; müts, mütsi, hat; paat, paati, boat; koer, koera, dog;
    kass, kassi, cat; pilt, pilti, picture; võti, võtit, key""")
QUALITIES = table("""suur, suurt, big; väike, väikest, small; uus, uut, new; must, musta, black;
    punane, punast, red; valge, valget, white; ilus, ilusat, beautiful""")
# Partitive, English.
FOODS = table("leiba, bread; suppi, soup; kala, fish; juustu, cheese; putru, porridge")
DRINKS = table("vett, water; piima, milk; kohvi, coffee; teed, tea; mahla, juice")
# Present stem, past stem, past third person singular; English plain, -s and past forms.
HANDLE = table("""näe, nägi, nägi, see, sees, saw; taha, tahtsi, tahtis, want, wants, wanted;
    vaja, vajasi, vajas, need, needs, needed; kanna, kandsi, kandis, carry, carries, carried;
    joonista, joonistasi, joonistas, draw, draws, drew; hoia, hoidsi, hoidis, hold, holds, held""")
EAT, DRINK, GO, COME = table("""söö, sõi, sõi, eat, eats, ate; joo, jõi, jõi, drink, drinks, drank;
    lähe, läksi, läks, go, goes, went; tule, tuli, tuli, come, comes, came""")
# Where, where to, where from, English.
PLACES = table("""pargis, parki, pargist, the park; aias, aeda, aiast, the garden;
    metsas, metsa, metsast, the forest; poes, poodi, poest, the shop;
    köögis, kööki, köögist, the kitchen; linnas, linna, linnast, the city;
    Tartus, Tartusse, Tartust, Tartu; Tallinnas, Tallinna, Tallinnast, Tallinn;
    Soomes, Soome, Soomest, Finland; Eestis, Eestisse, Eestist, Estonia""")
DAYS = table("esmaspäeval, on Monday; reedel, on Friday; hommikul, in the morning; öösel, at night")
SPEECH = table("ütles, said; vastas, replied; hüüdis, shouted")
BELIEF = table("teab, knows; arvab, thinks; loodab, hopes")


class Subject(NamedTuple):
    et: str
    en: str
    ending: str = "b"


class Predicate(NamedTuple):
    verb: list[str]
    et: str
    en: str


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


class Grammar:
    def __init__(self, seed: int) -> None:
        # Python keeps only `random()` the same from release to release; `choice` may change.
        self.random = random.Random(seed).random

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.random() * len(options))]

    def subject(self) -> Subject:
        draw = self.random()
        if draw < 0.35:
            name, _ = self.pick(NAMES)
            return Subject(name, name)
        if draw < 0.6:
            pronoun, ending, english = self.pick(PRONOUNS)
            return Subject(pronoun, english, ending)
        if draw < 0.7:
            (name, owner), (relative, english) = self.pick(NAMES), self.pick(RELATIVES)
            return Subject(f"{owner} {relative}", f"{name}'s {english}")
        plural = int(self.random() < 0.4)
        person = self.pick(PEOPLE)
        et, en = person[plural], person[2 + plural]
        if self.random() < 0.3:
            trait = self.pick(TRAITS)
            et, en = f"{trait[plural]} {et}", f"{trait[2]} {en}"
        return Subject(et, f"the {en}", "vad" if plural else "b")

    def predicate(self) -> Predicate:
        draw = self.random()
        if draw < 0.5:
            _, et, en = self.pick(THINGS)
            if self.random() < 0.6:
                _, quality, english = self.pick(QUALITIES)
                et, en = f"{quality} {et}", f"{english} {en}"
            return Predicate(self.pick(HANDLE), et, f"a {en}")
        where, to, away, place = self.pick(PLACES)
        if draw < 0.75:
            verb, menu = self.pick([(EAT, FOODS), (DRINK, DRINKS)])
            et, en = self.pick(menu)
            if self.random() < 0.5:
                et, en = f"{where} {et}", f"{en} in {place}"
            return Predicate(verb, et, en)
        verb, et, en = self.pick([(GO, to, f"to {place}"), (COME, away, f"from {place}")])
        if self.random() < 0.6:
            when, english = self.time()
            et, en = f"{when} {et}", f"{en} {english}"
        return Predicate(verb, et, en)

    def time(self) -> Pair:
        if self.random() < 0.5:
            et, en = self.pick(DAYS)
            return et, en
        clock = f"{self.pick(range(7, 13))}:{self.pick(['00', '15', '30', '45'])}"
        return f"kell {clock}", f"at {clock}"

    def clause(self, question: bool = False) -> Pair:
        who, (verb, et, en) = self.subject(), self.predicate()
        stem, past_stem, past_third, plain, third, english_past = verb
        singular = who.ending == "b"
        if self.random() < 0.4:
            # In the past the third person plural ends in -d, like the second person singular.
            form = past_third if singular else past_stem + who.ending.removeprefix("va")
            finite, do = english_past, "did"
        else:
            form = stem + who.ending
            finite, do = (third, "does") if singular else (plain, "do")
            if not question and self.random() < 0.2:
                form, finite = f"ei {stem}", f"{do}n't {plain}"
        if question:
            return f"kas {who.et} {form} {et}", f"{do} {who.en} {plain} {en}"
        return f"{who.et} {form} {et}", f"{who.en} {finite} {en}"

    def location(self) -> Pair:
        (name, owner), (thing, _, english) = self.pick(NAMES), self.pick(THINGS)
        (quality, _, adjective), (where, _, _, place) = self.pick(QUALITIES), self.pick(PLACES)
        return (
            f"{owner} {quality} {thing} on {where}",
            f"{name}'s {adjective} {english} is in {place}",
        )

    def sentence(self) -> Pair:
        draw = self.random()
        name, _ = self.pick(NAMES)
        if draw < 0.18:
            et, en = self.clause(question=True)
            return f"{capital(et)}?", f"{capital(en)}?"
        et, en = self.location() if self.random() < 0.08 else self.clause()
        if draw < 0.25:
            said, english = self.pick(SPEECH)
            return f"„{capital(et)},“ {said} {name}.", f"“{capital(en)},” {english} {name}."
        if draw < 0.31:
            believes, english = self.pick(BELIEF)
            return f"{name} {believes}, et {et}.", f"{name} {english} that {en}."
        if draw < 0.36:
            return f"Jah, {et}!", f"Yes, {en}!"
        return f"{capital(et)}.", f"{capital(en)}."


def corpus() -> list[Pair]:
    """Pairs that are distinct on each side, so that holding one out costs training no other."""
    grammar = Grammar(SEED)
    pairs: list[Pair] = []
    seen: set[str] = set()
    while len(pairs) < PAIRS:
        pair = grammar.sentence()
        if seen.isdisjoint(pair) and (len(pair[0].split()) > 3 or grammar.random() < 0.2):
            seen.update(pair)
            pairs.append(pair)
    return pairs


def write(folder: Path) -> None:
    for language, lines in zip(("et", "en"), zip(*corpus(), strict=True), strict=True):
        (folder / f"corpus.{language}").write_bytes("".join(f"{x}\n" for x in lines).encode())


if __name__ == "__main__":
    write(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
