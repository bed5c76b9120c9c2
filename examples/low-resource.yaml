# yaml-language-server: $schema=../config.schema.json
# A recipe for little parallel text: filter a crawl, back-translate, and fine-tune on the clean pairs.
#
#   snakemake --profile slurm --configfile examples/low-resource.yaml
#
# TED talks stand for the trusted pairs, and WikiMatrix for the crawl. Name your own in their place.
# docs/filtering.md and docs/synthetic.md explain the keys.
source: et
target: en
corpora:
  - &clean mtdata:OPUS-ted2020-v1-eng-est
  - &crawl {path: mtdata:Facebook-wikimatrix-1-eng-est, hold_out: false}
dev: 500
test: 1000
clean: {drop_mismatched: true, min_similarity: 0.5}
experiments:
  baseline: {}
  backwards: {source: en, target: et}
  mixed:
    corpora:
      - {path: *clean, repeat: 3}
      - *crawl
      - {back_translate: mtdata:Leipzig-news-2020_1m-eng, with: backwards, share: 0.5}
  final: {corpora: [*clean], train: {from: mixed}}
