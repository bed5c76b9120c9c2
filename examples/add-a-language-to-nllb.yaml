# yaml-language-server: $schema=../config.schema.json
# Teaches NLLB Livonian, which it lacks, in both directions with Estonian.
#
#   snakemake --profile slurm --configfile examples/add-a-language-to-nllb.yaml
#
# The corpus is liv4ever, through OPUS. nmtflow adds the code `liv_Latn`, and any character that the
# tokenizer lacks. For another script, name it with the language, as in `mdf-Cyrl`. The GPU needs
# 24 GB. NLLB's licence, CC BY-NC 4.0, also holds for what you make from it.
source: et
target: liv
corpora: [mtdata:OPUS-liv4ever-v1-est-liv]
dev: 500
test: 500
train:
  from: hf:facebook/nllb-200-distilled-600M
  # A new language takes a higher rate and more steps than a new domain.
  steps: 5000
  options: {learning_rate: 0.0002, warmup_steps: 1000, decay_steps: 5000, valid_steps: 250}
experiments:
  into-livonian: {}
  from-livonian: {source: liv, target: et}
