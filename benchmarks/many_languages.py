"""Plans one model for 50 languages to and from English. It exits 1 above 30 CPU-seconds."""

import argparse
import sys
from pathlib import Path

from measure import NMTFLOW, machine, new_project, run

from nmtflow.runtime.locations import bundled

MOST_SECONDS = 30
CODES = (  # noqa: SIM905
    "af ar az be bg bn ca cs cy da de el es et eu fa fi fr ga gl gu he hi hr hu hy id is it ka kk "
    "lt lv mk ml mr ms mt nl pl pt ro ru sk sl sq sv sw tr uk"
).split()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    folder, languages = parser.parse_args().scratch, ["en", *CODES]
    config = {"source": languages, "target": languages, "corpora": ["data"], "check": False}
    new_project(folder, config | {"dev": 100, "test": 100})
    (folder / "data").mkdir()
    for code in CODES:
        for side, like in {code: "et", "en": "en"}.items():
            text = bundled(f"demo/corpus.{like}").read_text()
            (folder / f"data/talks-{code}-en.{side}").write_text(text.replace("\n", f" {code}\n"))
    print(machine())
    print(used := run([NMTFLOW, "plan"], folder))
    sys.exit(used.cpu > MOST_SECONDS)
