import subprocess

from projects import BIN, Project


def nmtflow(*arguments):
    return subprocess.run([BIN / "nmtflow", *arguments], capture_output=True, text=True)


def test_a_new_project_runs_once_it_has_a_corpus(tmp_path):
    project = Project(tmp_path / "a b" / "c")
    assert nmtflow("init", project.folder).returncode == 0
    assert "corpus" in project.fails("-n")
    (project.folder / "corpus").mkdir()
    (project.folder / "corpus/a.et").write_text("Tere!\n")
    (project.folder / "corpus/a.en").write_text("Hello!\n")
    assert "train" in project.would_run("--profile", "slurm")


def test_a_config_that_is_there_is_kept(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert nmtflow("init", tmp_path).returncode == 0
    assert (tmp_path / "config.yaml").read_text() == "mine"
    assert nmtflow("init", tmp_path).returncode == 0


def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    done = nmtflow("init", "--demo", tmp_path)
    assert done.returncode == 1
    assert "config.yaml exists already" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    assert nmtflow("init", tmp_path / "file").stderr.startswith("error: cannot make a project")
