# yaml-language-server: $schema=../config.schema.json
# Estonian to English from about 19 million pairs: a Transformer `base`, on one GPU.
#
#   snakemake --profile slurm --configfile examples/estonian-english.yaml
#
# This recipe has not been run, for want of the internet and a GPU. The addresses follow OPUS's
# pattern but have not been fetched, so none has a `sha256`.
#
# The corpora are from OPUS (Tiedemann 2012; OpenSubtitles: Lison and Tiedemann 2016), and each has
# its own licence. The sizes are OPUS's own, from its tables of overlap between corpora.
source: et
target: en
corpora:
  - https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/moses/en-et.txt.zip   # 10.2M
  - https://object.pouta.csc.fi/OPUS-DGT/v2019/moses/en-et.txt.zip             # 3.6M
  - https://object.pouta.csc.fi/OPUS-TildeMODEL/v2018/moses/en-et.txt.zip      # 2.0M
  - https://object.pouta.csc.fi/OPUS-Europarl/v8/moses/en-et.txt.zip           # 0.6M
  - https://object.pouta.csc.fi/OPUS-JRC-Acquis/v3.0/moses/en-et.txt.zip       # 0.5M
  - https://object.pouta.csc.fi/OPUS-EOPC/v2022/moses/en-et.txt.zip            # 0.4M
  - https://object.pouta.csc.fi/OPUS-EUbookshop/v2/moses/en-et.txt.zip         # 0.4M
  - https://object.pouta.csc.fi/OPUS-EMEA/v3/moses/en-et.txt.zip               # 0.3M
  - https://object.pouta.csc.fi/OPUS-WikiMatrix/v1/moses/en-et.txt.zip         # 0.2M
  - https://object.pouta.csc.fi/OPUS-KDE4/v2/moses/en-et.txt.zip               # 0.2M
  - https://object.pouta.csc.fi/OPUS-QED/v2.0a/moses/en-et.txt.zip             # 0.2M
  - https://object.pouta.csc.fi/OPUS-ECB/v1/moses/en-et.txt.zip                # 0.1M

dev: 25000
test: 50000
bpe: {merges: 30000}
train: {preset: base}
