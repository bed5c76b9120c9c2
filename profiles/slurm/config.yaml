# `snakemake --profile slurm`: queue every missing step as its own job, and return.
# Accounts and partitions belong under `cluster` in the project's config.yaml.
executor: nmtflow
jobs: unlimited
cores: 256        # without this, -n shows one thread for every job
notemp: true
rerun-incomplete: true
scheduler: greedy
quiet: [progress, host]
