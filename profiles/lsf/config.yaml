# `snakemake --profile lsf`: run every missing step as an LSF job. Snakemake must stay running.
# The queue and the project are `cluster.partition` and `cluster.account` in config.yaml.
executor: lsf
jobs: 100
cores: 256        # without this, -n shows one thread for every job
keep-going: true  # one experiment's failure costs only that experiment
latency-wait: 60
rerun-incomplete: true
scheduler: greedy
