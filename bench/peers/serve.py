"""Classes and their probabilities from the file of a two-class model, for float64 rows. Arguments: the model and the shared matrix.

A network's rows go through in runs that stay in cache. The peers are spared our check for missing values.
"""

import sys

import jax
import numpy as np
import torch
from harness import serve
from measure import read_matrix
from safetensors.numpy import load_file
from scipy.special import expit

jax.config.update("jax_enable_x64", True)
tensors, x = load_file(sys.argv[1]), read_matrix(sys.argv[2])[0].astype(np.float64)
RUN = 2000 if "bias" not in tensors else len(x)


def logits(t, rows, narrow=lambda z: z.astype("float32")):
    if "bias" in t:
        return rows @ t["weight.dense"][0] + t["bias"]
    h = narrow((rows - t["input.centre"]) * t["input.scale"]).clip(t["input.low"], t["input.high"])
    for i in (0, 1):
        h = (h @ t[f"layers.{i}.weight"].T + t[f"layers.{i}.bias"]).clip(0)
    return h @ t["layers.2.weight"][0] + t["layers.2.bias"]


def answers(library, z, sigmoid):
    p = sigmoid(z)
    return z > 0, library.stack((1 - p, p), 1)


def by_numpy():
    z = np.concatenate([logits(tensors, rows) for rows in x.reshape(-1, RUN, x.shape[1])])
    return answers(np, z, expit)[1][0, 1]


in_torch = {name: torch.from_numpy(tensor) for name, tensor in tensors.items()}


@torch.inference_mode()
def by_torch():
    z = torch.cat([logits(in_torch, rows, torch.Tensor.float) for rows in torch.from_numpy(x).split(RUN)])
    return answers(torch, z, torch.sigmoid)[1][0, 1]


in_jax = jax.device_put((tensors, x.reshape(-1, RUN, x.shape[1])))
program = jax.jit(lambda t, runs: answers(jax.numpy, jax.lax.map(lambda rows: logits(t, rows), runs).ravel(), jax.nn.sigmoid))
compiled = program.lower(*in_jax).compile()


def by_jax():
    return np.asarray(jax.block_until_ready(compiled(*in_jax))[1])[0, 1]


serve(by_numpy, by_torch, by_jax)
