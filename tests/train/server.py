"""Runs in the trainer's Python. Imports it all once, and then forks for each line of its input."""

import json
import os
import runpy
import sys
import traceback

runpy.run_path(sys.argv[1])

import torch._dynamo  # noqa: E402, F401 (the optimizer would, each time)

import nmtflow.train.export  # noqa: E402
import nmtflow.train.train  # noqa: E402, F401
from nmtflow.train.backend import load_backend  # noqa: E402

for backend in sys.argv[2:]:
    load_backend(backend)

for line in sys.stdin if __name__ == "__main__" else ():  # A spawned worker runs this file too.
    case = json.loads(line)
    if (child := os.fork()) == 0:
        status = 0
        try:
            os.chdir(case["folder"])
            os.environ |= case["variables"]
            for descriptor in (1, 2):
                os.dup2(os.open("said", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
            exec(case["code"], {})
        except SystemExit as stop:
            status = stop.code
        except BaseException:
            traceback.print_exc()
            status = 99
        sys.stdout.flush()
        os._exit(status)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
