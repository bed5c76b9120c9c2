"""Each kind of document, with a stand-in for the model that copies its input or shouts it."""

import codecs
import io
import random
import re
import textwrap
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest

from nmtflow.data import documents
from nmtflow.data.names import Languages
from nmtflow.runtime.errors import UserError

SAMPLES = Path(__file__).with_name("samples")
ENGLISH_GERMAN = Languages("en", "de")
TEXTS = ["guide.html", "notes.md", "film.srt", "film.vtt"]


def shout(text):
    return re.sub(r"(<[^<>]*>|%\w|\{\{.*\}\})|[^<%{]+", lambda m: m[1] or m[0].upper(), text)


def read(path, languages=ENGLISH_GERMAN):
    return documents.read(path, documents.kind_of(path, languages), languages)


def translated(path, model=shout, languages=ENGLISH_GERMAN, flags=()):
    document = read(path, languages)
    for segment in document.segments:
        segment.translation, segment.flags = model(segment.text), flags
    return document.write()


@pytest.fixture
def saved(tmp_path):
    def saved(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return saved


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("name", [*TEXTS, "notes.txt"])
@pytest.mark.parametrize(
    ("mark", "encoding", "end"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF8, "utf-8", "\r\n"), (b"\xff\xfe", "utf-16-le", "\r\n")],
)
def test_a_copy_is_the_same_file_and_a_translation_is_saved_alike(saved, name, mark, encoding, end):
    text = (SAMPLES / name.replace("txt", "md")).read_text().rstrip()
    clean = translated(saved(name, text)).decode()
    path = saved(name, data := mark + text.replace("\n", end).encode(encoding))
    assert translated(path, str, Languages("en-US", "en-US")) == data
    assert translated(path) == mark + clean.replace("\n", end).encode(encoding)
    assert clean != text and clean.count("\n") == text.count("\n")


@pytest.mark.parametrize("name", TEXTS)
def test_lines_may_end_in_a_carriage_return(saved, name):
    path = saved(name, (SAMPLES / name).read_text().replace("\n", "\r"))
    assert translated(path) == translated(SAMPLES / name).replace(b"\n", b"\r")


def test_markdown_keeps_code_links_and_structure():
    assert [each.text for each in read(SAMPLES / "notes.md").segments][1:4] == [
        "The library is open <g1>every day</g1>, and the reading room stays open until "
        "<g2>the evening</g2>.",
        "Run <x1/> to see the *new* books & maps.",
        "Press <x1/>, or read <g2>the rules</g2>.<x3/>",
    ]
    text = translated(SAMPLES / "notes.md").decode()
    for kept in [
        "---\ntitle: Library notes\n---\n\n# OPENING HOURS {#hours}\n\n> [!NOTE]\n> THE LIBRARY",
        "OPEN **EVERY DAY**,",
        'UNTIL [THE EVENING](hours.md "Hours").\n\n1. RUN `library --list` TO SEE THE \\*NEW\\*',
        "2. PRESS <kbd>Enter</kbd>, OR READ [THE RULES][the rules].[^1]\n",
        "- [ ] VISIT <https://example.org/a_b> WITH {{ user_name }}\n",
        "| DAY | ROOM |\n|---|---|\n| MONDAY \\| TUESDAY | ![A MAP](map.png) |",
        '```sh\necho "Leave this alone"\n```\n\n<p align="center">THANK YOU</p>',
        "[the rules]: https://example.org/rules\n[^1]: THEY ARE AT THE DOOR.\n",
    ]:
        assert kept in text


@pytest.mark.parametrize(
    ("name", "source", "answer", "expected"),
    [
        ("a.md", "January 1 is free.", "1. Januar *ist* <frei>", r"1\. Januar \*ist\* \<frei>"),
        ("a.md", "A **big** dog", "Ein<g1> großer </g1>Hund", "Ein **großer** Hund"),
        ("a.html", "<p>Tea</p>", "<script>&", "<p>&lt;script&gt;&amp;</p>"),
        ("a.html", "<img alt='Tea'>", "l'eau", "<img alt='l&#x27;eau'>"),
        ("a.html", "A <b>b</b> and c", "<g1>B</g1> &amp; C", "<b>B</b> &amp; C"),
        ("a.html", "A &lt;g1&gt; <b>b</b>", "<g2>B</g2> <g1>", "<b>B</b> &lt;g1&gt;"),
        ("a.html", "A <b>b</b> <i>c</i>", "</g2>C<g2> <g1>B", "<b>C</b> <i>B</i>"),
        ("a.html", "<p>Tea</p>", "", "<p>Tea</p>"),
        ("a.html", '<meta charset="latin1">Tea', "Čaj", '<meta charset="latin1">&#268;aj'),
        ("a.html", '<html lang="en">Tea', "Tee", '<html lang="de">Tee'),
    ],
)
def test_whatever_the_model_writes_stays_text(saved, name, source, answer, expected):
    assert translated(saved(name, source), lambda _: answer).decode() == expected


def test_the_fences_of_a_note_keep_their_lines(saved):
    text = ":::tip[A *b*]\n{}\n:::\n\n{}\n"
    found = translated(saved("a.md", text.format("The cat\nsleeps.", "Go.")))
    assert found.decode() == text.format("THE CAT\nSLEEPS.", "GO.")


def test_html_leaves_what_is_not_to_be_translated(saved):
    page = (
        "<title>Home</title><script>if (a<b) say('hello')</script><pre>keep <b>this</b></pre>"
        "<p translate=no>Brand<p>Use <code>ls <i>dir</i></code> or <span class=notranslate>"
        'Acme <span>Pro</span></span> now<br>Bye <img src="a.png" alt="a cat"> all<li>One<li>Two'
    )
    assert [each.text for each in read(saved("a.html", page)).segments] == [
        *("Home", "Use <x1/> or <x2/> now", "a cat", "Bye <x1/> all", "One", "Two")
    ]


def test_a_sentence_is_translated_whole_and_spread_over_its_cues():
    first, *others = read(SAMPLES / "film.srt").segments
    assert first.text.endswith("its doors, the whole village came to see the new books.")
    assert first.seconds == (1, 6)
    assert [each.text for each in others[:2]] == ["Is it open today?", "Yes, until six."]
    german = "Als die alte Bibliothek öffnete, kam das ganze Dorf, um die neuen Bücher zu sehen."
    for answer, cues in {
        german: [
            "Als die alte Bibliothek öffnete,",
            "kam das ganze Dorf,\num die neuen Bücher zu sehen.",
        ],
        "図書館が開くと、村中の人が来た。": ["図書館が開くと、", "村中の人が来た。"],
    }.items():
        text = translated(SAMPLES / "film.srt", lambda _, answer=answer: answer).decode()
        assert re.findall(r"(?s)--> \S+\n(.*?)\n\n", text)[:2] == cues


def test_only_text_that_a_program_wrapped_is_joined(saved):
    sentence = "the village library lends books and maps to all who live within a day of it"
    wrapped = textwrap.fill(paragraph := ". ".join([sentence] * 6), 64)
    assert [each.text for each in read(saved("a.txt", wrapped)).segments] == [paragraph]
    lines = [sentence[: 30 + 9 * (n % 6)] for n in range(30)]
    assert len(read(saved("a.txt", "\n".join(lines))).segments) == 30


def test_a_docx_keeps_its_styles_tables_and_links():
    before = members((path := SAMPLES / "guide.docx").read_bytes())
    assert members(translated(path, str)) == before
    after = members(translated(path))
    changed = {name[5:-4] for name in before if after[name] != before[name]}
    assert changed == {"document", "header1", "footer1", "footnotes", "styles"}

    def runs(xml):
        return [
            (letter.upper(), [each.tag for each in run.find("{*}rPr")])
            for run in ElementTree.fromstring(xml).findall(".//{*}r")
            for letter in "".join(run.itertext())
        ]

    old, new = before["word/document.xml"], after["word/document.xml"]
    assert runs(new) == runs(old) and b">EVERY DAY<" in new and b">TEA &amp; COFFEE" in new
    assert re.sub(rb"<w:r>.*?</w:r>", b"", new) == re.sub(rb"<w:r>.*?</w:r>", b"", old)
    assert b"> PAGE <" in after["word/footer1.xml"]


def word(saved, paragraph):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        body = f'<w:document xmlns:w="w"><w:body><w:p>{paragraph}</w:p></w:body></w:document>'
        archive.writestr("word/document.xml", body)
    return saved("a.docx", buffer.getvalue())


AS_WORD_CUTS_IT = (
    '<w:r w:rsidR="01"><w:t>The li</w:t></w:r><w:bookmarkStart w:id="0" w:name="_GoBack"/>'
    '<w:bookmarkEnd w:id="0"/><w:proofErr w:type="spellStart"/><w:r><w:rPr><w:lang w:val="en-GB"/>'
    "</w:rPr><w:lastRenderedPageBreak/><w:t>brary has </w:t></w:r><w:del><w:r><w:delText>no"
    "</w:delText></w:r></w:del><w:ins><w:r><w:rPr><w:b/></w:rPr><w:t>many </w:t></w:r></w:ins>"
    '<w:r><w:fldChar w:fldCharType="begin"/></w:r><w:r><w:instrText>HYPERLINK a</w:instrText></w:r>'
    '<w:r><w:fldChar w:fldCharType="separate"/></w:r><w:r><w:t>books</w:t></w:r>'
    '<w:r><w:fldChar w:fldCharType="end"/></w:r><w:r><w:t>.</w:t><w:tab/><w:t>Next</w:t></w:r>'
    "<w:r><w:pict><w:txbxContent><w:p><w:r><w:t>Box</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>"
)


def test_the_runs_into_which_word_cuts_a_sentence_are_joined(saved):
    path = word(saved, AS_WORD_CUTS_IT)
    assert [each.text for each in read(path).segments] == [
        *("Box", "The library has <x1/><g2>many</g2> <g3>books</g3>.", "Next")
    ]
    xml = members(translated(path))["word/document.xml"]
    text = "".join(ElementTree.fromstring(xml).itertext())
    assert text == "THE LIBRARY HAS noMANY HYPERLINK aBOOKS.NEXTBOX"


def test_no_order_of_tags_breaks_a_docx(saved):
    path, chance = word(saved, AS_WORD_CUTS_IT), random.Random(1)

    def model(text):
        tokens = re.split("(<.*?>)", text.upper().replace("<G", "<g").replace("/G", "/g"))
        return "".join(chance.choices(tokens, k=len(tokens)))

    for _ in range(50):
        root = ElementTree.fromstring(members(translated(path, model))["word/document.xml"])
        assert [each.get("{w}fldCharType") for each in root.iter("{w}fldChar")] == [
            *("begin", "separate", "end")
        ]


def test_a_catalogue_gets_only_its_empty_messages_and_each_is_fuzzy(saved):
    text = (SAMPLES / "app.po").read_text()
    text = (
        text.replace('morning"\nmsgstr ""', 'morning"\nmsgstr "Moin"')
        + '\n#~ msgid "a"\n#~ msgstr ""\n'
    )
    new = translated(saved("a.po", text), flags=["number: 3 is missing"]).decode()
    door, copy, files, menu, about, morning, _ = polib.pofile(new)
    assert (door.msgstr, door.flags) == ("OPEN THE DOOR", ["fuzzy"])
    assert door.tcomment == "nmtflow: number: 3 is missing"
    assert copy.msgstr == 'COULD NOT COPY "%s" TO THE FOLDER.\n'
    assert copy.flags == ["fuzzy", "c-format"]
    assert files.msgstr_plural == {0: "ONE FILE WAS FOUND.", 1: "%d FILES WERE FOUND."}
    assert menu.msgstr == "CLOSE THE <b>WINDOW</b>" and about.msgstr.endswith(".\n\nOPTIONS:\n")
    assert (morning.msgstr, morning.flags) == ("Moin", [])
    assert new.endswith(text[text.index("#: app.c:7") :])
    assert translated(saved("a.po", new)).decode() == new


@pytest.mark.parametrize(("language", "forms"), [("ru", 3), ("ja", 1)])
def test_a_template_gets_the_plural_forms_of_the_language(language, forms):
    new = polib.pofile(
        translated(SAMPLES / "app.pot", languages=Languages("en", language)).decode()
    )
    assert new.metadata["Language"] == language and "UTF-8" in new.metadata["Content-Type"]
    assert new.metadata["Plural-Forms"].startswith(f"nplurals={forms};")
    assert new[2].msgstr_plural == dict.fromkeys(range(forms), "%d FILES WERE FOUND.")


def test_xliff_gets_only_its_empty_targets(saved):
    text = (SAMPLES / "app.xlf").read_text().replace("<target></target>", "<target>Auf</target>", 1)
    new = translated(saved("a.xlf", text)).decode()
    review = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
    assert f"{review}CLOSE THE &lt;b&gt;WINDOW&lt;/b&gt;</target>" in new
    assert re.sub(rf"(?s)\s*{review}.*?</target>", "", new) == re.sub(
        r"\s*<target></target>", "", text
    )


REVIEW = ' state="needs-review-translation" state-qualifier="mt-suggestion"'
NOTE = '<note from="nmtflow">a &lt; b</note>'
CODES = '<bpt id="1">&lt;b></bpt>{}<ept id="1">&lt;/b></ept> <g id="2">{}</g><x id="3"/>'
MARKS = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            f"<source>{CODES.format('a', 'b')}</source>",
            f"<source>{CODES.format('a', 'b')}</source>"
            f"<target{REVIEW}>{CODES.format('A', 'B')}</target>{NOTE}",
        ),
        (
            "<source><![CDATA[a & b]]></source><target state='new' />",
            f"<source><![CDATA[a & b]]></source><target{REVIEW}>A &amp; B</target>{NOTE}",
        ),
        (
            f"<seg-source>{MARKS.format('a', 'b')}</seg-source>"
            f"<target>{MARKS.format('c', '')}</target>",
            f"<seg-source>{MARKS.format('a', 'b')}</seg-source>"
            f"<target{REVIEW}>{MARKS.format('c', 'B')}</target>{NOTE}",
        ),
    ],
)
def test_xliff_keeps_codes_and_segments(saved, old, new):
    frame = (
        '<xliff version="1.2"><file source-language="en"{}><group translate="no"><trans-unit>'
        "<source>Acme</source></trans-unit></group><trans-unit>{}</trans-unit></file></xliff>"
    )
    found = translated(saved("a.xml", frame.format("", old)), flags=["a < b"])
    assert found.decode() == frame.format(' target-language="de"', new)


def test_a_new_target_that_repeats_its_source_counts_as_empty(saved):
    unit = '<trans-unit><source>dog</source><target state="{}">{}</target></trans-unit>'
    units = (unit.format(*e) for e in [("new", "dog"), ("final", "dog"), ("new", "Hund")])
    found = translated(saved("a.xlf", f"<xliff><file>{''.join(units)}</file></xliff>"))
    assert re.findall(r"(\w+)</target>", found.decode()) == ["DOG", "dog", "Hund"]


def test_xliff_2(saved):
    text = 'a <pc id="1">{}</pc> <ph id="2"/>'
    source = f"<source>{text.format('b')}</source>"
    frame = '<xliff version="2.0" srcLang="en" trgLang="de"><file><unit>{}</unit></file></xliff>'
    path = saved("a.xlf", frame.format(f"<segment>{source}</segment>"))
    assert translated(path, flags=["loop"]).decode() == frame.format(
        '<notes><note category="nmtflow">loop</note></notes>'
        f'<segment state="initial" subState="nmtflow:needs-review">{source}'
        f"<target>A{text.format('B')[1:]}</target></segment>"
    )


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.pdf", b"%PDF-1.7", "cannot take as a document"),
        ("a.en", b"{\\rtf1", "cannot take as a document"),
        ("strings.xml", b"<resources/>", "cannot take as a document"),
        ("a.json", b"{}", "cannot take as a document"),
        ("a.docx", b"PK\x03\x04", "damaged"),
        ("a.srt", b"Hello", "no line with times"),
        ("a.srt", b"1\n00:00:01,000 --> 00:00:02,000\ncaf\xe9", "line 3 is not UTF-8"),
        ("a.xlf", b"<xliff><file>", "not well-formed"),
        ("a.xlf", b'<!DOCTYPE x [<!ENTITY a "b">]><xliff/>', "entity"),
        ("a.xlf", b'<xliff><file source-language="fr"/></xliff>', "`fr`, and the model's is `en`"),
        ("a.po", b'msgid ""\nmsgstr "Language: fr\\n"\n', "`fr`, and the model's is `de`"),
        ("a.po", b'msgid "a"\nmsgstr ""\n\nmsgid "b\nmsgstr ""\n', "line 4 is broken"),
        ("a.html", b"<b>a " * 2000 + b"</b>" * 2000, "nested too deeply"),
    ],
)
def test_what_cannot_be_written_is_refused(saved, name, content, words):
    with pytest.raises(UserError, match=words):
        read(saved(name, content))
