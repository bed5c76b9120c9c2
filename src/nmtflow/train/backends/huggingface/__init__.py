"""The backend for published models, which is the only code that imports `transformers`.

It reads only folders: `model.pretrained` has fetched the model before any job runs.
"""

import os
import warnings

PACKAGE = "transformers"

# These are read when transformers is imported, also in spawned processes.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}
# On a GPU, it would otherwise fetch code from the Hub for some layers.
os.environ["USE_HUB_KERNELS"] = "NO"
# Marian's tokenizer asks for a package that it then never calls.
warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
