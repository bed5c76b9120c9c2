"""`python benchmarks/serve_speed.py MODEL TEXT` compares `nmtflow serve` with `nmtflow translate`.

32 clients on loopback each send one request after another. Both sides have one thread, and are
timed by the CPU-seconds that they take once the model is loaded.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import requests

NMTFLOW, CLIENTS = Path(sys.executable).with_name("nmtflow"), 32


def seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def by_command(model, lines):
    words = [NMTFLOW, "translate", model, "--threads=1"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def answers(some):
            with ThreadPoolExecutor() as writer:
                writer.submit(print, *some, sep="\n", file=child.stdin, flush=True)
                return [child.stdout.readline().removesuffix("\n") for _ in some]

        answers(["Hello."])
        start = seconds(child)
        return answers(lines), seconds(child) - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--lines", type=int, nargs="+", default=[1, 10], help="in each request")
    given = parser.parse_args()
    lines = given.text.read_text().splitlines()
    expected, baseline = by_command(given.model, lines)
    print(f"translate: {len(lines) / baseline:.1f} lines a CPU-second")
    words = [NMTFLOW, "serve", given.model, "--threads=1", "--port=0"]
    variables = os.environ | {"NMTFLOW_API_KEY": "benchmark"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=variables) as server:
        address = server.stdout.readline().split()[-1]
        language = next(x for x in requests.get(f"{address}/languages").json() if x["targets"])
        usual = {"source": language["code"], "target": language["targets"][0]}

        def ask(some):
            fields = usual | {"q": some, "api_key": "benchmark"}
            return requests.post(f"{address}/translate", json=fields).json()["translatedText"]

        try:
            ask(["Hello."])
            for size in given.lines:
                start = seconds(server)
                with ThreadPoolExecutor(CLIENTS) as clients:
                    parts = (lines[n : n + size] for n in range(0, len(lines), size))
                    found = [line for some in clients.map(ask, parts) for line in some]
                print(
                    f"serve, {size} in each request: {baseline / (seconds(server) - start):.0%} of "
                    f"that speed, {sum(map(str.__ne__, found, expected))} other answers, "
                    f"{psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB"
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
