import pytest
from data.support import (
    PAIRS,
    corpus_stats,
    prepare,
    read,
    refusal,
    sentences,
    tmx_of,
    unit,
    write,
    write_pairs,
    zipped,
)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("first\nsecond", "first second"),
        ('a <bpt i="1">&lt;b&gt;</bpt>b<ept i="1">&lt;/b&gt;</ept> c', "a <g1>b</g1> c"),
        ('a<ph>{1}<sub>note</sub></ph> <it pos="begin">x</it>b<ph/>', "a{1} b<x1/>"),
        ('copy "<ph x="2">%1</ph>" to <ph x="7">&lt;img/&gt;</ph>', 'copy "%1" to <x7/>'),
        ("&lt;b0&gt;a&lt;/b0&gt; {b&gt;c&lt;b}", "<b0>a</b0> {b>c<b}"),
        ('a<ph type="x-tab"/>b<ph>&amp;nbsp;</ph>c<ph>\\tab </ph>d<ph>{\\line}</ph>e', "a b c d e"),
        (
            "a<ph>&lt;w:tab/&gt;</ph>b<ut>\\par</ut>c<ph>\\trowd</ph>d<ph>&lt;pre&gt;</ph>e",
            "a b c<x1/>d<x2/>e",
        ),
        ("a <hi>b <hi>c</hi><ph>x</ph></hi> d", "a b c<x1/> d"),
        ("<![CDATA[a <b> & c]]><!-- note --> &amp;amp; &#245;", "a <b> & c &amp; õ"),
        ("a\x0bb&#x1F;c&#7;d\0", "a b cd"),
    ],
)
def test_tmx_text(markup, text):
    assert read(write("c.tmx", tmx_of(unit(et=markup, en="x")))) == [(text, "x")]


def test_tmx_languages():
    units = [
        unit(**{"en-US": "one", "de": "eins", "ET-EE": "üks"}),
        unit(en="alone"),
        unit(**{"en-GB": "loose", "en": "two", "est": "kaks"}).replace("xml:lang", "lang"),
    ]
    write("c.tmx", tmx_of("".join(units)))
    assert read("c.tmx") == [("üks", "one"), ("kaks", "two")]
    assert corpus_stats()["examples"] == {
        "missing_language": [{"line": 4, "source": "", "target": "alone"}]
    }
    sets, stats = prepare(write_pairs("other", sentences(9)), test="c.tmx")
    assert len(sets["test"]) == 2
    assert stats["warnings"] == [
        "c: left out 1 of its units, which lack a language or a finished translation."
    ]
    assert "Its languages: ET-EE, de, en, en-GB, en-US, est" in refusal("c.tmx", source="fi")


def test_two_varieties_of_one_language():
    write("c.tmx", tmx_of(unit(**{"pt-PT": "comboio", "pt": "?", "pt-br": "trem"})))
    assert read("c.tmx", source="pt_BR", target="pt-PT") == [("trem", "comboio")]


def test_a_declared_encoding():
    text = tmx_of(unit(et="žest", en="x")).replace('"1.0"?', '"1.0" encoding="windows-1257"?')
    assert read(write("c.tmx", text.encode("cp1257"))) == [("žest", "x")]
    assert read(write("c.tmx", text.encode("utf-8-sig"))) == [("žest", "x")]
    assert read([{"path": write("c.tmx", text), "encoding": "utf-8"}]) == [("žest", "x")]
    assert read(write("c.tmx", text.replace("windows-1257", "UTF-16"))) == [("žest", "x")]


def test_tmx_that_is_cut_short():
    message = refusal(write("c.tmx", tmx_of(unit(et="a", en="b") * 2)[:-30]))
    assert "c.tmx is not well-formed XML at line 4" in message


def with_doctype(doctype, text):
    return write("c.tmx", tmx_of(unit(et=text, en="x")).replace("<tmx", f"{doctype}<tmx"))


def test_nothing_external_is_loaded(tmp_path):
    write("private.txt", "private")
    write("tmx14.dtd", '<!ENTITY mine "private">')
    entity = f'<!DOCTYPE tmx [<!ENTITY mine SYSTEM "{(tmp_path / "private.txt").as_uri()}">]>'
    dtd = '<!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    for doctype in (entity, dtd):
        assert "the entity `mine`" in refusal(with_doctype(doctype, "&mine;"))
    assert read(with_doctype(dtd, "&otilde;un")) == [("õun", "x")]


def test_entities_do_not_multiply():
    assert read(with_doctype('<!DOCTYPE tmx [<!ENTITY a "ha">]>', "&a;")) == [("ha", "x")]
    nested = '<!DOCTYPE tmx [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]>'
    assert "the entity `b`" in refusal(with_doctype(nested, "&b;"))


def test_xml_limits():
    assert "100 levels" in refusal(with_doctype("", "<hi>" * 100_000))
    assert "32 MB" in refusal(with_doctype("", "a" * (35 << 20)))


def test_other_xml():
    assert "starts with <error>" in refusal(write("c.tmx", '<?xml version="1.0"?><Error/>'))


def test_wmt_xml():
    write(
        "c.xml",
        """<dataset><collection>
        <doc><src lang="en"><seg id="1">one</seg><seg id="2">two</seg><seg id="3">x</seg></src>
          <hyp lang="et"><p><seg id="1">machine</seg></p></hyp>
          <ref lang="et" translator="A"><p><seg id="1"/></p></ref>
          <ref lang="et" translator="B"><p><seg id="2">kaks</seg><seg id="1">üks</seg></p></ref>
          <ref lang="et" translator="C"><p><seg id="1">teine</seg></p></ref></doc>
        </collection></dataset>""",
    )
    assert read("c.xml", source="en", target="et") == [("one", "üks"), ("two", "kaks")]
    assert corpus_stats()["dropped"] == {"missing_language": 1}


def sgml(name, *documents):
    body = "".join(f"<DOC {attributes}>\n{text}\n</DOC>\n" for attributes, text in documents)
    return write(name, f'<refset setid="x">\n{body}</refset>\n')


def test_sgml_is_aligned_by_its_ids():
    source = sgml(
        "a",
        ("docid=1", "<seg id=1> A & B < C &amp;\nD &copy=1</seg>"),
        ("docid=2", "<seg id=1>kaks</seg>"),
    )
    target = sgml(
        "b",
        ('sysid="A" docid="2"', '<seg id="1">two</seg>'),
        ('sysid="A" docid="1"', '<SEG id="1">one</SEG>'),
        ('sysid="B" docid="1"', '<seg id="1">another</seg>'),
    )
    expected = [("A & B < C & D &copy=1", "one"), ("kaks", "two")]
    assert read([{"source": source, "target": target}]) == expected


@pytest.mark.parametrize(
    ("segments", "fault"),
    [
        ("<seg id=1>x</seg>", "a has 2 segments but b has 1"),
        ("<seg id=1>x</seg><seg id=3>y</seg>", "b lacks segment 2"),
        ("<seg id=1>x<seg id=2>y</seg>", "b has a <seg> at line 3 that is never closed"),
    ],
)
def test_sgml_that_does_not_match(segments, fault):
    sgml("a", ("docid=1", "<seg id=1>x</seg><seg id=2>y</seg>"))
    assert fault in refusal([{"source": "a", "target": sgml("b", ("docid=1", segments))}])
    assert "one side" in refusal("a")


def test_text_that_starts_like_markup_is_text():
    corpus = [("<doc> on silt", "<html> is a tag"), *PAIRS]
    assert read(write_pairs("c", corpus)) == corpus


def test_a_zip_may_hold_memories_of_other_languages():
    memories = {"a.tmx": tmx_of(unit(et="üks", en="one")), "b.tmx": tmx_of(unit(de="x", en="y"))}
    assert read(write("c.zip", zipped(memories))) == [("üks", "one")]
    write_pairs("other", sentences(9), ("fi", "en"))
    assert "c.zip has no text in both" in refusal("other", prepare, source="fi", test="c.zip")


def test_of_two_countries_the_one_that_the_config_names_is_read():
    units = [
        unit(**{"et": "veoauto", "en-GB": "lorry"}),
        unit(**{"et": "värv", "en-GB": "colour", "en-US": "color"}),
        unit(**{"et": "hall", "en-GB": "grey", "en": "gray"}),
    ]
    write("c.tmx", tmx_of("".join(units)))
    assert read("c.tmx", target="en-US") == [("värv", "color"), ("hall", "gray")]
    assert corpus_stats()["dropped"] == {"missing_language": 1}
    assert [text for _, text in read("c.tmx", target="en-GB")] == ["lorry", "colour", "grey"]
    british = tmx_of(units[0] + units[2]).replace("<header/>", '<header adminlang="en-US"/>')
    assert read(write("c.tmx", british), target="en-US") == [("veoauto", "lorry"), ("hall", "gray")]
