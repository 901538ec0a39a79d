"""descent's MLP and transformer in PyTorch, as functions of a dict of tensors named as in its model files.

Weights are inputs × outputs.
"""

import math

import torch
import torch.nn.functional as F


def mlp(params, x, name="layers"):
    layers = sum(key.startswith(name + ".") and key.endswith(".bias") for key in params)
    for i in range(layers):
        x = torch.addmm(params[f"{name}.{i}.bias"], x, params[f"{name}.{i}.weight"])
        if i < layers - 1:
            x = x.relu()
    return x


def rotations(context, head_width):
    half = head_width // 2
    angles = torch.outer(torch.arange(context).double(), 10000 ** (-torch.arange(half).double() / half))
    return angles.cos().float(), angles.sin().float()


def rotate(x, cos, sin):
    a, b = x.chunk(2, dim=-1)
    return torch.cat((a * cos - b * sin, a * sin + b * cos), dim=-1)


def transformer(params, tokens, layers, heads, turns, gelu="tanh"):
    """Returns logits, a row for each token."""

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], params[name + ".weight"], params[name + ".bias"])

    batch, length = tokens.shape
    x = F.embedding(tokens.flatten(), params["lm.embedding.weight"])
    cos, sin = (table[:length] for table in turns)
    for i in range(layers):
        qkv = norm(x, f"lm.{i}.norm1") @ params[f"lm.{i}.qkv.weight"]
        q, k, v = (part.view(batch, length, heads, -1).transpose(1, 2) for part in qkv.chunk(3, dim=-1))
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape)
        x = torch.addmm(x, mixed, params[f"lm.{i}.out.weight"])
        hidden = norm(x, f"lm.{i}.norm2") @ params[f"lm.{i}.up.weight"]
        x = torch.addmm(x, F.gelu(hidden, approximate=gelu), params[f"lm.{i}.down.weight"])
    return torch.addmm(params["lm.head.bias"], norm(x, "lm.norm"), params["lm.head.weight"])


def weight(inputs, outputs, gain=1.0):
    return torch.empty(inputs, outputs).uniform_(-1, 1) * gain * math.sqrt(3 / inputs)


def trainable(params):
    return {name: tensor.requires_grad_() for name, tensor in params.items()}


def new_mlp(widths):
    params = {}
    for i, (inputs, outputs) in enumerate(zip(widths, widths[1:])):
        params[f"layers.{i}.weight"], params[f"layers.{i}.bias"] = weight(inputs, outputs), torch.zeros(outputs)
    return trainable(params)


def new_transformer(classes, layers, width):
    params = {"lm.embedding.weight": torch.randn(classes, width)}
    for name in [f"lm.{i}.norm{j}" for i in range(layers) for j in (1, 2)] + ["lm.norm"]:
        params[name + ".weight"], params[name + ".bias"] = torch.ones(width), torch.zeros(width)
    for i in range(layers):
        params[f"lm.{i}.qkv.weight"], params[f"lm.{i}.out.weight"] = weight(width, 3 * width), weight(width, width, 0)
        params[f"lm.{i}.up.weight"], params[f"lm.{i}.down.weight"] = weight(width, 4 * width), weight(4 * width, width, 0)
    params["lm.head.weight"], params["lm.head.bias"] = weight(width, classes), torch.zeros(classes)
    return trainable(params)
