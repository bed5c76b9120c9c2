"""Makes a corpus from monolingual text, by translating that with a model."""

SAMPLED_BLOCK = 2000
"""Sampling is seeded anew for each block of so many lines, so a shard holds only whole blocks."""
