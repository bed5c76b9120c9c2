"""Translates a large file in shards, on this machine or on Slurm, and resumes after a kill."""
