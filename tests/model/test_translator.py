import json
import re
import shutil
import subprocess
import sys

import ctranslate2
import pytest
from projects import BIN

from nmtflow import Translator, UserError
from nmtflow.config.search import Search
from nmtflow.model import layout
from nmtflow.model.decoder import of_equal_length
from nmtflow.runtime.files import read_lines
from nmtflow.tokenizers.moses_bpe import MAX_SUBWORDS


@pytest.fixture
def moved(finished_demo, tmp_path):
    folder = shutil.copytree(finished_demo.model, tmp_path / "my $(model)")
    (folder / "model.pt").unlink()
    return folder


@pytest.fixture
def sources(finished_demo):
    return list(read_lines(finished_demo.results / "data/split/test.et"))


@pytest.fixture
def hypotheses(finished_demo):
    return list(read_lines(finished_demo.model / "test.hyp"))


def start(folder, *flags, **streams):
    """With no home folder, and the C locale."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
    return subprocess.Popen(
        [BIN / "nmtflow", "translate", folder, *flags], cwd="/", env={"LC_ALL": "C"}, **pipes
    )


@pytest.mark.parametrize(("threads", "encoding"), [("1", "utf-8"), ("2", "utf-16")])
def test_a_model_folder_reproduces_its_translations_alone(moved, sources, threads, encoding):
    text = "".join(f"{line}\n" for line in sources).encode(encoding)
    answer = start(moved, "--threads", threads).communicate(text)
    assert answer == ((moved / "test.hyp").read_bytes(), b"")


def test_a_program_that_waits_for_each_answer_gets_the_same_ones(moved, sources, hypotheses):
    with start(moved) as process:
        for line, expected in zip(sources, hypotheses, strict=True):
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            assert process.stdout.readline().decode() == f"{expected}\n"


def test_no_batch_is_padded():
    sources = [(str(number),) * (number % 7 + 1) for number in range(100)]
    batches = list(of_equal_length(sources, 30))
    assert sorted(source for batch in batches for source in batch) == sorted(sources)
    assert all(len(set(map(len, batch))) == 1 for batch in batches)
    assert all(sum(map(len, batch)) <= 30 for batch in batches)
    assert len(batches) < 25


def test_awkward_lines_give_one_clean_line_each(moved, sources, hypotheses):
    number = next(n for n, line in enumerate(sources) if "õ" in line)
    line, expected = sources[number], hypotheses[number]
    spaces = ["\t", "\r", "\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\x1c", "\xa0", "\u2009"]
    alike = [f"\ufeff{line}\r", f"\0{line}", line.replace("õ", "o\u0303")]
    alike += [line.replace(" ", space) for space in spaces]
    odd = ["menu\uffe8home", "<s> <unk> </s> <blank>", "Tom's [A&B] <i> x|y", "Kass 猫 🐈."]
    odd += ["hommi@@", "x" * 20_000]
    text = "\n".join([*alike, "", "   ", *odd])
    # Else `<s>` is copied, as any tag is.
    output, errors = start(moved, "--no-copy-through").communicate(text.encode())
    *lines, end = output.decode().split("\n")
    assert (end, errors) == ("", b"")
    assert lines[: -len(odd)] == [expected] * len(alike) + ["", ""]
    assert not re.search(r"@@|<unk>|<s>|<blank>|&\w+;|&#|averyunlikely", "\n".join(lines))


def test_a_long_line_is_translated_to_its_end(moved, sources, hypotheses):
    whole = [n for n, line in enumerate(sources) if re.fullmatch(r"[\w ,]+[.?]", line)]
    line = " ".join(sources[n] for n in whole)
    assert len(line.split()) > 2 * MAX_SUBWORDS
    words = re.compile(r"\w+").findall
    expected = " ".join(hypotheses[n] for n in whole)
    assert words(Translator(moved).translate(line).lower()) == words(expected.lower())


def test_the_class_takes_a_string_or_lines(moved, sources, hypotheses):
    translator = Translator(str(moved))
    assert list(translator.translate(f"{line}\n" for line in sources)) == hypotheses
    text = f"{sources[0]}\n\n{sources[1]}\n"
    assert translator.translate(text) == f"{hypotheses[0]}\n\n{hypotheses[1]}\n"


def test_jsonl_has_the_usual_translation_with_its_confidence_and_flags(moved, sources, hypotheses):
    output, _ = start(moved, "--format", "jsonl").communicate("\n".join(sources).encode())
    records = list(map(json.loads, output.splitlines()))
    results = list(Translator(moved).results(sources))
    assert records == [{"translation": t, "confidence": c, "flags": f} for t, c, f, _ in results]
    assert [each.translation for each in results] == hypotheses
    assert all(0 <= each.confidence <= 1 for each in results)


def test_the_folder_carries_its_beam(moved, sources):
    assert json.loads((moved / "search.json").read_text())["beam"] == 4
    # A model that is sure of every word finds the same translation with any beam.
    puzzling = [" ".join(reversed(line.split())) for line in sources]
    greedy, wide = (list(Translator(moved, beam=beam).translate(puzzling)) for beam in (1, 4))
    assert greedy != wide
    assert list(Translator(moved).translate(puzzling)) == wide
    layout.write_search(moved, Search(beam=1))
    assert list(Translator(moved).translate(puzzling)) == greedy
    (moved / "search.json").unlink()
    assert list(Translator(moved).translate(puzzling)) == wide


def test_a_model_that_was_never_scored_gets_the_default_search(moved):
    (moved / "search.json").unlink()
    assert Translator(moved).translate("https://example.org/a") == "https://example.org/a"
    assert json.loads((moved / "model.json").read_text())["format"] == 2


def test_the_package_imports_nothing_heavy_and_translating_no_workflow(moved):
    program = (
        "import sys, nmtflow\n"
        "assert not {'numpy', 'ctranslate2', 'sacremoses'} & set(sys.modules)\n"
        "assert nmtflow.Translator(sys.argv[1]).translate('Tere.')\n"
        "assert not {'torch', 'snakemake', 'pydantic', 'pyarrow'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", program, moved], check=True)


def test_a_gpu_that_is_not_there_is_refused(moved):
    device = f"cuda:{ctranslate2.get_cuda_device_count()}"
    process = start(moved, "--device", device)
    output, errors = process.communicate(b"Tere.\n")
    assert (process.returncode, output) == (1, b"")
    assert errors.decode().startswith(f"error: cannot translate on {device}: ")


def test_a_full_disk_is_an_error(moved):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        process = start(moved, stdout=full)
    errors = process.communicate(b"Tere.\n")[1].decode()
    assert process.returncode == 1
    assert errors.startswith("error: ") and "No space left" in errors and "Traceback" not in errors


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "gpu"}, "Choose cpu, cuda"),
        ({"beam": 0}, "whole number from 1"),
        ({"baem": 2}, "no option `baem`"),
        ({"threads": -1}, "whole number from 1"),
        ({"beam": 10**6}, "too wide"),
    ],
)
def test_bad_options_are_refused(moved, options, words):
    with pytest.raises(UserError, match=words):
        Translator(moved, **options)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.json", None, "not a model folder"),
        ("model.json", b"{", "damaged"),
        ("model.json", b'{"format": 99}', "later nmtflow"),
        ("search.json", b'{"beam": "4"}', "damaged"),
        ("codes", None, "lacks codes"),
        ("truecase-model", b"caf\xe9 (1/1)\n", "damaged"),
        ("ctranslate2/model.bin", b"cut short", "damaged"),
        ("ctranslate2/config.json", b"{", "damaged"),
        ("ctranslate2/shared_vocabulary.json", b'["a', "damaged"),
    ],
)
def test_a_broken_folder_is_refused(moved, name, content, words):
    (moved / name).unlink()
    if content:
        (moved / name).write_bytes(content)
    with pytest.raises(UserError, match=words):
        Translator(moved)


@pytest.mark.parametrize("name", ["codes", "truecase-model"])
def test_a_file_that_is_cut_short_at_the_end_of_a_line_is_named(moved, name):
    lines = (moved / name).read_bytes().splitlines(keepends=True)
    (moved / name).write_bytes(b"".join(lines[:-20]))
    with pytest.raises(UserError, match=f"/{name} is damaged"):
        Translator(moved)


def test_a_language_without_capitals_has_an_empty_truecaser(moved, sources):
    manifest = json.loads((moved / "model.json").read_text())
    del manifest["sha256"]
    (moved / "model.json").write_text(json.dumps(manifest))
    (moved / "truecase-model").write_bytes(b"")
    assert Translator(moved).translate(sources[0])
