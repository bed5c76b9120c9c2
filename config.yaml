# yaml-language-server: $schema=config.schema.json
# The demo: a small synthetic corpus, and a model that trains on a CPU in about a minute.
# Only `source`, `target` and `corpora` are required. docs/config.md lists every key.
source: et
target: en
corpora:
  - demo/corpus     # a prefix: demo/corpus.et with demo/corpus.en

dev: 200            # pairs to hold out
test: 200
bpe: {merges: 500}
train:
  preset: tiny
  steps: 300
