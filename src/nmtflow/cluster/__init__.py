"""Queues a graph of shell commands on Slurm. It knows nothing of translation."""
