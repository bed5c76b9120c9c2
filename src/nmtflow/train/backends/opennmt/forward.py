"""Computes what OpenNMT-py's Transformer does, with its modules and weights, in fewer operations.

Unlike OpenNMT-py's own pass, this one takes rows that hold several pairs, fuses the attention and
its projections, makes each mask once, and never waits for the GPU.
"""

import math
from argparse import Namespace
from typing import Any

import torch
from onmt.modules.multi_headed_attn import gen_relative_positions
from torch.nn.functional import pad, scaled_dot_product_attention

from nmtflow.train.backend import Tensors
from nmtflow.train.cpu_layers import linear

# It is finite in fp16 too, so that a row of padding, which may attend to nothing, gives no NaN.
_EXCLUDED = -1e4
# A GPU multiplies several times slower when a matrix's side is not a multiple of 8.
_LOGITS_MULTIPLE = 64


def can_compute(options: Namespace) -> bool:
    """Return whether this module knows all that the options ask of the model and its loss."""
    other_loss = options.lambda_coverage or options.lm_prior_model
    usual = options.decoder_type == "transformer" and options.generator_function == "softmax"
    return usual and not other_loss and "mha" not in options.use_ckpting


def _mask(queries: Any, keys: Any, causal: bool = False) -> Any:
    """Return what to add to the attention's scores, so that a token sees only its own pair."""
    seen, kind = queries[:, None, :, None] == keys[:, None, None, :], queries.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
    mask = torch.full(seen.shape, _EXCLUDED, dtype=dtype, device=seen.device)
    return mask.masked_fill_(seen.tril() if causal else seen, 0)


def _projected(attention: Any, states: Any, *layers: Any) -> Any:
    """Apply several layers as one. Return each one's result as [row, head, token, width]."""
    weights, biases = [each.weight for each in layers], [each.bias for each in layers]
    joined = linear(states, torch.cat(weights), None if biases[0] is None else torch.cat(biases))
    by_head = joined.unflatten(2, (len(layers), attention.head_count, -1))
    by_head = by_head.permute(2, 0, 3, 1, 4)
    return list((by_head if states.is_cuda else by_head.contiguous()).unbind())


def _attended(attention: Any, projected: list[Any], mask: Any) -> Any:
    queries, keys, values = projected
    relative = attention.relative_positions_embeddings
    dropout = attention.dropout_p if attention.training else 0
    # No fused kernel has relative positions, and the one for CPUs has no dropout.
    if relative is None and queries.is_cuda:
        return scaled_dot_product_attention(queries, keys, values, mask, dropout)
    scores = queries @ keys.mT
    if relative is not None:
        most = attention.max_relative_positions
        distances = relative(gen_relative_positions(keys.size(2), most, device=keys.device))
        scores = scores + torch.einsum("rhqw,qkw->rhqk", queries, distances)
    weights = torch.add(mask, scores, alpha=attention.dim_per_head**-0.5).softmax(-1)
    weights = attention.dropout(weights) if dropout else weights
    if relative is None:
        return weights @ values
    return weights @ values + torch.einsum("rhqk,qkw->rhqw", weights, distances)


def _attention(attention: Any, states: Any, mask: Any, encoded: Any = None) -> Any:
    """Attend to `encoded`, or else to `states` themselves."""
    queries, others = attention.linear_query, (attention.linear_keys, attention.linear_values)
    if encoded is None:
        parts = _projected(attention, states, queries, *others)
    else:
        parts = _projected(attention, states, queries) + _projected(attention, encoded, *others)
    return attention.final_linear(_attended(attention, parts, mask).transpose(1, 2).flatten(2))


def _dropped(layer: Any, states: Any) -> Any:
    return layer.dropout(states) if layer.dropout_p else states


def _embedded(embeddings: Any, ids: Any, positions: Any) -> Any:
    states = embeddings.word_lut(ids)
    if embeddings.position_encoding:
        sinusoids = embeddings.make_embedding.pe
        states = torch.add(sinusoids.pe[:, 0][positions], states, alpha=math.sqrt(sinusoids.dim))
    if states.is_cpu and torch.is_autocast_enabled("cpu"):
        states = states.to(torch.get_autocast_dtype("cpu"))  # Else each layer converts it twice.
    return _dropped(embeddings, states)


def _encoded(encoder: Any, batch: Tensors) -> Any:
    states = _embedded(encoder.embeddings, batch["source"], batch["source_positions"])
    mask = _mask(batch["source_pairs"], batch["source_pairs"])
    for layer in encoder.transformer:
        attended = _attention(layer.self_attn, layer.layer_norm(states), mask)
        states = layer.feed_forward(states + _dropped(layer, attended))
    return encoder.layer_norm(states)


def logits(module: Any, batch: Tensors) -> Any:
    """Return the logits for each place of `labels`. On a GPU, excluded ones pad their rows."""
    decoder, pairs = module.decoder, batch["target_pairs"]
    own, across = _mask(pairs, pairs, causal=True), _mask(pairs, batch["source_pairs"])
    encoded = _encoded(module.encoder, batch).to(own.dtype)
    states = _embedded(decoder.embeddings, batch["target"], batch["target_positions"])
    for layer in decoder.transformer_layers:
        attended = _attention(layer.self_attn, layer.layer_norm_1(states), own)
        states = states + _dropped(layer, attended)
        attended = _attention(layer.context_attn, layer.layer_norm_2(states), across, encoded)
        states = layer.feed_forward(states + _dropped(layer, attended))
    weights, bias = module.generator.weight, module.generator.bias
    if states.is_cuda:
        more = -len(weights) % _LOGITS_MULTIPLE
        weights, bias = pad(weights, (0, 0, 0, more)), pad(bias, (0, more), value=_EXCLUDED)
    return linear(decoder.layer_norm(states).flatten(0, 1), weights, bias)
