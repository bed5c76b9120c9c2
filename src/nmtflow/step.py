"""`python -m nmtflow.step MODULE:FUNCTION --log FILE ...` is the command of every job.

A job may wait in the queue through an upgrade, and the recovery job repeats commands from the
ledger. So the commands that an earlier release wrote keep working, through this module.
"""

import sys
from collections.abc import Sequence

from nmtflow.runtime import runner

# This maps the start of a step's name in the first release to what it is today.
_MOVED = {
    "text.restore:": "tokenizers.moses_bpe.detokenize:",
    "text.": "tokenizers.moses_bpe.",
}
# The first release gave `export` an option for each file of the tokenizer, in this order.
_EXPORT_OPTIONS = {
    "--truecaser": ["--tokenizer", "moses-bpe", "--tokenizer-files"],
    "--codes": [],
    "--restorer": [],
}


def _updated(function: str, *options: str) -> list[str]:
    """Rewrite a command of the first release. Any other is returned as it is."""
    for old, new in _MOVED.items():
        if function.startswith(old):
            return [new + function.removeprefix(old), *options]
    if function == "trainer.export:export":
        options = tuple(word for each in options for word in _EXPORT_OPTIONS.get(each, [each]))
    if "--data-jobs" in options:  # Without their names, the report lists every job.
        options = options[: options.index("--data-jobs")] + options[options.index("--page") :]
    return [function, *options]


def main(words: Sequence[str]) -> int:
    """Run the step that these words name, and return its exit status."""
    return runner.main(_updated(*words))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
