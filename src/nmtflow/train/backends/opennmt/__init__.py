"""The OpenNMT-py backend, which is the only code that imports `onmt`.

Importing this package prepares for that, so that it precedes every import of `onmt`, in spawned
processes too.
"""

import logging
from importlib.metadata import version

from nmtflow.train.backends.opennmt.standalone import prepare

PACKAGE, VERSION = "OpenNMT-py", "3.5.1"

prepare()
if version(PACKAGE) != VERSION:
    raise ImportError(f"it has {PACKAGE} {version(PACKAGE)}, not {VERSION}")
# nmtflow has one training corpus, and so no use for weights.
logging.getLogger("onmt").addFilter(lambda said: "weight should be given" not in str(said.msg))
