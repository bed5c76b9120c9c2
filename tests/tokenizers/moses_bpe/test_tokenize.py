from itertools import product

import pytest
import text_reference as reference
from text_steps import Steps

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language
from nmtflow.tokenizers.moses_bpe import tokenize
from nmtflow.tokenizers.moses_bpe.moses import LANGUAGES_WITH_RULES, WordTokenizer


def tokenized(folder, lines, language="en", **options):
    steps = Steps(folder, [language] * 2, **options).tokenize((lines, []), ([], []), ([], []))
    return steps.text("tokenized")[0]


@pytest.mark.parametrize("language", [*sorted(LANGUAGES_WITH_RULES), "tr"])
def test_equals_sacremoses(tmp_path, language):
    lines = reference.random_lines(language, 400, language)
    assert tokenized(tmp_path, lines, language) == reference.tokenized(lines, language)


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_every_short_line_equals_sacremoses(tmp_path, language):
    texts = (
        "".join(line)
        for size in range(5)
        for line in product([*"sA5.,' ", "so", "12"], repeat=size)
    )
    lines = [text for text in texts if text == " ".join(text.split())]
    assert tokenized(tmp_path, lines, language) == reference.tokenized(lines, language)


@pytest.mark.parametrize("language", sorted(LANGUAGES_WITH_RULES - {"zh", "ja"}))
def test_every_abbreviation_equals_sacremoses(tmp_path, language):
    words = [prefix.split()[0] for prefix in reference.moses(language).NONBREAKING_PREFIXES]
    lines = [f"{word}. A ({word}. 12 {word}x. A" for word in words]
    assert tokenized(tmp_path, lines, language) == [
        " ".join(tokens) for tokens in map(WordTokenizer(language).tokenize, lines)
    ]


@pytest.mark.parametrize("language", ["en", "fr"])
def test_every_character_equals_sacremoses(tmp_path, language):
    rules = reference.moses(language)
    characters = sorted(set(rules.IsAlnum + rules.IsAlpha + rules.IsLower + rules.IsN) - {"\n"})
    lines = [f"ab. {c}{c}'{c}{c},5 ab.({c}{c}" for c in characters]
    assert tokenized(tmp_path, lines, language) == [
        " ".join(tokens) for tokens in map(WordTokenizer(language).tokenize, lines)
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ["Qz0z) Qz1z, x. qz0z. x 5. 0z0z! %s 100%", "qzq,szq'00000"],
        ["Qz0z qzqDOTMULTI, DOTDOTMULTI"],
    ],
)
def test_text_may_hold_any_placeholder(tmp_path, lines):
    assert tokenized(tmp_path, lines) == reference.tokenized(lines, "en")


@pytest.mark.parametrize(("shards", "threads"), [(1, 3), (4, 1), (50, 1)])
def test_blocks_shards_and_threads_change_nothing(tmp_path, monkeypatch, shards, threads):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 50)
    lines = [*reference.random_lines(2, 30), "long " * 100 + "line", "", ""]
    ours = tokenized(tmp_path, lines, shards=shards, threads=threads)
    assert ours == reference.tokenized(lines, "en")


def test_the_last_line_needs_no_newline(tmp_path):
    steps = Steps(tmp_path).tokenize((["a"], ["b"]))
    steps.both("split/train")[0].write_bytes(b"one.\ntwo.")
    assert steps.tokenize_files().text("tokenized")[0] == ["one .", "two ."]


@pytest.mark.parametrize("threads", [1, 2])
def test_other_encodings_are_refused_and_leave_nothing(tmp_path, threads):
    steps = Steps(tmp_path, threads=threads).tokenize((["a"], ["b"]))
    steps.both("shard1")[0].unlink()
    steps.both("split/dev")[0].write_bytes(b"a. \xff caf\xe9\n")
    with pytest.raises(UserError, match=r"dev\.src is not UTF-8"):
        steps.tokenize_files()
    assert {path.name for path in tmp_path.iterdir()} == {"split", "shard1.tgt"}


@pytest.mark.parametrize("code", ["et", "est", "ET", "et-EE", "estonian"])
def test_every_name_of_a_language_gets_its_rules(tmp_path, capsys, code):
    assert WordTokenizer(code).language == "et"
    lines = reference.random_lines(1, 50, "et")
    assert tokenized(tmp_path, lines, code) == reference.tokenized(lines, "et")
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("language", sorted(LANGUAGES_WITH_RULES))
def test_no_language_with_rules_is_renamed(language):
    assert base_language(language) == language


def test_a_language_without_rules_is_warned_of_once(tmp_path, capsys):
    Steps(tmp_path, ["tr", "en"], shards=2).tokenize((["a"], ["b"]))
    error = capsys.readouterr().err
    assert error.count("warning") == 1
    assert "no rules for `tr`" in error
