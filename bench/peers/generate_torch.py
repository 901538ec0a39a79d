"""Samples from a language model's file with cached keys and values. Given a length too, it writes that much and ends."""

import json
import sys

import torch
import torch.nn.functional as F
from harness import serve
from safetensors import safe_open

with safe_open(sys.argv[1], "pt") as file:
    about = json.loads(file.metadata()["descent.description"])
    p = {name.removeprefix("lm."): file.get_tensor(name) for name in file.keys()}
LAYERS, HEADS, WIDTH, CONTEXT = (about[key] for key in ("layers", "heads", "width", "context"))
HEAD = WIDTH // HEADS
angles = torch.outer(torch.arange(CONTEXT), 10000 ** (-torch.arange(HEAD // 2) / (HEAD // 2)))
cos, sin = torch.cat((angles.cos(), angles.cos()), 1), torch.cat((-angles.sin(), angles.sin()), 1)
keys, values = torch.zeros(2, LAYERS, 1, HEADS, CONTEXT, HEAD)


def norm(name, x):
    return F.layer_norm(x, (WIDTH,), p[name + ".weight"], p[name + ".bias"])


def forward(tokens, start):
    x, end = p["embedding.weight"][tokens], start + len(tokens)
    for i in range(LAYERS):
        qkv = (norm(f"{i}.norm1", x) @ p[f"{i}.qkv.weight"]).view(1, -1, 3, HEADS, HEAD).permute(2, 0, 3, 1, 4)
        q, k = torch.addcmul(qkv[:2] * cos[start:end], qkv[:2].roll(HEAD // 2, -1), sin[start:end])
        keys[i, :, :, start:end], values[i, :, :, start:end] = k, qkv[2]
        y = F.scaled_dot_product_attention(q, keys[i, :, :, :end], values[i, :, :, :end], is_causal=len(tokens) > 1)
        x = torch.addmm(x, y.transpose(1, 2).reshape(x.shape), p[f"{i}.out.weight"])
        x = torch.addmm(x, F.gelu(norm(f"{i}.norm2", x) @ p[f"{i}.up.weight"], approximate="tanh"), p[f"{i}.down.weight"])
    return torch.addmm(p["head.bias"], norm("norm", x[-1:]), p["head.weight"])


@torch.inference_mode()
def generate(length):
    window, cached = [0], 0
    for noise in -torch.empty(int(length), len(about["alphabet"])).exponential_().log() * 0.8:
        if len(window) > CONTEXT:
            window, cached = window[-CONTEXT // 2 :], 0
        logits, cached = forward(window[cached:], cached), len(window)
        window.append(int((logits + noise).argmax()))


if len(sys.argv) > 2:
    generate(sys.argv[2])
else:
    serve(generate)
