"""`nmtflow translate --slurm`, outside any project."""

from clusters import WATCHER
from projects import AWKWARD_NAME, Project

from nmtflow.runtime.files import read_lines

SETUP = "cluster={setup: [source ./setup.sh]}"


def test_a_killed_shard_alone_is_queued_again(finished_demo, cluster, tmp_path):
    here, output = Project(tmp_path), tmp_path / AWKWARD_NAME
    source, expected = (
        "".join(f"{line}\n" for line in list(read_lines(path))[:7]) * 3000
        for path in (finished_demo.results / "data/split/test.et", finished_demo.model / "test.hyp")
    )
    (tmp_path / "in").write_text(source)
    # This kills the second shard. It is alone when it is queued again, and so has no task id.
    (tmp_path / "setup.sh").write_text("if [[ $SLURM_ARRAY_TASK_ID == 1 ]]; then kill -9 $$; fi")
    locally = ("nmtflow", "translate", str(finished_demo.model), "--input=in", f"--output={output}")
    command = (*locally, "--slurm", "--config", SETUP)

    assert "Did you mean `cpu`" in here.fails(*command, "cluster={partition: cpx}")
    assert "too wide" in here.fails(*command, "--beam=9999")
    assert cluster.idle() and not list(tmp_path.glob("*.nmtflow"))

    assert "0 of 21,000 lines" in here.run(*command)
    queued = dict(line.split() for line in cluster("squeue", "-h", "-o", "%j %F").splitlines())
    assert queued.keys() == {"translate", "join", WATCHER}
    assert cluster("squeue", "-hr", "-o", "%K", "-j", queued["translate"]).split() == ["0", "1"]
    assert "Queued 0 jobs, and kept 3" in here.run(*command)
    assert "jobs on Slurm are writing" in here.fails(*locally)
    # The recovery job would take the kill for a lost node, and mend it.
    cluster("scancel", queued[WATCHER])
    cluster.finish()
    assert not output.exists()

    assert "10,500 of 21,000 lines" in here.run(*command)
    assert cluster.queue().keys() == {"translate-2-of-2", "join"}
    cluster.finish()
    assert output.read_text() == expected
    assert "Finished" in here.run(*command)
    assert cluster.idle() and not list(tmp_path.glob("*.nmtflow/source"))
