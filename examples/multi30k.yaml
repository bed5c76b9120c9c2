# yaml-language-server: $schema=../config.schema.json
# English to German image captions, on one CPU core. docs/measurements.md has its score and its time.
#
#   snakemake --cores 1 --configfile examples/multi30k.yaml
#
# It has been run on a copy of these files. That copy was packed anew, so there is no `sha256`.
# No catalogue has its train and dev, which are therefore named by their addresses.
# The data is Multi30k (Elliott, Frank, Sima'an and Specia 2016): cite the paper.
source: en
target: de
corpora:
  - source: https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/train.en.gz
    target: https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/train.de.gz
dev:
  source: https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/val.en.gz
  target: https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/val.de.gz
test: sacrebleu:multi30k/2016
train: {gpus: 0}   # the model for a CPU, even on a machine with a GPU
