"""Makes up the text and the published models on which the GPU check trains."""

from collections import Counter

import numpy as np
import trainer_runs  # noqa: F401 (this puts nmtflow on the path)
import yaml

from nmtflow.tokenizers.vocabulary import write_for_trainer

DEV_PAIRS = 200
# Like those of news in subwords: 28 on average, and one in a hundred over 80.
_MEDIAN_LENGTH, _SPREAD, _LONGEST = 24, 0.52, 200
_T5_SMALL = {"d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8}
_LLAMA = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 12}
_LLAMA |= {"num_attention_heads": 8, "num_key_value_heads": 2}


def subwords(size):
    return [f"\N{LOWER ONE EIGHTH BLOCK}w{number}" for number in range(size)]


def write_corpus(folder, pairs, size, parent=None):
    """Write pairs whose target roughly copies the source. Return the options that name them."""
    random, words = np.random.default_rng(1), np.array(subwords(size), object)
    for part, count in {"train": pairs, "dev": DEV_PAIRS}.items():
        lengths = random.lognormal(np.log(_MEDIAN_LENGTH), _SPREAD, count)
        sides = [lengths, lengths * random.lognormal(0, 0.12, count)]
        sides = np.rint(sides).clip(1, _LONGEST).astype(int)
        ends = sides.max(0).cumsum()
        # The n-th most frequent subword has a share that falls as 1 / n.
        drawn = words[(size ** random.random(ends[-1])).astype(int) - 1].tolist()
        for name, own in zip(("src", "tgt"), sides, strict=True):
            spans = zip(ends - sides.max(0), own, strict=True)
            text = "".join(" ".join(drawn[start : start + n]) + "\n" for start, n in spans)
            (folder / f"{part}.{name}").write_text(text, encoding="utf-8")
    train, dev = ([folder / f"{part}.{s}" for s in ("src", "tgt")] for part in ("train", "dev"))
    write_for_trainer(Counter(words), train, dev, folder / "vocab", folder / "data.yaml", parent)
    return yaml.safe_load((folder / "data.yaml").read_bytes())


def write_pretrained(folder, size, minute):
    """Save an untrained model with the shape of t5-small. Return the option `parent` for it."""
    import transformers

    from nmtflow.tokenizers import published
    from nmtflow.train.parent import checksum

    pieces = [(each, 0.0) for each in ("<pad>", "</s>", "<unk>", *subwords(size))]
    shape = _T5_SMALL | ({"d_model": 32, "d_ff": 32, "num_layers": 1} if minute else {})
    config = transformers.T5Config(vocab_size=len(pieces), decoder_start_token_id=0, **shape)
    transformers.T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained(saved := folder / "parent")
    published.pack(saved, folder / published.ARCHIVE)
    transformers.T5ForConditionalGeneration(config).save_pretrained(saved)
    weights = saved / "model.safetensors"
    about = {"name": "made-up", "family": "t5", "sha256": checksum([weights])}
    about["template"] = {"after_source": ["</s>"], "before_target": ["<pad>"]}
    return {"folder": str(saved), "weights": [str(weights)], "about": about}


def write_language_model(folder, size, minute):
    """Save an untrained Llama of 200 million weights. Return the option `parent` for it."""
    import tokenizers
    import transformers

    from nmtflow.tokenizers import published
    from nmtflow.train.parent import checksum

    numbers = {each: n for n, each in enumerate(["<unk>", "<s>", "</s>", *subwords(size)])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    special = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    saved = folder / "parent"
    transformers.TokenizersBackend(tokenizer_object=words, **special).save_pretrained(saved)
    (saved / published.SHOTS).write_text("[]")
    published.pack(saved, folder / published.ARCHIVE)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1} if minute else {}
    config = transformers.LlamaConfig(vocab_size=len(numbers), **_LLAMA | small)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(saved)
    weights = saved / "model.safetensors"
    about = {"name": "made-up", "family": "llama", "sha256": checksum([weights])}
    about["template"] = {"prompt": "<s>" + " w1" * 40 + " {text} w2 {translation}</s>"}
    return {"folder": str(saved), "weights": [str(weights)], "about": about}
