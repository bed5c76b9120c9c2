# yaml-language-server: $schema=../config.schema.json
# Adapts a pretrained Estonian-English model to a domain, and scores it beside the model as it is.
#
#   snakemake --profile slurm --configfile examples/adapt-opus-mt.yaml
#
# The corpus is text of the European Medicines Agency, compiled by Tilde. Name your own in its place.
# docs/finetuning.md says which models have been tried.
source: et
target: en
corpora: [mtdata:Tilde-ema-2016-eng-est]
dev: 500
test: 1000
train:
  from: hf:Helsinki-NLP/opus-mt-et-en
experiments:
  pretrained: {train: {steps: 0}}   # no training and no GPU
  adapted: {}
