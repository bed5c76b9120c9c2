"""Every rule's estimate for one set of settings."""

from nmtflow.config.schema import Config
from nmtflow.corpus.find import Corpora
from nmtflow.sizing import corpus, model, text
from nmtflow.sizing.request import Estimate


def estimates(config: Config, corpora: Corpora, cluster: str = "local") -> dict[str, Estimate]:
    """By rule name."""
    size = corpora.text_bytes()
    requests = corpus.requests(config, size) | text.requests(config, size)
    requests |= model.requests(config, size)
    requests["compare"] = requests["score"]
    basis = {"cluster": cluster}
    return {
        rule: Estimate(each, each.mem_mb, each.minutes, basis=basis)
        for rule, each in requests.items()
    }
