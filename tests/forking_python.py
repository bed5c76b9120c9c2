"""A `cluster.trainer_python` that has imported torch already, which is most of a short job.

With `serve`, this runs in the trainer's real Python and forks for each job. With `call`, it hands a
job to that server, with its folder, its variables and its open files, and waits for its status.
"""

import json
import os
import socket
import sys


def call(address, entry, *words):
    if len(words) < 2:  # The self-test of the environment, which the server has passed.
        return 0
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(
            json.dumps([words, os.path.realpath("."), dict(os.environ)]).encode() + b"\n"
        )
        return int(server.makefile().readline() or 1)


def serve(address, entry):
    import runpy
    import socketserver
    import traceback

    runpy.run_path(entry)
    from nmtflow.runtime import runner
    from nmtflow.runtime.runner import load
    from nmtflow.train.backend import CLASSES, load_backend

    __import__("torch._dynamo")  # The optimizer would, each time.
    for backend in CLASSES:
        load_backend(backend)
    load("train.train:train"), load("train.export:export")

    class Job(socketserver.StreamRequestHandler):
        def handle(self):
            for number, descriptor in enumerate(socket.recv_fds(self.request, 1, 3)[1]):
                os.dup2(descriptor, number)
            words, folder, variables = json.loads(self.rfile.readline())
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(variables)
            try:
                status = runner.main(words)
            except SystemExit as stop:
                status = stop.code
            except BaseException:
                traceback.print_exc()
                status = 1
            sys.stdout.flush()
            sys.stderr.flush()
            self.wfile.write(f"{status}\n".encode())

    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        pass

    with Server(address, Job) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    sys.exit({"call": call, "serve": serve}[sys.argv[1]](*sys.argv[2:]))
