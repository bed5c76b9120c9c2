# yaml-language-server: $schema=../config.schema.json
# Estonian to English from about 19 million pairs: a Transformer `base`, on one GPU.
#
#   snakemake --profile slurm --configfile examples/estonian-english.yaml
#
# This recipe has not been run, for want of the internet and a GPU, so no corpus has a `sha256`.
#
# The corpora are from OPUS (Tiedemann 2012; OpenSubtitles: Lison and Tiedemann 2016), and each has
# its own licence. The sizes are OPUS's own, from its tables of overlap between corpora.
source: et
target: en
corpora:
  - mtdata:OPUS-opensubtitles-v2018-eng-est   # 10.2M
  - mtdata:OPUS-dgt-v2019-eng-est             # 3.6M
  - mtdata:OPUS-tildemodel-v2018-eng-est      # 2.0M
  - mtdata:OPUS-europarl-v8-eng-est           # 0.6M
  - mtdata:OPUS-jrc_acquis-v3.0-eng-est       # 0.5M
  - mtdata:OPUS-eopc-v2022-eng-est            # 0.4M
  - mtdata:OPUS-eubookshop-v2-eng-est         # 0.4M
  - mtdata:OPUS-emea-v3-eng-est               # 0.3M
  - mtdata:OPUS-wikimatrix-v1-eng-est         # 0.2M
  - mtdata:OPUS-kde4-v2-eng-est               # 0.2M
  - mtdata:OPUS-qed-v2.0a-eng-est             # 0.2M
  - mtdata:OPUS-ecb-v1-eng-est                # 0.1M

dev: sacrebleu:wmt18/dev
test: sacrebleu:wmt18
bpe: {merges: 30000}
train: {preset: base}
