"""What a run on this machine prints."""

import itertools
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from projects import BIN

from nmtflow.workflow.local_output import Activity, Lines

SPLIT = "results/data/stats.json"


def test_the_demo_prints_a_line_for_each_step_and_ends_with_its_results(finished_demo, shared):
    said = (shared / "demo.output").read_text()
    steps = re.findall(r"^\[ ?(\d+)/(\d+)\] [\d:]+ (\S+)$", said, re.M)
    assert [int(number) for number, _, _ in steps] == list(range(1, int(steps[0][1]) + 1))
    assert {name for _, _, name in steps} == finished_demo.jobs("status").keys()
    assert "\x1b" not in said and "\r" not in said
    for output in (said, finished_demo.run("--cores", "1")):
        # On a busy machine, a long step also says now and then how far it is.
        lines = [line for line in output.splitlines() if not re.match(r"\S+: (step|running)", line)]
        assert len(lines) <= 30 and lines[-1] == "The report is results/report.html"
        assert f"{finished_demo.scores()['test']['bleu']:.1f}" in lines[-3]


def test_snakemakes_own_output_is_in_its_log_and_one_flag_away(project):
    assert "localrule" not in project.run(SPLIT, "--cores", "1")
    [log] = (project.folder / ".snakemake/log").iterdir()
    assert "localrule split:" in log.read_text()
    assert "localrule split:" in project.run(SPLIT, "--cores", "1", "--forceall", "-p")


def test_warnings_and_errors_stay_whole_and_stay_text(project):
    name = "[bold]a[-x] :smile:"
    names = [f"{name}.test", "train"]
    for stem, code in itertools.product(names, ("et", "en")):
        (project.folder / f"{stem}.{code}").write_text(f"{code}\n")
    project.configure(corpora=names)
    said = in_a_terminal(project, SPLIT)
    assert f"warning: the training corpora include {name}.test. To score on such a set" in said
    assert said.count("error: ") == 1 and "split failed. Its log is results/logs/split.log" in said
    assert "NMTFLOW_JOB" not in said and "Complete log" in said
    assert "[1/2]" in said and "[2/2]" not in said and "The report is" not in said


@pytest.mark.parametrize(
    ("number", "words"),
    [(signal.SIGINT, "was interrupted"), (signal.SIGKILL, "was killed. Its log is")],
)
def test_a_job_that_is_stopped_is_explained(project, number, words):
    project.configure(clean={"command": f"kill -{int(number)} $PPID; sleep 1"})
    said = project.fails(SPLIT, "--cores", "1")
    assert re.search(rf"^run_filter\S* {words}", said, re.M)


def in_a_terminal(project, *arguments):
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command, parts = [BIN / "snakemake", *arguments, "--cores", "2"], []
    with subprocess.Popen(command, cwd=project.folder, env=variables, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):  # The end of a terminal's output.
            while part := os.read(ours, 1 << 16):
                parts.append(part)
    os.close(ours)
    return b"".join(parts).decode()


@pytest.mark.usefixtures("trainer")
def test_a_terminal_gets_a_bar_with_the_step_the_dev_score_and_the_time_left(project):
    project.shorten()
    project.configure(train={"steps": 120, "options": {"valid_steps": 10}})
    said = in_a_terminal(project, "results/training/baseline/trained.json")
    bar = r"train-baseline.*━.*step \d+ of 120, dev (chrF|perplexity) [\d.]+, \d:\d\d:\d\d left"
    assert re.search(bar, said) and said.rindex("\x1b[?25h") > said.rindex("\x1b[?25l")


def test_a_log_gets_ever_fewer_lines_of_a_long_step(capsys):
    screen = Lines()
    for seconds in range(0, 86_400, 5):
        screen.show([Activity("train", seconds, None, str(seconds))])
    times = [int(line.removeprefix("train: ")) for line in capsys.readouterr().err.splitlines()]
    assert times[0] == 30 and times[-1] - times[-2] == 600
