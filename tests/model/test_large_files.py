"""`--input` and `--output` on this machine."""

import gc
import gzip
import os
import shutil

import pytest

from nmtflow import Translator
from nmtflow.cli import _parser, translate_file
from nmtflow.model import shards
from nmtflow.model.architecture import architecture_of, of_checkpoint
from nmtflow.model.translator import LineTranslator, Options
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import lock, read_lines, write_text


class Killed(BaseException):
    pass


@pytest.fixture
def case(finished_demo, tmp_path, monkeypatch):
    """42 lines in 4 shards, and a model of its own."""
    monkeypatch.setattr(shards, "_FIRST_LINES", 4)
    monkeypatch.setattr(translate_file, "_LINES_WORTH_A_SHARD", 10)

    class Case:
        model = shutil.copytree(finished_demo.model, tmp_path / "model")
        source, output = tmp_path / "in", tmp_path / "out"
        lines = ["", *list(read_lines(finished_demo.results / "data/split/test.et"))[:41]]
        work = translate_file.work_folder(output)

        def run(self, output=output, force=False, **options):
            with self.source.open("rb") as file:
                order = shards.Order(
                    self.model, Options(threads=1, **options), file.fileno(), force=force
                )
                translate_file.translate_here(translate_file.work_folder(output), order)

        def kill_in_the_second_shard(self, **options):
            """Stop it after a block is written, and before that is noted."""
            syncs = iter(range(3))

            def fsync(_):
                if next(syncs, None) is None:
                    raise Killed

            with monkeypatch.context() as patch, pytest.raises(Killed):
                patch.setattr(os, "fsync", fsync)
                self.run(**options)

    Case.source.write_bytes("\r\n".join(Case.lines).encode("utf-16"))
    return Case()


@pytest.mark.parametrize("n_best", [None, 2])
def test_a_killed_file_goes_on_and_equals_the_stream(case, n_best, monkeypatch):
    expected = LineTranslator.load(case.model, Options()).output(case.lines, n_best, 0)
    expected, real, seen = "".join(expected), LineTranslator.output, []
    case.output.write_text("earlier")
    case.kill_in_the_second_shard(n_best=n_best, force=True)
    done = case.work.lines_done(plan := case.work.read_plan())
    assert len(plan.shards) == 4 and plan.shards[0].lines < done < 42
    assert case.output.read_text() == "earlier"

    def output(self, lines, *more):
        seen.extend(lines)
        return real(self, lines, *more)

    monkeypatch.setattr(LineTranslator, "output", output)
    case.run(n_best=n_best)
    assert case.output.read_text() == expected
    assert len(seen) == 42 - done
    assert sorted(os.listdir(case.output.parent)) == ["in", "model", "out"]  # noqa: PTH208


def test_only_our_own_unedited_output_is_replaced_unasked(case):
    case.output.write_text("A reference.\n")
    with pytest.raises(UserError, match="--force"):
        case.run()
    assert case.output.read_text() == "A reference.\n" and not case.work.root.exists()
    case.run(force=True)
    case.run()
    translation = case.output.read_text().splitlines()
    assert len(translation) == 42
    case.output.write_text(edited := "\n".join(["Post-edited.", *translation[1:]]))
    with pytest.raises(UserError, match="--force"):
        case.run()
    assert case.output.read_text() == edited


def test_a_file_that_appears_while_jobs_work_is_not_replaced(case):
    case.kill_in_the_second_shard()
    case.output.write_text("A reference.\n")
    plan = case.work.read_plan()
    translator = shards.translator_for(case.work, plan, 1, "cpu")
    shards.resume(case.work, plan, case.work.unfinished(plan), translator)
    with pytest.raises(UserError, match="--force"):
        shards.write_output(case.work, plan)
    assert case.output.read_text() == "A reference.\n"
    case.run(force=True)
    assert len(case.output.read_text().splitlines()) == 42


def test_a_change_is_refused_and_loses_nothing(case):
    case.kill_in_the_second_shard()
    done = case.work.lines_done(plan := case.work.read_plan())
    with pytest.raises(UserError, match=r"another `beam` \(4, not 2\) and another --n-best"):
        case.run(beam=2, n_best=2)
    case.source.write_text("\n".join(case.lines[::-1]))
    (case.model / "model.json").unlink()
    (case.model / "model.json").write_text('{"format": 1, "source": "et", "target": "en"}')
    with pytest.raises(UserError, match="another input and another model"):
        case.run()
    assert case.work.lines_done(plan) == done


def test_mistakes_leave_nothing_behind(case):
    (link := case.output.with_name("link")).symlink_to(case.source)
    for output, words in {
        link: "is the input too",
        case.model / "codes": "a file of the model",
        case.model: "needs the name of a file",
        case.output / "below": "there is no folder",
    }.items():
        with pytest.raises(UserError, match=words):
            case.run(output)
    with lock(case.work.plan_file), pytest.raises(UserError, match="another command"):
        case.run()
    with pytest.raises(UserError, match="too wide"):
        case.run(beam=10**4)
    case.source.write_text("Tere.\n" + "Kass magab. " * 10_000)
    with pytest.raises(UserError, match=r"line 2 .* --n-best takes up to 100,000"):
        case.run(n_best=2)
    case.source.write_bytes(b"Tere.\ncaf\xe9\n")
    with pytest.raises(UserError, match="line 2 of the input"):
        case.run()
    assert not case.output.exists() and not case.work.root.exists()


def test_latest_keeps_to_the_weights_with_which_it_began(case):
    def plan():
        with case.source.open("rb") as file:
            order = shards.Order(case.model, Options(), file.fileno(), latest_of="m")
            return shards.afresh(case.work, order, lambda *_: 1)

    first = plan()
    assert translate_file.kept_model(case.work, "m") is None
    (case.model / "model.json").unlink()
    (case.model / "model.json").write_text('{"format": 1, "source": "et", "target": "en"}')
    shards.resume(case.work, first, [1], shards.translator_for(case.work, first, 1, "cpu"))
    assert translate_file.kept_model(case.work, "m") == case.work.model
    shards.write_output(case.work, first)  # As the join does.
    assert plan() == first
    case.output.unlink()
    assert plan().task.differences(first.task) == ["model"]


def test_an_empty_file_gives_an_empty_file(case):
    case.source.write_text("")
    case.run()
    assert case.output.read_bytes() == b""


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_shards_have_each_line_once(tmp_path, count):
    lines = [b"a\n", b"b" * 100 + b"\n", b"\n", b"c\rd\n", b"e\n"]
    (tmp_path / "text").write_bytes(b"".join(lines))
    cut = shards.cut(tmp_path / "text", count)
    assert len(cut) <= count
    assert [n for each in cut for n in range(each.before, each.before + each.lines)] == [*range(5)]
    assert [each.offset for each in cut] == [len(b"".join(lines[: each.before])) for each in cut]


def test_the_shape_in_the_converted_model_is_that_of_the_weights(finished_demo):
    ours, real = (
        architecture_of(finished_demo.model),
        of_checkpoint(finished_demo.model / "model.pt"),
    )
    for name in ("width", "feed_forward", "encoder_layers", "decoder_layers", "vocabulary"):
        assert getattr(ours, name) == getattr(real, name)


def translate(model, *words):
    given = _parser().parse_args(["translate", str(model), "--threads=1", *map(str, words)])
    try:
        given.run(given)
    finally:
        gc.enable()


def test_packed_files_and_their_line_ends(case):
    (packed := case.source.with_suffix(".gz")).write_bytes(gzip.compress(case.source.read_bytes()))
    translate(case.model, "--input", packed, "--output", output := case.output.with_suffix(".gz"))
    expected = Translator(case.model).translate(case.lines)
    assert gzip.decompress(output.read_bytes()).decode() == "".join(f"{x}\r\n" for x in expected)


def test_a_killed_folder_goes_on_and_gives_a_folder(case, monkeypatch, capfd):
    def files(lines):
        return {
            "a/page.html": "".join(f"<p>{line}</p>\n" for line in lines[1:30]),
            "notes.md": "".join(f"- {line}\n" for line in lines[30:]),
            "logo.png": "no text",
        }

    for name, text in files(case.lines).items():
        write_text(case.source.with_name("docs") / name, text)
    words = "--input", case.source.with_name("docs"), "--output", case.output
    case.run = lambda: translate(case.model, *words)
    case.kill_in_the_second_shard()
    assert "copied, and not translated: logo.png" in capfd.readouterr().err
    case.run()
    assert "Going on" in capfd.readouterr().err and not case.work.root.exists()
    expected = files(list(Translator(case.model).translate(case.lines)))
    assert {name: (case.output / name).read_text() for name in expected} == expected

    translate(case.model, "--input", words[1] / "notes.md")
    assert capfd.readouterr().out == expected["notes.md"]
    (case.output / "notes.md").write_text("Post-edited.")
    for wrong, said in {
        words: "--force",
        (*words, "--n-best=2"): "keeps its format",
        (*words[:3], words[1] / "en"): "within the other",
        (words[0], words[1] / "notes.md", "--output=a.docx"): "End the name of a.docx in .md",
    }.items():
        with pytest.raises(UserError, match=said):
            translate(case.model, *wrong)
