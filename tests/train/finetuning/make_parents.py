"""Runs in the trainer's Python. Saves a minute, untrained model of each family, with its tokenizer.

The classes are the real ones of transformers, and the files are laid out as on the Hub.
"""

import io
import json
import sys
from pathlib import Path

import sentencepiece
import torch
import transformers as t
from make_language_models import make
from tokenizers import SentencePieceBPETokenizer

folder, text = Path(sys.argv[1]), Path(sys.argv[2]).read_text().splitlines()[:500]
BART = {"d_model": 48, "dropout": 0.1, "scale_embedding": True, "max_position_embeddings": 512}
for side in ("encoder", "decoder"):
    BART |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 64}
# With one layer, relative positions do not reliably tell repeated letters apart.
T5 = {"d_model": 48, "d_kv": 12, "d_ff": 64, "num_layers": 2, "num_heads": 4}
T5 |= {"decoder_start_token_id": 0}
FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]


def learnt(name, file, size=120):
    """Writes a SentencePiece model, and returns its pieces and scores without the special ones."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, vocab_size=size, minloglevel=2
    )
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / file).write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(pieces.id_to_piece(n), pieces.get_score(n)) for n in range(3, len(pieces))]


def numbered(name, tokens):
    path = folder / name / "vocab.json"
    path.write_text(json.dumps({token: n for n, token in enumerate(dict.fromkeys(tokens))}))
    return str(path)


def save(name, tokenizer, kind, spare=0, **settings):
    size = max([len(tokenizer) - 1, *getattr(tokenizer, "lang_token_to_id", {}).values()]) + 1
    ends = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(1)
    model = t.AutoModelForSeq2SeqLM.from_config(kind(vocab_size=size + spare, **ends, **settings))
    if name == "mt5":  # The published ones have an output layer of their own.
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 7)
    if name == "t5":  # It scales its output down, which a trained one has learnt to offset.
        model.decoder.final_layer_norm.weight.data *= 5
    model.save_pretrained(folder / name)
    tokenizer.save_pretrained(folder / name)
    (folder / name / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\nA model.\n")
    (folder / name / "LICENSE").write_text("The terms.\n")


make(folder, text)
both = [*learnt("marian", "source.spm"), *learnt("marian", "target.spm", 100)]
vocabulary = numbered("marian", ["</s>", "<unk>", ">>deu<<", ">>fra<<", *dict(both), "<pad>"])
models = (str(folder / "marian" / name) for name in ("source.spm", "target.spm"))
marian = t.MarianTokenizer(*models, vocabulary, source_lang="en", target_lang="mul")
start = {"decoder_start_token_id": marian.pad_token_id, "activation_function": "swish"}
save("marian", marian, t.MarianConfig, **BART, **start)

pieces = learnt("m2m", "sentencepiece.bpe.model")
vocabulary = numbered("m2m", [*FAIRSEQ, *dict(pieces)])
m2m = t.M2M100Tokenizer(vocabulary, str(folder / "m2m/sentencepiece.bpe.model"))
save("m2m", m2m, t.M2M100Config, spare=8, **BART)

bpe = SentencePieceBPETokenizer()
bpe.train_from_iterator(text, vocab_size=150, special_tokens=FAIRSEQ, show_progress=False)
bpe = json.loads(bpe.to_str())["model"]
nllb = t.NllbTokenizer(vocab=bpe["vocab"], merges=list(map(tuple, bpe["merges"])))
save("nllb", nllb, t.M2M100Config, spare=2, **BART)

for name, kind in {"mbart50": t.MBart50Tokenizer, "mbart25": t.MBartTokenizer}.items():
    scored = [(each, 0.0) for each in FAIRSEQ] + pieces
    scored += [(each, 0.0) for each in sys.modules[kind.__module__].FAIRSEQ_LANGUAGE_CODES]
    save(name, kind(vocab=[*scored, ("<mask>", 0.0)]), t.MBartConfig, **BART)

scored = [(each, 0.0) for each in ("<pad>", "</s>", "<unk>")] + pieces
madlad = [(each, 0.0) for each in ("<unk>", "<s>", "</s>", "<2de>")] + pieces
later = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
save("madlad", t.T5Tokenizer(vocab=madlad, extra_ids=0, pad_token="<s>"), t.T5Config, **T5, **later)
save("t5", t.T5Tokenizer(vocab=scored, extra_ids=4), t.T5Config, spare=5, **T5)
save("mt5", t.T5Tokenizer(vocab=scored, extra_ids=0), t.MT5Config, spare=3, **T5)
