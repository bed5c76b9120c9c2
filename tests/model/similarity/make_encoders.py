"""`python make_encoders.py FOLDER SENTENCE...` saves minute encoders, and their vectors."""

import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

root, sentences = Path(sys.argv[1]), sys.argv[2:]
words = ["<s>", "<pad>", "</s>", *sorted({w for each in sentences for w in each.split()})]
tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 1}
shape |= {"intermediate_size": 64, "vocab_size": len(words), "initializer_range": 0.15}
torch.manual_seed(1)
for kind, pooling in {"bert": "cls_token", "xlm-roberta": "mean_tokens"}.items():
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **shape))
    model.eval().save_pretrained(folder := root / kind)
    tokenizer.save(str(folder / "tokenizer.json"))
    dense = torch.nn.Linear(32, 16)
    modules = {
        "1_Pooling": {f"pooling_mode_{pooling}": True, "pooling_mode_max_tokens": False},
        "2_Dense": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for path, config in modules.items():
        (folder / path).mkdir()
        (folder / path / "config.json").write_text(json.dumps(config))
    save_file(
        {f"linear.{k}": v for k, v in dense.state_dict().items()},
        folder / "2_Dense/model.safetensors",
    )
    listed = [{"path": p, "type": f"sentence_transformers.models.{p[2:]}"} for p in modules]
    (folder / "modules.json").write_text(json.dumps(listed))
    states = [
        model(torch.tensor([tokenizer.encode(s).ids])).last_hidden_state[0] for s in sentences
    ]
    pooled = torch.stack([each[0] if kind == "bert" else each.mean(0) for each in states])
    vectors = torch.nn.functional.normalize(dense(pooled).tanh())
    (folder / "expected.json").write_text(json.dumps(vectors.tolist()))
