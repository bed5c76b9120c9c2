"""Measures what a finished model does with tags, terms and faults.

    python benchmarks/spans.py tags MODEL SOURCES REFERENCES
    python benchmarks/spans.py terms MODEL LINES.jsonl
    python benchmarks/spans.py flags MODEL SOURCES REFERENCES ANOTHER_LANGUAGE
    python benchmarks/spans.py confidence MODEL SOURCES REFERENCES

A record of LINES.jsonl has a text under each language's code, and its terms under `proper`, as in
WMT25's terminology task. `--half 1` takes the odd lines, and `--half 2` the even ones.
"""

import argparse
import html
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import correlation, fmean
from xml.etree import ElementTree

from measure import print_table
from sacrebleu import CHRF

from nmtflow import Translator
from nmtflow.data.spans import find_spans
from nmtflow.model.glossary import Glossary
from nmtflow.model.layout import read_manifest
from nmtflow.model.segments import Segment
from nmtflow.model.translator import LineTranslator, Options
from nmtflow.runtime.files import read_lines

Lines = list[str]


def chrf(translations: Lines, references: Lines) -> str:
    return f"{CHRF().corpus_score(translations, [references]).score:.1f}"


def stripped(lines: Lines) -> Lines:
    return [html.unescape(re.sub("<[^<>]*>", "", line)) for line in lines]


def elements(line: str) -> list[tuple[str, str]] | None:
    """Return each element's name and text, ordered by name, or None unless it is well formed."""
    try:
        _, *found = ElementTree.fromstring(f"<line>{line}</line>").iter()
    except ElementTree.ParseError:
        return None
    return sorted(((each.tag, "".join(each.itertext())) for each in found), key=lambda e: e[0])


def tags(model: Path, sources: Lines, references: Lines) -> None:
    def names(line: str) -> Lines | None:
        return None if (found := elements(line)) is None else [name for name, _ in found]

    pairs = (pair for pair in zip(sources, references, strict=True) if names(pair[0]))
    sources, references = map(list, zip(*pairs, strict=True))
    translate = Translator(model, threads=1).translate
    tagged, plain = list(translate(sources)), list(translate(stripped(sources)))
    whole, held, wanted = 0, [], []
    for source, translation, reference in zip(sources, tagged, references, strict=True):
        whole += (is_whole := names(translation) == names(source))
        if names(reference) == names(source):
            wanted += (texts := [text for _, text in elements(reference) or ()])
            held += [t for _, t in elements(translation) or ()] if is_whole else [""] * len(texts)
    print(f"{whole} of {len(sources)} lines with tags are well formed, with the source's tags.")
    rows = [
        ["the source without its tags", chrf(plain, stripped(references))],
        ["whole lines, their tags removed", chrf(stripped(tagged), stripped(references))],
        ["the text inside the tags", chrf(held, wanted)],
    ]
    print_table(["translation of", "chrF"], rows)


def terms(model: Path, lines: Lines) -> None:
    """Each line has its own glossary. A word counts as used if all but its last letter is there."""
    records, (source, target, *_) = list(map(json.loads, lines)), read_manifest(model)
    sources, references = ([each[side] for each in records] for side in (source, target))
    wanted = [(n, *term) for n, each in enumerate(records) for term in each["proper"].items()]
    translator = LineTranslator.load(model, Options(threads=1))
    without, with_it = list(translator.lines(sources)), []
    for record in records:
        translator.text.glossary = Glossary(record["proper"].items(), source, target)
        with_it += translator.lines([record[source]])
    later = [(term, translation) for n, term, translation in wanted if n >= 50]
    glossary = translator.text.glossary = Glossary(later, source, target)
    free = {line: without[n] for n, line in enumerate(sources[:50]) if not [*glossary.find(line)]}
    same = sum(map(str.__eq__, translator.lines(free), free.values()))
    print(f"{same} of {len(free)} lines are unchanged by a glossary of other lines' terms.")
    rows = []
    for name, found in {"none": without, "its terms": with_it, "(references)": references}.items():
        used = other_form = 0
        for number, _, term in wanted:
            words = [re.escape(w[: max(3, len(w) - 1)]) for w in re.findall(r"\w+", term)]
            used += (is_used := bool(re.search(r"\w*\W*".join(words), found[number], re.I)))
            is_bare = re.search(rf"{re.escape(term)}(?!\w)", found[number], re.I)
            other_form += is_used and not is_bare
        rows.append([name, f"{used / len(wanted):.1%}", str(other_form), chrf(found, references)])
    print_table(["glossary", f"used of {len(wanted)}", "inflected or compounded", "chrF"], rows)


def planted(source: str, good: str, more: list[tuple[str, str]], foreign: str) -> Iterator[tuple]:
    """Yield each kind of fault, with a source and a translation that has the fault."""
    yield "none", source, good
    if source.endswith(".") and all(each.endswith(".") for each, _ in more):
        yield "one of two sentences is missing", f"{source} {more[0][0]}", good
        yield (
            "one of three is missing",
            f"{source} {more[0][0]} {more[1][0]}",
            f"{good} {more[1][1]}",
        )
    if (number := re.search(r"\b\d+\b", source)) and good.count(number[0]) == 1:
        yield "a number is missing", source, good.replace(number[0], "")
        yield "a number is changed", source, good.replace(number[0], str(int(number[0]) + 3))
    yield "a code is missing", f"%s {source}", good
    yield "a term is missing", f"{source} Zorblat", f"{good} Zorblat"
    if len(words := good.split()) > 3:
        yield "a loop", source, " ".join(words[:-1] + words[-3:-1] * 3 + words[-1:])
        yield "another language", source, foreign
        yield "half of the sentence is missing", source, " ".join(words[: len(words) // 2])
    if source != good:
        yield "a copy", source, source


def flags(model: Path, sources: Lines, references: Lines, foreign: Lines) -> None:
    """Human translations are checked as if the model had written them, with and without faults."""
    options = Options(threads=1, split_sentences=False, glossary={"Zorblat": "Quimbel"})
    text, draw = LineTranslator.load(model, options).text, random.Random(1)
    pairs = [pair for pair in zip(sources, references, strict=True) if not find_spans(pair[0])]
    flagged = defaultdict[str, list[bool]](list)
    for pair in pairs:
        for kind, source, written in planted(*pair, draw.sample(pairs, 2), draw.choice(foreign)):
            segments = [each for each in text.parts(source) if isinstance(each, Segment)]
            if len(segments) == 1:
                flagged[kind].append(bool(segments[0].check(written)[1]))
    rows = [[kind, str(len(own)), f"{fmean(own):.1%}"] for kind, own in flagged.items()]
    print_table(["fault", "lines", "flagged"], rows)


def confidence(model: Path, sources: Lines, references: Lines) -> None:
    translator = LineTranslator.load(model, Options(threads=1))
    found = [best for [best] in translator.candidates(sources)]
    pairs = zip(found, references, strict=True)
    real = [CHRF().sentence_score(best.text, [each]).score / 100 for best, each in pairs]
    own = [translator.calibration.confidence(each.signs, each.flags) for each in found]
    estimates = {"the search's score": [each.score for each in found], "confidence": own}
    rows = [[name, f"{correlation(each, real):.3f}"] for name, each in estimates.items()]
    print_table(["estimate", "Pearson's r with a line's chrF"], rows)
    print(f"The mean confidence is {fmean(own):.3f}, and the mean chrF {fmean(real):.3f}.")
    print(f"{fmean(bool(each.flags) for each in found):.1%} of the translations are flagged.")


def main() -> None:
    parts = {each.__name__: each for each in (tags, terms, flags, confidence)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--half", type=int, choices=(1, 2))
    given = parser.parse_args()
    half = slice(given.half - 1, None, 2) if given.half else slice(None)
    parts[given.part](given.model, *(list(read_lines(path))[half] for path in given.files))


if __name__ == "__main__":
    main()
