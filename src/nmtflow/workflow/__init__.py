"""The only code that touches Snakemake. Its private names are all used in `internals`."""
