"""Imports COMET once, which takes many seconds, and runs each script that it is sent in a fork.

A line of its input is JSON: a folder, a file for the output, and a script with its arguments. It
answers with the exit status.
"""

import functools
import gc
import json
import os
import runpy
import sys

os.environ["OMP_NUM_THREADS"] = "1"
gc.disable()
vars(functools).setdefault("_HashedSeq", tuple)  # As nmtflow does, for Python 3.14.
__import__("comet.cli.score")
gc.freeze()

while request := sys.stdin.readline():
    folder, output, *sys.argv = json.loads(request)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    os.chdir(folder)
    os.dup2(os.open(output, os.O_WRONLY), 1)
    os.dup2(1, 2)
    runpy.run_path(sys.argv[0], run_name="__main__")
    break
