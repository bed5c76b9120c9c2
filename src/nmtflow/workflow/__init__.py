"""What the Snakefile and its rules need to know. Nothing else here knows of Snakemake."""
