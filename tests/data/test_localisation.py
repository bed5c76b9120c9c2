"""XLIFF and gettext's catalogues."""

import pytest
from data.support import (
    PAIRS,
    both,
    corpus_stats,
    po_of,
    prepare,
    read,
    refusal,
    second_xliff_of,
    sentences,
    write,
    write_pairs,
    xliff_of,
)


def trans_unit(inside, attributes=""):
    return f"<trans-unit {attributes}>{inside}</trans-unit>\n"


def test_xliff_1_2():
    body = trans_unit(
        '<source>A <g id="1">red</g><x id="2"/><x ctype="lb"/>'
        "<bpt>&lt;b&gt;</bpt>car<ept>&lt;/b&gt;</ept>"
        '</source><target state="final">Punane<ph>&lt;br/&gt;</ph>au<ph>{0}</ph>to</target>'
        "<alt-trans><target>Vale</target></alt-trans><note>Note</note>"
    )
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'.format
    body += trans_unit(
        f"<source>One. Two.</source><seg-source>{marks('One.', 'Two.')}</seg-source>"
        f"<target>{marks('Üks.', 'Kaks.')}</target>"
    )
    body += trans_unit("<source>No target</source>") + trans_unit(both("Empty", ""))
    body += f'<group translate="no">{trans_unit(both("Name", "Nimi"))}</group>'
    for state in ('state="needs-review-translation"', 'state-qualifier="fuzzy-match"'):
        body += trans_unit(f"<source>Door</source><target {state}>Aken</target>")
    body += trans_unit('<source>Door</source><target xml:lang="fi">Ovi</target>')
    write("c.sdlxliff", xliff_of(body, "en-US", "et-EE"))
    assert read("c.sdlxliff") == [
        ("Punane au{0}to", "A <g1>red</g1><x2/> <g3>car</g3>"),
        ("Üks.", "One."),
        ("Kaks.", "Two."),
    ]
    assert corpus_stats()["dropped"] == {"fuzzy": 2, "missing_language": 1, "untranslated": 3}


def test_xliff_2():
    body = (
        '<unit id="1"><originalData><data id="d">&lt;b&gt;</data></originalData>'
        '<segment state="translated"><source><pc id="1">Üks</pc><ph id="2"/>.</source>'
        '<target>One<cp hex="000C"/>x.</target></segment><ignorable><source> </source></ignorable>'
        f"<segment>{both('Kaks.', 'Two.')}</segment></unit>"
        f'<unit id="2"><segment state="initial">{both("Uks", "Window")}</segment>'
        "<segment><source>Aken</source></segment></unit>"
    )
    assert read(write("c.xlf", second_xliff_of(body))) == [
        ("<g1>Üks</g1><x2/>.", "One x."),
        ("Kaks.", "Two."),
    ]
    assert corpus_stats()["dropped"] == {"fuzzy": 1, "untranslated": 1}


def test_a_code_of_xliff_2_has_its_original_data():
    data = '<originalData><data id="d1">%1</data></originalData>'
    code = '<ph id="1" dataRef="d1"/>'
    sides = f"<source>Ava {code}</source><target>Open {code}</target>"
    body = f'<unit id="1">{data}<segment>{sides}</segment></unit>'
    assert read(write("c.xlf", second_xliff_of(body))) == [("Ava %1", "Open %1")]


def test_xliff_that_cannot_be_used():
    whole = xliff_of(trans_unit(both("Door", "Tür")), "en", "de")
    assert "Its languages: de, en" in refusal(write("c.xlf", whole))
    assert "not well-formed XML at line 3" in refusal(write("c.xlf", whole[:-40]))
    assert "neither TMX nor XLIFF" in refusal(write("c.xlf", "Door\tUks\n"))


ENTRIES = r"""
#comment without a space
#, c-format
msgctxt "menu"
msgid ""
"Open \"%s\"\n"
"now"
msgstr "Ava \"%s\"\n"
"kohe"

#, fuzzy
#| msgid "Window"
msgid "Door"
msgstr "Aken"

msgid "New"
msgstr ""

#, fuzzy
#~ msgid "Old"
#~ msgstr "Vana"

msgid "One file"
msgid_plural "Many files"
msgstr[0] "Üks fail"
msgstr[1] "Kaks faili"
msgstr[2] "Palju faile"
# The end.
"""
THREE_FORMS = '"Plural-Forms: nplurals=3; plural=n==1 ? 0 : n==2 ? 1 : 2;\\n"\n'
FOUND = [
    ('Ava "%s" kohe', 'Open "%s" now'),
    ("Üks fail", "One file"),
    ("Palju faile", "Many files"),
]


def test_a_catalogue():
    write("c.po", po_of([], "et_EE", THREE_FORMS) + ENTRIES)
    assert read("c.po") == FOUND
    assert corpus_stats()["dropped"] == {"fuzzy": 1, "untranslated": 1}
    assert read("c.po", source="en", target="et") == [pair[::-1] for pair in FOUND]
    sets, stats = prepare(write_pairs("other", sentences(9)), test="c.po")
    assert sets["test"] == FOUND and "left out 2 of its units" in stats["warnings"][0]


def test_a_long_catalogue_in_the_encoding_that_it_declares():
    corpus = sentences(3000)
    text = po_of([p[::-1] for p in corpus], more='"Content-Type: text/plain; charset=cp1257\\n"\n')
    assert read(write("c.po", text.encode("cp1257"))) == corpus
    lines = text.split("\n")
    lines[9002] = "nonsense"
    assert "at line 9,003" in refusal(write("c.po", "\n".join(lines)))


@pytest.mark.parametrize("end", ['msgid "Door"\nmsgstr "U', 'msgid "Door"\n', 'msgstr "a"b"\n'])
def test_a_catalogue_that_is_cut_short(end):
    assert "not a valid gettext catalogue" in refusal(write("c.po", po_of([("a", "b")]) + end))


def test_a_folder_of_catalogues_gives_only_our_language():
    write("po/et.po", po_of([pair[::-1] for pair in PAIRS], language=""))
    write("po/de.po", po_of([("Door", "Tür")], language=""))
    write("po/app.po", po_of([("Door", "Ovi")], language="fi"))
    assert read("po") == PAIRS
    assert "from `en` into `de`" in refusal("po/de.po")
    assert "from `en` into `et`" in refusal("po/et.po", target="de")


def test_two_catalogues_are_paired_by_their_msgids():
    write("et.po", po_of([("Door", "Uks"), ("Car", "Auto"), ("Sun", "Päike")]))
    write("de.po", po_of([("Sun", "Sonne"), ("Car", ""), ("Door", "Tür")], "de"))
    write("en.po", po_of([("Sun", "The sun"), ("Car", ""), ("Door", "")], "en"))
    pair = {"source": "et.po", "target": "de.po"}
    assert read([pair], target="de") == [("Uks", "Tür"), ("Päike", "Sonne")]
    assert "for `de`, not for `en`" in refusal([pair])
    assert read([pair | {"target": "en.po"}]) == [
        ("Uks", "Door"),
        ("Auto", "Car"),
        ("Päike", "The sun"),
    ]
    assert "Name it alone" in refusal([pair | {"target": write("plain", "a\nb\nc\n")}])


@pytest.mark.parametrize(
    "change",
    [
        '<mrk mtype="x-sdl-deleted">sinine</mrk><mrk mtype="x-sdl-added">punane</mrk>',
        '<mrk mtype="x-mq-tc" mq:tctype="del">sinine</mrk><mrk mq:tctype="ins">punane</mrk>',
        '<mrk mtype="x-sdl-comment">punane</mrk>',
    ],
)
def test_tracked_changes_are_accepted(change):
    body = trans_unit(f"<source>The red car.</source><target>See {change} auto.</target>")
    assert read(write("c.sdlxliff", xliff_of(body))) == [("See punane auto.", "The red car.")]


def test_what_each_tool_calls_unfinished_is_fuzzy():
    states = ["Draft", "Translated", "RejectedTranslation", "RejectedSignOff", "ApprovedSignOff"]
    marks = "".join(f'<mrk mtype="seg" mid="1_x0020_{s}">{{0}} {s}</mrk>' for s in states)
    definitions = "".join(f'<sdl:seg id="1 {state}" conf="{state}"/>' for state in states)
    body = trans_unit(
        f"<seg-source>{marks.format('Door')}</seg-source><target>{marks.format('Uks')}</target>"
        f"<sdl:seg-defs>{definitions}</sdl:seg-defs>"
    )
    for said in ('mq:status="PreTranslated"', 'm:confirmed="0"'):
        body += trans_unit(both("Door", "Aken"), said)
    for said in ('mq:status="ManuallyConfirmed"', 'm:confirmed="1"'):
        body += trans_unit(both("Door", "Uks"), said)
    found = [source for source, _ in read(write("c.xlf", xliff_of(body)))]
    assert found == ["Uks Translated", "Uks ApprovedSignOff", "Uks", "Uks"]
    assert corpus_stats()["dropped"] == {"fuzzy": 5}


def test_a_code_of_xliff_2_that_refers_to_a_break():
    body = (
        '<unit><originalData><data id="d">&lt;br/&gt;</data></originalData><segment>'
        '<source>Üks<ph dataRef="d"/>kaks</source><target>One two</target></segment></unit>'
    )
    assert read(write("c.xlf", second_xliff_of(body))) == [("Üks kaks", "One two")]


@pytest.mark.parametrize(
    ("rule", "forms"),
    [
        ("nplurals=1; plural=0", ["%d faili"]),
        ("nplurals=2; plural=n%10==1 ? 0 : 1", ["%d fail", "%d faili"]),
    ],
)
def test_a_form_for_several_numbers_does_not_translate_the_singular(rule, forms):
    entry = 'msgid "One file"\nmsgid_plural "%d files"\n'
    entry += "".join(f'msgstr[{n}] "{form}"\n' for n, form in enumerate(forms))
    write("c.po", po_of([], more=f'"Plural-Forms: {rule};\\n"\n') + entry)
    assert read("c.po") == [("%d faili", "%d files")]


@pytest.mark.parametrize(
    ("charset", "written", "text"),
    [
        ("UTF-8", r"T\303\274r", "Tür"),
        ("UTF-8", 'T\\xc3"\n"\\xbcr \\042\\\\101', 'Tür "\\101'),
        ("ISO-8859-1", r"T\374r", "Tür"),
    ],
)
def test_escaped_bytes(charset, written, text):
    header = po_of([], more=f'"Content-Type: text/plain; charset={charset}\\n"\n')
    assert read(write("c.po", f'{header}msgid "Door"\nmsgstr "{written}"\n')) == [(text, "Door")]


def test_an_entry_beyond_the_limit():
    write("c.po", po_of([]) + 'msgid "a"\nmsgstr ""\n' + f'"{"b" * 1000}"\n' * 34_000)
    assert "an entry at line 6 that is over the limit of 32 MB" in refusal("c.po")
