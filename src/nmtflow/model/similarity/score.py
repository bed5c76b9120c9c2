"""The `score_pairs` step finds how alike in meaning the sides of each pair in one shard are."""

from collections.abc import Iterator
from pathlib import Path

from nmtflow.data.clean import scores
from nmtflow.data.clean.scores import batches
from nmtflow.data.lines import Hashes
from nmtflow.model.similarity.encoder import SentenceEncoder
from nmtflow.runtime import console


def similarities(encoder: SentenceEncoder, sources: list[str], targets: list[str]) -> scores.Scores:
    """Return the cosine between the vectors of each pair's sides."""
    vectors = encoder.vectors(sources + targets)
    found: scores.Scores = (vectors[: len(sources)] * vectors[len(sources) :]).sum(1)
    return found


def score(
    corpora: list[str], languages: list[str], model: Path, shard: int, shards: int, output: Path
) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    encoder = SentenceEncoder(model, output.parent)

    def scored() -> Iterator[tuple[Hashes, scores.Scores]]:
        with console.progress("score", None, "pairs") as advance:
            for batch in batches(corpora, languages, shard, shards):
                yield batch.keys, similarities(encoder, batch.sources, batch.targets)
                advance(len(batch.keys))

    console.log(f"Scored {scores.write(output, scored()):,} pairs")
