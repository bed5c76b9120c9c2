# yaml-language-server: $schema=../config.schema.json
# Helps a language with little parallel text by its relatives: one model learns all of them.
#
#   snakemake --profile slurm --configfile examples/relatives.yaml
#   nmtflow scores --wide --against alone --configfile examples/relatives.yaml
#
# Estonian stands for your language, and Finnish and Hungarian for its relatives.
# docs/languages.md explains the keys.
source: [et, fi, hu, en]
target: [et, en]
corpora:
  - mtdata:OPUS-ted2020-v1-eng-est
  - mtdata:OPUS-ted2020-v1-eng-fin
  - mtdata:OPUS-ted2020-v1-eng-hun
dev: 500    # for each pair of languages
test: 1000
experiments:
  alone: {source: et, target: en}
  together: {}
  narrowed: {source: et, target: en, train: {from: together}}
