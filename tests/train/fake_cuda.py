"""Runs in the trainer's Python. It is a GPU whose tensors have shapes and types, but no values.

Mixing one of them with a tensor on the CPU is an error, and so is an operation whose shape depends
on values. It counts the operations, the waits for the GPU, and the memory.
"""

import weakref
from collections import Counter
from types import SimpleNamespace

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
FAKE = FakeTensorMode(allow_non_fake_inputs=True)
READS = {"item": 1.0, "__bool__": True, "__float__": 1.0, "__int__": 1, "__index__": 1}
counts = Counter()


class Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        counts["operations"] += function.namespace == "aten" and not function.is_view
        for tensor in (each for each in tree_leaves(result) if isinstance(each, FakeTensor)):
            if not hasattr(storage := tensor.untyped_storage(), "counted"):
                storage.counted = True
                counts["bytes"] += storage.nbytes()
                counts["peak"] = max(counts["peak"], counts["bytes"])
                weakref.finalize(storage, counts.subtract, {"bytes": storage.nbytes()})
        return result


def fused_attention(query, key, value, attn_mask=None, dropout_p=0, is_causal=False, **more):
    """Call the kernel that a build for CUDA chooses when there is a mask."""
    mask = attn_mask.to(query.dtype).expand(*query.shape[:3], key.size(2))
    kernel = torch.ops.aten._scaled_dot_product_efficient_attention
    return kernel(query, key, value, mask, True, dropout_p, is_causal, scale=more.get("scale"))[0]


class Calls(TorchFunctionMode):
    """Sends each call that involves the GPU to the fake one. Tensors on the CPU stay real."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        given = tree_leaves([args, kwargs])
        fake = any(isinstance(each, FakeTensor) for each in given)
        to_gpu = any(isinstance(each, torch.device) and each.type == "cuda" for each in given)
        if name == "pin_memory":
            return args[0]
        if not (fake or to_gpu):
            return function(*args, **kwargs)
        if name in (*READS, "tolist", "cpu", "numpy"):
            counts["waits"] += 1
            values = torch.ones(args[0].shape, dtype=args[0].dtype)
            return READS[name] if name in READS else function(values)
        if not fake and name in ("to", "tensor", "as_tensor"):
            counts["waits"] += not kwargs.get("non_blocking")
            real = args[0] if name == "to" else function(*args, **kwargs | {"device": "cpu"})
            function, args, kwargs = torch.empty, [real.shape], {"dtype": real.dtype, "device": GPU}
        if name == "scaled_dot_product_attention":  # For a module that has imported it by name.
            function = fused_attention
        with FAKE, Kernels():
            return function(*args, **kwargs)


def moved(module, device=None, real=torch.nn.Module.to, **more):
    """`Module.to`, which would untie shared weights when it has to change their class."""
    if device != GPU:
        return real(module, device, **more)
    new = {id(each): each.detach().to(device) for each in module.parameters()}
    for each in module.parameters():
        new[id(each)] = torch.nn.Parameter(new[id(each)], each.requires_grad)
    for layer in module.modules():
        layer._parameters |= {k: new[id(v)] for k, v in layer._parameters.items() if v is not None}
        layer._buffers |= {k: v.to(device) for k, v in layer._buffers.items() if v is not None}
    return module


def install(gigabytes, capability):
    card = SimpleNamespace(name="Fake", total_memory=gigabytes * 2**30, uuid="none")
    card.major, card.minor = capability
    answers = {"is_available": True, "device_count": 1, "get_device_properties": card}
    answers |= {"is_bf16_supported": True, "max_memory_allocated": 0, "current_device": 0}
    answers |= {"is_current_stream_capturing": False, "get_device_capability": capability}
    for name in (*answers, "_lazy_init", "set_device", "manual_seed", "manual_seed_all"):
        setattr(torch.cuda, name, lambda *_, name=name, **__: answers.get(name))
    torch.cuda.synchronize = lambda *_: counts.update(["waits"])
    # These choose the operations that take all the weights at once.
    torch.utils._foreach_utils._foreach_supported_types.append(FakeTensor)
    torch.autograd.set_multithreading_enabled(False)
    torch.nn.Module.to = moved
    # Not in `Calls`, which does not see a layer that gradient checkpointing computes again.
    torch.nn.functional.scaled_dot_product_attention = fused_attention
    del FakeTensor.tolist  # It would read each value by itself.
    save = torch.save

    def save_shapes(content, file):
        with torch.serialization.skip_data(materialize_fake_tensors=True):
            save(content, file)

    torch.save = save_shapes
    Calls().__enter__()
