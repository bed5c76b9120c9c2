"""Finds, in a project of more than two languages, which pairs of them each corpus has.

A corpus must say what its languages are: by the endings of its files, by its columns or units, by
`A-B` in its name, or else by the key `direction`. It is then found as in a project of that pair.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations, pairwise
from pathlib import Path

from nmtflow.config.corpus import MTDATA, SACREBLEU, CorpusEntry, TrainingEntry, is_url
from nmtflow.config.schema import Config
from nmtflow.config.section import sides_of
from nmtflow.data.archives import File, chunks
from nmtflow.data.corpora import Corpora, Corpus, Source
from nmtflow.data.fetch import find, sacrebleu
from nmtflow.data.names import EXACT, XLIFF, Languages, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read.group import group
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import NoCorpus, UserError
from nmtflow.runtime.files import stamp
from nmtflow.runtime.languages import english_name
from nmtflow.runtime.locations import expanded

ByPair = dict[Languages, list[Corpus]]

# Codes for private use. A file that gives pairs in these would give them in any languages.
_ANY = Languages("qaa", "qab")
_LANGUAGE_ATTRIBUTE = re.compile(rb"""lang(?:uage)?\s*=\s*["']([\w-]+)""", re.IGNORECASE)
_LEAST_WORDS_AFTER_NAME = 3


def _gives_pairs(corpus: Corpus, languages: Languages) -> bool:
    def read() -> bool:
        from nmtflow.data.read.corpus import readers  # Slow to import.

        with suppress(NoCorpus):
            blocks = (
                b for r in readers([corpus], languages) for b in r.raw_blocks(languages, True)
            )
            return any(not block.drop_reason.all() for block in blocks)
        return False

    question = stamp(corpus.files[0].path), corpus.columns, corpus.encoding, languages
    return Cache("languages", question).answer(read)


def _attributes(file: File) -> list[str]:
    """Return the languages that an XML file names. That is far quicker than to parse it."""

    def read() -> list[str]:
        blocks = (block.replace(b"\0", b"") for block in chunks(file))  # It may be in UTF-16.
        return sorted({tag.decode() for b in blocks for tag in _LANGUAGE_ATTRIBUTE.findall(b)})

    return Cache("languages", stamp(file.path)).answer(read)


class PairSearch:
    """It looks at each item of the config once, however many runs have it."""

    def __init__(self, config: Config) -> None:
        self._config, self._languages = config, config.languages
        self._directions = [Languages(*each) for each in config.all_directions]
        self._asked = set(self._directions)
        self._pairs = {each.as_pair for each in self._directions}
        self._code, self._side = cache(self._code_of), cache(self._side_of)
        self._found: dict[str, ByPair] = {}

    def _code_of(self, tag: str, loosely: bool = True) -> str | None:
        """Return the one language of the project that fits a tag best."""
        matches = ((Languages(code, "").match(tag), code) for code in self._languages)
        ranked = sorted((match[1], code) for match, code in matches if match and not match[0])
        best = [code for n, code in ranked if n == (ranked[0][0] if loosely else EXACT)]
        return best[0] if len(best) == 1 else None

    def _direction_in(self, text: str) -> Languages | None:
        """Return the two languages that stand side by side in a name, as in `news-en-pt_BR`."""
        words, codes = re.split(r"[-_.]|(?<=[a-z])2(?=[a-z])", text), list[str | None]()
        while words:
            both = "-".join(words[:2])
            is_one = words[1:] and self._code(both, not self._code(words[1]))
            codes.append(is_one or self._code(words[0]))
            del words[: 2 if is_one else 1]
        found = {Languages(a, b) for a, b in pairwise(codes) if a and b and a != b}
        return found.pop() if len(found) == 1 else None

    def _side_of(self, name: str) -> tuple[str, str] | None:
        """Return the stem and the language of a file that is named for one of ours."""
        if (whole := parse(name, _ANY)).kind == "jsonl":
            name = whole.stem
        for each in (parse(name, Languages(code, "")) for code in self._languages):
            if (
                each.side == 0
                and not self._direction_in(each.tag)
                and (own := self._code(each.tag))
            ):
                return each.stem.lower(), own
        return None

    def _files(self, path: Path) -> list[File]:
        """List the files of a folder, a glob or a prefix, or a file with its other sides."""
        search = find.search_for(self._config)
        if path.is_dir():
            return search.matching(path)
        side = self._side(path.name) if path.is_file() else None
        if path.is_file() and not side:
            return [File(path)]
        stem = side[0] if side else path.name.lower()
        near = sorted(path.parent.glob("*")) if not glob.has_magic(str(path.parent)) else []
        stems = (
            (each, (self._side(each.name) or [parse(each.name, _ANY).stem.lower()])[0])
            for each in near
            if each.name.lower().startswith(stem) and each.is_file()
        )
        return [File(each) for each, own in stems if own == stem] or search.matching(path)

    def _in_direction(self, entry: CorpusEntry, direction: Languages) -> ByPair:
        pair = direction.as_pair if direction.as_pair in self._pairs else min(self._pairs)
        stated = entry.model_copy(update={"direction": direction.arrow})
        return {pair: find.corpora_of(stated, find.search_for(self._config, pair))}

    def _of_sides(
        self, files: Iterable[File], options: ReadOptions
    ) -> Iterator[tuple[Languages, str, list[File]]]:
        by_stem = defaultdict[object, dict[str, list[File]]](lambda: defaultdict(list))
        for file in files:
            if side := self._side(file.name):
                by_stem[file.path.parent, side[0]][side[1]].append(file)
        for sides in by_stem.values():
            for pair in (Languages(*both).as_pair for both in combinations(sides, 2)):
                own = [*sides[pair.source], *sides[pair.target]] * (pair in self._pairs)
                yield from ((pair, *each) for each in group(own, pair, options))

    def _of_whole(self, corpus: Corpus) -> Iterator[tuple[Languages, Corpus]]:
        """Yield the pairs of a file that holds more than one language."""
        path = corpus.files[0].path
        is_xml = parse(path.name, _ANY).kind in ("tmx", "xml", *XLIFF)
        if named := self._direction_in(path.name) or self._direction_in(path.parent.name):
            if (pair := named.as_pair) in self._pairs:
                yield pair, corpus if named == pair else find.turned(corpus)
            return
        if not is_xml and _gives_pairs(corpus, _ANY):
            others = re.findall(r"(?=\b([a-z]{2,3})-([a-z]{2,3})\b)", path.name)
            if any(all(map(english_name, both)) for both in others):
                return
            example = self._directions[0]
            raise UserError(
                f"{path} does not say which of the project's languages it has.\nGive it as "
                f"{{path: ..., direction: {example.arrow}}}, or put `{example.dashed}` in its name."
            )
        codes = set(map(self._code, _attributes(File(path)))) if is_xml else {*self._languages}
        for pair in sorted(each for each in self._pairs if codes.issuperset(each)):
            if _gives_pairs(corpus, pair):
                yield pair, corpus.model_copy()

    def _on_disk(self, entry: CorpusEntry) -> ByPair:
        files = self._files(path := expanded(str(entry.path)))
        options = ReadOptions(columns=entry.columns, encoding=entry.encoding)
        found: ByPair = defaultdict(list)

        def corpus(name: str, own: list[File]) -> Corpus:
            sources = [Source(path=each.path) for each in own]
            for source in sources:
                find.check(source)
            return Corpus(name=name, files=sources, **find.options_of(entry))

        for pair, stem, own in self._of_sides(files, options):
            found[pair].append(corpus(stem, own))
        stems = {(f.path.parent, side[0]) for f in files if (side := self._side(f.name))}
        for file in (each for each in files if not self._side(each.name)):
            name = parse(file.name, _ANY)
            # OPUS puts its alignments beside the text.
            is_note = name.kind == "xml" and (file.path.parent, name.stem.lower()) in stems
            if file.path == path or (not is_note and group([file], _ANY, options)):
                for pair, each in self._of_whole(corpus(name.stem, [file])):
                    found[pair].append(each)
        if not found:
            raise UserError(
                f"{path} holds no corpus for any of the project's directions, only "
                f"{some_of([each.name for each in files])}.\nName files as NAME."
                f"{self._languages[0]} and NAME.{self._languages[1]}, or say what they are with "
                f"{{path: ..., direction: {self._directions[0].arrow}}}."
            )
        return {pair: sorted(own, key=lambda each: each.name) for pair, own in found.items()}

    def _stated(self, entry: CorpusEntry) -> Languages | None:
        """Return the one direction of an item, if the config itself shows it."""
        if entry.direction:
            return Languages(*sides_of(entry.direction))
        names = [str(each).rpartition("/")[2] for each in (entry.source, *entry.targets[:1])]
        codes = [side[1] for side in map(self._side, names) if side]
        if len(codes) < 2 and entry.columns:
            codes = [code for each in entry.columns if (code := self._code(str(each)))]
        if len(set(codes)) == 2:
            return Languages(*codes)
        written = str(entry.path or entry.source)
        if written.startswith(MTDATA):  # Its languages follow its group, name and version.
            return self._direction_in("-".join(written.split("-")[_LEAST_WORDS_AFTER_NAME:]))
        return (
            self._direction_in(names[0] if entry.source else written) if is_url(written) else None
        )

    def _in_catalogue(self, entry: CorpusEntry, name: str) -> ByPair:
        """WMT has another text for each direction, and a pair takes that of its first."""
        listed = {self._direction_in(each) for each in sacrebleu.pairs_of(name)}
        usable = [d for own in self._directions for d in (own, own.reverse) if d in listed]
        first: dict[Languages, Languages] = {}
        for each in sorted(usable, key=lambda each: each not in self._asked):
            first.setdefault(each.as_pair, each)
        found = (self._in_direction(entry, d) for d in first.values() or self._directions[:1])
        return {pair: own for each in found for pair, own in each.items()}

    def _search(self, entry: CorpusEntry) -> ByPair:
        written = str(entry.path or entry.source)
        if direction := self._stated(entry):
            return self._in_direction(entry, direction)
        if written.startswith(SACREBLEU):
            return self._in_catalogue(entry, written)
        if entry.source or entry.public_name or is_url(written):
            raise UserError(
                f"{written} does not say which two of the project's languages it has.\n"
                f"Give that item a key such as `direction: {self._directions[0].arrow}`."
            )
        return self._on_disk(entry)

    def of_entry(self, entry: CorpusEntry) -> ByPair:
        if (key := f"{type(entry)}{entry.model_dump_json()}") not in self._found:
            self._found[key] = self._search(entry)
        return self._found[key]

    def pair_of_documents(self, entry: TrainingEntry) -> Languages:
        if not entry.direction or Languages(*sides_of(entry.direction)).as_pair not in self._pairs:
            raise UserError(
                f"`align` needs two of the project's languages for {entry.path or entry.source}.\n"
                f"Give that item a key such as `direction: {self._directions[0].arrow}`."
            )
        return Languages(*sides_of(entry.direction)).as_pair

    def languages_of_text(self, entry: TrainingEntry) -> set[str]:
        """Return the languages that the names of some monolingual files give."""
        written = str(entry.monolingual)
        if entry.public_name:
            return set(filter(None, [self._code(written.rpartition("-")[2])]))
        is_one = is_url(written) or expanded(written).is_file()
        files = [] if is_one else self._files(expanded(written))
        names = [file.name for file in files] or [written.rpartition("/")[2]]
        return {side[1] for side in map(self._side, names) if side}

    def corpora(
        self, config: Config, made: Mapping[int, tuple[Languages, Corpus]] = {}
    ) -> dict[Languages, Corpora]:
        """Return the corpora of each pair that has any. `made` has those that jobs make."""
        entries = {"dev": config.dev, "test": config.test, **config.extra_tests}
        own = {n: self.of_entry(e) for n, e in entries.items() if isinstance(e, CorpusEntry)}
        found: Sequence[ByPair] = [
            {made[n][0]: [made[n][1]]} if n in made else {} if e.monolingual else self.of_entry(e)
            for n, e in enumerate(config.corpora)
        ]
        are_single = [len({c.name for cs in each.values() for c in cs}) == 1 for each in found]
        pairs = {pair for each in (*own.values(), *found) for pair in each}
        return {
            pair: find.assembled(
                [each.get(pair, []) for each in found],
                {name: each[pair] for name, each in own.items() if pair in each},
                are_single,
            )
            for pair in sorted(pairs)
        }
