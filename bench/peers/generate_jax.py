"""Samples from a language model's file with cached keys and values, as one compiled program. Argument: the file."""

import functools
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from harness import serve
from measure import stopwatch
from safetensors import safe_open

with safe_open(sys.argv[1], "np") as file:
    about = json.loads(file.metadata()["descent.description"])
    params = {name.removeprefix("lm."): jnp.asarray(file.get_tensor(name)) for name in file.keys()}
LAYERS, HEADS, WIDTH, CONTEXT = (about[key] for key in ("layers", "heads", "width", "context"))
HEAD, HALF = WIDTH // HEADS, CONTEXT // 2
angles = np.outer(np.arange(CONTEXT), 10000 ** (-np.arange(HEAD // 2) / (HEAD // 2))).astype(np.float32)


def forward(p, cache, tokens, position):
    def norm(name, x):
        return jax.nn.standardize(x, epsilon=1e-5) * p[name + ".weight"] + p[name + ".bias"]

    def rotate(x):
        a, b = jnp.split(x, 2, axis=-1)
        return jnp.concatenate((a * cos - b * sin, a * sin + b * cos), axis=-1)

    cos, sin = (jax.lax.dynamic_slice_in_dim(f(angles), position, len(tokens)) for f in (np.cos, np.sin))
    visible = np.arange(CONTEXT) <= position + np.arange(len(tokens))[:, None]
    x, updated = p["embedding.weight"][tokens], []
    for i, (keys, values) in enumerate(cache):
        q, k, v = (norm(f"{i}.norm1", x) @ p[f"{i}.qkv.weight"]).reshape(-1, 3, HEADS, HEAD).transpose(1, 2, 0, 3)
        keys, values = (jax.lax.dynamic_update_slice_in_dim(old, new, position, 1) for old, new in ((keys, rotate(k)), (values, v)))
        scores = jnp.where(visible, rotate(q) @ keys.swapaxes(1, 2) * HEAD**-0.5, -1e30)
        x += (jax.nn.softmax(scores) @ values).swapaxes(0, 1).reshape(x.shape) @ p[f"{i}.out.weight"]
        x += jax.nn.gelu(norm(f"{i}.norm2", x) @ p[f"{i}.up.weight"]) @ p[f"{i}.down.weight"]
        updated.append((keys, values))
    return updated, norm("norm", x[-1]) @ p["head.weight"] + p["head.bias"]


def write(p, cache, token, position, noise):
    def step(carry, noise):
        cache, token, position = carry
        cache, logits = forward(p, cache, token[None], position)
        token = (logits / 0.8 + noise).argmax()
        return (cache, token, position + 1), token

    (cache, _, _), text = jax.lax.scan(step, (cache, token, position), noise)
    return cache, text


def sample(p, length):
    """A full context starts again from its later half, so the length is at most one context, or more by whole halves."""

    def restart(carry, noise):
        cache, text = carry
        cache, logits = forward(p, cache, text, 0)
        first = (logits / 0.8 + noise[0]).argmax()
        cache, rest = write(p, cache, first, HALF, noise[1:])
        return (cache, jnp.append(first, rest)), rest

    noise = jax.random.gumbel(jax.random.key(0), (length, len(about["alphabet"])))
    cache, text = write(p, [(jnp.zeros((HEADS, CONTEXT, HEAD)),) * 2] * LAYERS, jnp.int32(0), 0, noise[:CONTEXT])
    if length <= CONTEXT:
        return text
    return jax.lax.scan(restart, (cache, text[-HALF:]), noise[CONTEXT:].reshape(-1, HALF, noise.shape[1]))[1]


@functools.cache
def compiled(length):
    return jax.jit(sample, static_argnums=1).lower(params, length).compile()


def generate(length):
    run = compiled(int(length))
    return stopwatch(lambda: jax.block_until_ready(run(params)) is None)


serve(generate)
