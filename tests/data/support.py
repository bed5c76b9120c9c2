"""Runs the corpus steps in the current folder, and writes corpora in every format."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nmtflow.config.load import load
from nmtflow.data import lines
from nmtflow.data.archives import zstd
from nmtflow.data.clean import pairs
from nmtflow.data.clean.concatenate import concatenate
from nmtflow.data.clean.split import split
from nmtflow.data.fetch.find import find_corpora
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, read_lines

PAIRS = [
    ("Tere, maailm!", "Hello, world!"),
    ('"Jah," ütles ta; õige.', '"Yes," she said; right.'),
    ("Šokolaad & žele <b> | muu", "Chocolate & jelly <b> | more"),
    ("Õun on punane.", "The apple is red."),
]
PROSE = [
    (
        "Eile õhtul käisime sõpradega kinos, aga film oli igav.",
        "Last night we went to the cinema, but the film was dull.",
    ),
    (
        "Ilm on täna väga ilus ja päike paistab terve päeva.",
        "The weather is very nice today and the sun shines all day.",
    ),
    (
        "Ta ütles, et jõuab homme hommikul rongiga linna.",
        "She said that she would get to town by train in the morning.",
    ),
]


def config(corpora, **keys):
    return load({"source": "et", "target": "en", "corpora": corpora, **keys})


def _concatenate(settings, threads=1):
    found = find_corpora(settings)
    files = Path("out/work/pairs"), Path("out/work/contents")
    concatenate(found.train, settings.source, settings.target, *files, threads)
    return found, files


def read(corpora, **keys):
    """The pairs that `concatenate` passes on, in order."""
    _, (path, _) = _concatenate(config(corpora, **keys))
    sides = ([lines.to_strings(batch[side]) for side in pairs.SIDES] for batch in pairs.read(path))
    return [pair for source, target in sides for pair in zip(source, target, strict=True)]


def read_stats():
    """As of the last `read`."""
    return read_json(Path("out/work/contents"))["stats"]


def corpus_stats():
    (only,) = read_stats()["corpora"].values()
    return only


def prepare(corpora, threads=1, **keys):
    """Both steps. Returns the pairs of each set, and stats.json."""
    settings = config(corpora, **{"dev": 2, "test": 2, **keys})
    found, files = _concatenate(settings, threads)
    languages = settings.source, settings.target
    sizes = {"dev": settings.dev, "test": settings.test}
    counts = {name: size for name, size in sizes.items() if isinstance(size, int)}
    stats_file = Path("out/stats.json")
    split(*files, found, *languages, counts, settings.seed, settings.clean, stats_file, threads)
    stats, sets = read_json(stats_file), {}
    for name in ("train", "dev", "test", *settings.extra_tests):
        sides = (read_lines(Path(f"out/split/{name}.{code}")) for code in languages)
        sets[name] = list(zip(*sides, strict=True))
    for each in stats["corpora"].values():
        assert each["read"] == sum(each["dropped"].values()) + each["held_out"] + each["kept"]
        assert each["examples"].keys() == each["dropped"].keys()
    assert sum(each["kept"] for each in stats["corpora"].values()) == len(sets["train"])
    assert sum(each["held_out"] for each in stats["corpora"].values()) == sum(counts.values())
    assert stats["sets"] == {name: len(found) for name, found in sets.items()}
    return sets, stats


def refusal(corpora, run=read, **keys):
    with pytest.raises(UserError) as caught:
        run(corpora, **keys)
    return str(caught.value)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def side(corpus, number):
    return "".join(f"{pair[number]}\n" for pair in corpus)


def write_pairs(prefix, corpus, languages=("et", "en")):
    for number, code in enumerate(languages):
        write(f"{prefix}.{code}", side(corpus, number))
    return prefix


def sentences(count, seed=0):
    """Distinct pairs whose sides are about as long as each other, as translations are."""
    rng = random.Random(seed)

    def words(number):
        return " ".join(
            "".join(rng.choices("aeikmnost", k=rng.randint(2, 8))) for _ in range(number)
        )

    lengths = [rng.randint(4, 25) for _ in range(count)]
    return [(f"Õ{words(n)}.", f"A{words(n + rng.randint(0, 3))}.") for n in lengths]


def own_sets():
    """A dev and a test that share nothing with each other or with any corpus."""
    return {name: write_pairs(f"own-{name}", sentences(3, seed=name)) for name in ("dev", "test")}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            data = content.encode() if isinstance(content, str) else content
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


PACKERS = {
    "gz": lambda data: gzip.compress(data, mtime=0),  # The bytes are in the ids of some tests.
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd.compress,
    "zip": lambda data: zipped({"inside": data}),
}


def as_csv(rows, **options):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **options}).writerows(rows)
    return buffer.getvalue()


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def tmx_of(body):
    return f'<?xml version="1.0"?>\n<tmx version="1.4"><header/><body>\n{body}</body></tmx>\n'


def unit(**texts):
    variants = (f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in texts.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def segs(corpus, number):
    return "".join(f'<seg id="{i}">{escape(p[number])}</seg>\n' for i, p in enumerate(corpus, 1))


def xliff_of(body, source="en", target="et"):
    file = f'<file source-language="{source}" target-language="{target}"><body>'
    root = '<xliff version="1.2" m:version="2.4" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    return f'<?xml version="1.0"?>\n{root}{file}\n{body}</body></file></xliff>\n'


def second_xliff_of(body, source="et", target="en"):
    root = f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="{source}"'
    return f'{root} trgLang="{target}"><file id="f">\n{body}</file></xliff>\n'


def both(source, target):
    return f"<source>{escape(source)}</source><target>{escape(target)}</target>"


def po_of(entries, language="et", more=""):
    """`entries` are pairs of a msgid and its translation."""
    header = f'msgid ""\nmsgstr ""\n"Language: {language}\\n"\n{more}\n'
    quoted = ([json.dumps(text, ensure_ascii=False) for text in entry] for entry in entries)
    return header + "".join(f"#: a.c:1\nmsgid {one}\nmsgstr {other}\n\n" for one, other in quoted)


def parquet(table, **options):
    pq.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def arrow(table, new=pa.ipc.new_stream):
    with new(buffer := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=len(table) // 2 + 1)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def of_pairs(corpus):
    """By its name, each kind of file."""
    table = pa.table({"translation": [{"en": t, "et": s} for s, t in corpus]})
    return {
        "c.parquet": parquet(table, row_group_size=700, write_page_checksum=True),
        "c.arrow": arrow(table),
        "c.feather": arrow(table, pa.ipc.new_file),
        "c.xlsx": workbook(one=[("English", "Estonian"), *((t, s) for s, t in corpus)]),
    }


def in_every_format(corpus):
    """By format, the text of each file."""
    header = [("en", "id", "et")]
    numbered = [(target, str(i), source) for i, (source, target) in enumerate(corpus)]
    return {
        "pair": {"c.et": side(corpus, 0), "c.en": side(corpus, 1)},
        "tsv": {"c.tsv": as_tsv(corpus)},
        "tsv with header": {"c.tsv": as_tsv(header + numbered)},
        "csv": {"c.csv": as_csv(corpus)},
        "csv with header": {"c.csv": as_csv(header + numbered, delimiter=";")},
        "jsonl": {"c.jsonl": as_jsonl({"translation": {"en": t, "et": s}} for s, t in corpus)},
        "tmx": {"c.tmx": tmx_of("".join(unit(en=escape(t), et=escape(s)) for s, t in corpus))},
        "xml": {
            "c.xml": f'<dataset><doc id="d"><src lang="et"><p>{segs(corpus, 0)}</p></src>'
            f'<ref lang="en"><p>{segs(corpus, 1)}</p></ref></doc></dataset>\n'
        },
        "xliff 1.2": {
            "c.xlf": xliff_of(
                "".join(f"<trans-unit>{both(t, s)}</trans-unit>\n" for s, t in corpus)
            )
        },
        "xliff 2": {
            "c.xliff": second_xliff_of(
                "".join(f"<unit><segment>{both(*pair)}</segment></unit>\n" for pair in corpus)
            )
        },
        "po": {"c.po": po_of((t, s) for s, t in corpus)},
        "sides with ids": {
            f"c.{code}": as_tsv((str(i), pair[n]) for i, pair in enumerate(corpus))
            for n, code in enumerate(["et", "en"])
        },
        "sgml": {
            "c-src.et.sgm": f'<srcset>\n<doc docid="d">\n{segs(corpus, 0)}</doc>\n</srcset>\n',
            "c-ref.en.sgm": f'<refset>\n<doc docid="d">\n{segs(corpus, 1)}</doc>\n</refset>\n',
        },
    }


FORMATS = list(in_every_format([]))
