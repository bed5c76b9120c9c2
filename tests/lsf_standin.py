"""Stands in for LSF's commands, as IBM's manual for version 10.1 describes them, and runs the jobs.

Called as `lsf_standin.py FOLDER COMMAND ARGUMENT...`. Each job is a folder in FOLDER/jobs. The site
is set up by `lsf.conf` and `lsb.params` in FOLDER, to which a test may add lines.
"""

import argparse
import fnmatch
import json
import math
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

COMMANDS = ("bsub", "bjobs", "bkill", "bhist", "badmin", "bparams")
QUEUES = ("normal", "short", "gpu")
_RESOURCES = r"rusage\[mem=[\d.]+([KMGT]B?)?\]|span\[hosts=1\]|select\[.+\]"
_GPUS = r"num=\d+(:(mode=(shared|exclusive_process)|j_exclusive=(yes|no)|gmodel=\w+))*"


def install(folder):
    """Returns the folder to put on PATH."""
    for name in ("bin", "jobs", "work/one/logdir"):
        (folder / name).mkdir(parents=True)
    (folder / "lsf.conf").write_text(f'LSB_SHAREDIR="{folder}/work"\nLSB_JOB_MEMLIMIT=Y\n')
    (folder / "lsb.params").write_text("DEFAULT_QUEUE=normal\nRESOURCE_RESERVE_PER_TASK=N\n")
    for command in COMMANDS:
        script = folder / "bin" / command
        script.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -S "{__file__}" "{folder}" {command} "$@"'
        )
        script.chmod(0o755)
    return folder / "bin"


def jobs(folder):
    """What bsub was given, by option, with `id`, `stat` and what LSF makes of the memory."""
    places = sorted((folder / "jobs").glob("*/stat"), key=lambda path: int(path.parent.name))
    return [
        json.loads(path.with_name("options").read_text())
        | {"id": path.parent.name, "stat": path.read_text()}
        for path in places
    ]


def _set(job, stat):
    (job / "stat.new").write_text(stat)
    (job / "stat.new").replace(job / "stat")


def _settings(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def _memory(folder, given):
    """Return the MB that the job reserves on its host, needs to be free there, and may use."""
    site_unit = _settings(folder / "lsf.conf").get("LSF_UNIT_FOR_LIMITS")

    def in_mb(pattern, text, default_unit):
        if not (found := re.search(pattern + r"([\d.]+)([KMGT]?)", text)):
            return None
        unit = found[2] or (site_unit or default_unit)[0]
        return math.ceil(float(found[1]) * 1024 ** ("KMGT".index(unit) - 1))

    per_task = _settings(folder / "lsb.params")["RESOURCE_RESERVE_PER_TASK"] in "Yy"
    wanted = " ".join(given.R)
    return {
        "reserved_mb": (in_mb(r"rusage\[mem=", wanted, "M") or 0) * (given.n if per_task else 1),
        "free_mb": in_mb(r"select\[mem>", wanted, "M"),
        "limit_mb": in_mb("", "".join(given.M), "K"),
    }


def _resident_mb(session):
    pages = 0
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # The process has just ended.
            fields = (path / "stat").read_text().rpartition(")")[2].split()
            pages += int(fields[21]) if int(fields[3]) == session else 0
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def bsub(folder, *words):
    parser = argparse.ArgumentParser(prog="bsub", allow_abbrev=False, add_help=False)
    for name in ("J", "o", "e", "env", "P", "q", "m", "gpu", "cwd", "U"):
        parser.add_argument(f"-{name}")
    parser.add_argument("-W", type=int)
    parser.add_argument("-n", type=int)
    parser.add_argument("-R", action="append", default=[])
    parser.add_argument("-M", action="append", default=[])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args(words)
    queues = (given.q or "normal").split()
    for queue in set(queues) - set(QUEUES):
        sys.exit(f"{queue}: No such queue. Job not submitted.")
    if not all(re.fullmatch(_RESOURCES, each) for each in given.R):
        sys.exit("Bad resource requirement syntax. Job not submitted.")
    if given.M and not re.fullmatch(r"\d+([KMGT]B?)?!?", " ".join(given.M)):
        sys.exit("MEMLIMIT value should be a positive integer. Job not submitted.")
    if given.gpu and not re.fullmatch(_GPUS, given.gpu):
        sys.exit("Bad GPU requirement syntax. Job not submitted.")
    (job := folder / "jobs" / str(101 + len(jobs(folder)))).mkdir()
    (job / "options").write_text(json.dumps(vars(given) | _memory(folder, given)))
    _set(job, "PEND")
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-S", __file__, folder, "execute", job.name]
    subprocess.Popen(command, start_new_session=True, **quiet)
    print(f"Job <{job.name}> is submitted to queue <{queues[0]}>.")


def execute(folder, number):
    job = folder / "jobs" / number
    given = json.loads((job / "options").read_text())
    with Path(given["o"]).open("a") as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", " ".join(given["command"])],
            cwd=given["cwd"],
            env=os.environ | {"LSB_JOBID": number},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        _set(job, "RUN")
        # A file named `expire` brings the run limit forward.
        limit, reason = time.time() + 60 * given["W"], ""
        while process.poll() is None:
            if (job / "kill").exists():
                reason = "TERM_OWNER: job killed by owner."
                os.killpg(process.pid, signal.SIGKILL)
            elif _resident_mb(process.pid) > (given["limit_mb"] or math.inf):
                reason = "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit."
                os.killpg(process.pid, signal.SIGKILL)
            elif not reason and (time.time() > limit or (job / "expire").exists()):
                reason = "TERM_RUNLIMIT: job killed after reaching LSF run time limit."
                os.killpg(process.pid, signal.SIGUSR2)
            time.sleep(0.1)
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        end = f"Exited with exit code {status}." if status else "Successfully completed."
        print("Sender: LSF System <lsfadmin@hostA>", reason, end, sep="\n", file=output)
    _set(job, "EXIT" if status else "DONE")


def bjobs(folder, *words):
    """Slow to answer while a job runs, since the plugin waits 10 s more after each "running"."""
    assert words[:-1] == ("-noheader", "-o", "jobid stat", "-aJ"), words
    for _ in range(100):
        if all(job["stat"] in ("DONE", "EXIT") for job in jobs(folder)):
            break
        time.sleep(0.2)
    found = [job for job in jobs(folder) if fnmatch.fnmatchcase(job["J"], words[-1])]
    for job in found:
        print(job["id"], job["stat"])
    if not found:
        sys.exit(f"Job <{words[-1]}> is not found")


def bkill(folder, *numbers):
    for number in numbers:
        (folder / "jobs" / number / "kill").touch()
        print(f"Job <{number}> is being terminated")


def bhist(folder, *words):
    sys.exit("No matching job found")


def badmin(folder, *words):
    sys.exit("User permission denied")


def bparams(folder, *words):
    assert words == ("-a",), words
    if not (folder / "lsb.params").exists():
        sys.exit("LSF is down. Please wait ...")
    print(f"lsb.params configuration at {time.ctime()}")
    for name, value in _settings(folder / "lsb.params").items():
        print(f"\t{name} = {value}")


if __name__ == "__main__":
    globals()[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
