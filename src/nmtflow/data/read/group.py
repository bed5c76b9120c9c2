"""Sorts the files of a folder or an archive into corpora."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from nmtflow.data.archives import File, binary_format, members
from nmtflow.data.names import BOTH_SIDES, MAYBE_CORPORA, Languages, Name, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read.decode import head
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.errors import NoCorpus, UserError
from nmtflow.runtime.files import stamp
from nmtflow.runtime.languages import base_language

# A corpus's name and its files: one with both sides, or one for each side.
Group = tuple[str, list[File]]
_JUDGEMENT_VERSION = 2


def _other_script(others: Iterable[File], stem: str, language: str) -> str:
    """Return a sentence on a file that would be a missing side, but for its script."""
    bare = Languages(base_language(language), "")
    for file in others:
        if (name := parse(file.name, bare)).side == 0 and name.stem.lower() == stem.lower():
            return (
                f"{file} is not taken for it, since `{name.tag}` has another script than "
                f"`{language}`. A config with `{bare.source}` takes any.\n"
            )
    return ""


def _pair(
    named: Sequence[tuple[File, Name]], others: Iterable[File], languages: Languages
) -> list[File]:
    """Return the source's and the target's file among files that share a stem."""
    pair = []
    for side, language in enumerate(languages):
        ranked = sorted((name.looseness, str(f), f) for f, name in named if name.side == side)
        if not ranked:
            file, name = named[0]
            before, _, after = str(file).rpartition(name.tag)
            raise NoCorpus(
                f"{file} has no other side: {before}{language}{after} is missing.\n"
                f"{_other_script(others, name.stem, language)}"
                "Add that file, or move this one away. "
                "Two files of any names can be given as {source: FILE, target: FILE}."
            )
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise UserError(
                f"{ranked[0][1]} and {ranked[1][1]} are both the `{language}` side of one corpus.\n"
                "Keep one of them, or choose with {source: FILE, target: FILE}."
            )
        pair.append(ranked[0][2])
    return pair


def _is_table(file: File, encoding: str | None) -> bool:
    if binary_format(file):
        return True
    lines = [line for line in head(file, encoding).splitlines() if line.strip()]
    return 2 * sum("\t" in line.strip() for line in lines) > len(lines)


def _is_whole(file: File, encoding: str | None) -> bool:
    """Return whether a file that is named after one language holds both sides all the same."""
    return (not file.member and len(members(file.path) or []) > 1) or _is_table(file, encoding)


def _starts_with_our_pairs(file: File, languages: Languages, options: ReadOptions) -> bool:
    from nmtflow.data.read.columns import Chooser  # These are slow to import.
    from nmtflow.data.read.formats import read_files
    from nmtflow.data.read.xlsx import names_our_columns

    kind = parse(file.name, languages).kind
    try:
        if kind == "xlsx":  # Any two columns would pass for pairs.
            return names_our_columns(Chooser(file, options.columns, languages))
        if not file.member and in_archive(file, languages, options):
            return True
        if kind == "tar":
            return bool(group(members(file.path) or [], languages, options))
        next(read_files([file], options, languages), None)
    except NoCorpus:
        return False
    return True


def _has_our_pairs(file: File, languages: Languages, options: ReadOptions) -> bool:
    """Return whether a file or an archive has pairs in our languages. A damaged one is an error."""
    question = _JUDGEMENT_VERSION, file.member, languages, options.columns, options.encoding
    cache = Cache("beside-corpora", stamp(file.path), question)
    return cache.answer(lambda: _starts_with_our_pairs(file, languages, options))


def _pairs_of_jsonl(
    others: Iterable[tuple[tuple[str, str], File, Name]], languages: Languages
) -> list[Group]:
    """Return each NAME.et.jsonl that has a NAME.en.jsonl. One alone may hold both sides."""
    sides: defaultdict[tuple[str, str], dict[int, File]] = defaultdict(dict)
    for (folder, _), file, name in others:
        if name.kind == "jsonl" and (inner := parse(name.stem, languages)).side is not None:
            sides[folder, inner.stem][inner.side] = file
    return [(stem or "corpus", [f[0], f[1]]) for (_, stem), f in sides.items() if len(f) == 2]


def group(files: Iterable[File], languages: Languages, options: ReadOptions) -> list[Group]:
    """Return the corpora among `files`, sorted by name. Other files are ignored."""
    encoding = options.encoding
    sides: defaultdict[tuple[str, str], list[tuple[File, Name]]] = defaultdict(list)
    others = []
    for file in sorted(files, key=str):
        name = parse(file.name, languages)
        key = str(PurePosixPath(str(file)).parent), name.stem.lower()
        if name.side is None:
            others.append((key, file, name))
        else:
            sides[key].append((file, name))
    groups = []
    for (folder, _), named in sides.items():
        file, name = named[0]
        # ManyThings calls a table with both sides `est.txt`.
        may_be_table = name.kind == "txt" or name.zipped
        whole = len(named) == 1 and may_be_table and _is_whole(file, encoding)
        title = name.stem or (name.tag if whole else PurePosixPath(folder).name) or "corpus"
        beside = (other for key, other, _ in others if key[0] == folder)
        groups.append((title, [file] if whole else _pair(named, beside, languages)))
    groups += (paired := _pairs_of_jsonl(others, languages))
    taken, doubtful = {file for _, two in paired for file in two}, list[Group]()
    for key, file, name in (each for each in others if each[1] not in taken):
        if name.kind == "xml" and key in sides:  # OPUS puts its alignments beside the text.
            continue
        by_name = name.zipped or name.kind in BOTH_SIDES
        if name.kind in MAYBE_CORPORA:
            doubtful += [] if file.member and name.kind == "tar" else [(name.stem, [file])]
        elif by_name or (name.kind == "txt" and _is_table(file, encoding)):
            groups.append((name.stem, [file]))
    if groups or len(doubtful) > 1:
        groups += [each for each in doubtful if _has_our_pairs(each[1][0], languages, options)]
    groups = groups or doubtful  # With nothing beside them, reading them says what they lack.
    return sorted(groups, key=lambda found: (found[0], str(found[1][0])))


def nothing_in(place: str, files: Sequence[File], languages: Languages) -> NoCorpus:
    """Return the error for a folder, a glob or an archive that holds no corpus."""
    some = ", ".join(file.member or file.name for file in files[:5]) + ", ..." * (len(files) > 5)
    first = ""
    if any(file.member for file in files):
        first = "To name single files or another archive in it, unpack the outer one. "
    return NoCorpus(
        f"{place} holds no corpus{f', only {some}' if files else ''}.\n{first}"
        f"A corpus is NAME.{languages.source} with NAME.{languages.target}, or a TSV, CSV, xlsx, "
        "JSONL, Parquet, Arrow, TMX, XLIFF, .po or WMT XML file. Two files of any names can be "
        "given as {source: FILE, target: FILE}, and documents as {path: FOLDER, align: true}."
    )


def holds_both_sides(file: File, languages: Languages, encoding: str | None) -> bool:
    name = parse(file.name, languages)
    return name.kind in BOTH_SIDES or _is_table(file, encoding)


def texts_of(
    place: str, files: Sequence[File], languages: Languages, options: ReadOptions, side: int
) -> list[Group]:
    """Return each of the files that may hold text of one side, by itself."""
    named = {file: parse(file.name, languages) for file in sorted(files, key=str)}
    own = [file for file, name in named.items() if name.side == side]
    others = [file for file, name in named.items() if name.side is None]
    if own:  # Other plain text is then a note, or is in another language.
        others = [whole[0] for _, whole in group(others, languages, options)]
    if own or others:
        return [(named[file].stem or file.name, [file]) for file in own + others]
    raise UserError(
        f"{place} {f'is named as `{languages[1 - side]}` text' if files else 'holds no file'}, "
        f"where `{languages[side]}` text is needed.\n`back_translate` takes text in the target "
        "language, and `forward_translate` text in the source language."
    )


def in_archive(
    file: File, languages: Languages, options: ReadOptions, side: int | None = None
) -> list[Group] | None:
    """Return the corpora in `file`, or None unless it is an archive of several files.

    With `side`, only the text of that side is wanted.
    """
    inside = members(file.path)
    if inside is None or len(inside) == 1:
        return None
    if any(member.member in ("[Content_Types].xml", "META-INF/manifest.xml") for member in inside):
        raise NoCorpus(
            f"{file} is a spreadsheet or a document that nmtflow does not read.\n"
            "Export it as xlsx or CSV, and name that."
        )
    if side is not None:
        return texts_of(str(file), inside, languages, options, side)
    if groups := group(inside, languages, options):
        return groups
    raise nothing_in(str(file), inside, languages)
