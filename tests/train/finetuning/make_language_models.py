"""Runs in the trainer's Python. Saves a minute, untrained language model of each type.

The classes are the real ones of transformers. The chat templates have the turns of the real ones.
"""

import json
from pathlib import Path

import torch
import transformers as t
from tokenizers import ByteLevelBPETokenizer, SentencePieceBPETokenizer

CHATML = """{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}THOUGHT{% endif %}{% endif %}"""
INST = """<s>{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }}[/INST]{% else %}
 {{ m.content }}</s>{% endif %}{% endfor %}"""
TURNS = """<bos>{% for m in messages %}<start_of_turn>{{ m.role.replace('assistant', 'model') }}
CONTENT<end_of_turn>
{% endfor %}{% if add_generation_prompt %}<start_of_turn>model
{% endif %}"""
BY_CODES = """{% if m.role == 'user' %}{% set own = m.content[0] %}
{% if own.target_lang_code == 'xx' %}{{ raise_exception('unknown code') }}{% endif %}
{{ own.source_lang_code }} to {{ own.target_lang_code }}: {{ own.text | trim }}
{%- else %}{{ m.content }}{% endif %}"""
# The windows are shorter than a prompt, and the first weights so large that any fault shows.
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
GEMMA = {"sliding_window": 24, "query_pre_attn_scalar": 12}
GEMMA_3 = GEMMA | {"layer_types": ["sliding_attention", "full_attention"]}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}
VISION |= {"num_attention_heads": 1}


def make(folder: Path, text: list[str]):
    def tokenizer(kind, learner, first, controls, template, **more):
        learner.train_from_iterator(text, 500, special_tokens=first, show_progress=False)
        learnt = json.loads(learner.to_str())["model"]
        made = kind(vocab=learnt["vocab"], merges=list(map(tuple, learnt["merges"])), **more)
        made.add_tokens(controls, special_tokens=True)
        made.chat_template = template
        return made

    def in_pieces(kind, first, *rest, **more):
        first = [*first, *(f"<0x{n:02X}>" for n in range(256))]
        return tokenizer(kind, SentencePieceBPETokenizer(), first, *rest, **more)

    def qwen(thought):
        controls, template = ["<|im_start|>", "<|im_end|>"], CHATML.replace("THOUGHT", thought)
        made = tokenizer(t.Qwen2Tokenizer, ByteLevelBPETokenizer(), [], controls, template)
        made.add_tokens(["<think>", "</think>"])
        return made

    def gemma(content="{{ m.content | trim }}"):
        first, controls = ["<pad>", "<eos>", "<bos>", "<unk>"], ["<start_of_turn>", "<end_of_turn>"]
        return in_pieces(t.GemmaTokenizer, first, controls, TURNS.replace("CONTENT", content))

    def llama(*given):
        return in_pieces(t.LlamaTokenizer, ["<unk>", "<s>", "</s>"], *given, add_bos_token=True)

    def with_images(**shape):
        return t.Gemma3Config(text_config=shape, vision_config=VISION, image_token_index=0)

    for name, (own, kind, more) in {
        "llama": (llama([], None), t.LlamaConfig, {}),
        "mistral": (llama(["[INST]", "[/INST]"], INST), t.MistralConfig, {}),
        "qwen2": (qwen(""), t.Qwen2Config, {}),
        "qwen3": (qwen("<think>\n\n</think>\n\n"), t.Qwen3Config, {}),
        "gemma": (gemma(), t.GemmaConfig, {}),
        "gemma2": (gemma(), t.Gemma2Config, GEMMA | {"attn_logit_softcapping": 2.0}),
        "gemma3": (gemma(), t.Gemma3TextConfig, GEMMA_3),
        "translategemma": (gemma(BY_CODES), with_images, GEMMA_3),
    }.items():
        torch.manual_seed(1)
        config = kind(vocab_size=len(own) + 3, **SHAPE, **more)
        t.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder / name)
        own.save_pretrained(folder / name)
