"""A run of float32 matrix products. Each function returns one that computes the norm of the result."""

import sys

import jax
import numpy as np
import torch
from harness import serve

m, k, n, repeats = map(int, sys.argv[1:])


def operand(rows, cols):
    i = np.arange(rows * cols)
    return np.sin(i * (i % 1009)).astype(np.float32).reshape(rows, cols)


def norm(result):
    return lambda: np.sqrt((np.asarray(result, np.float64) ** 2).sum())


arrays = operand(m, k), operand(k, n), operand(m, n)
tensors = [torch.tensor(x) for x in arrays]
buffers = [jax.numpy.array(x) for x in arrays[:2]]
compiled = jax.jit(jax.numpy.matmul).lower(*buffers).compile()


def with_torch():
    a, b, c = tensors
    for _ in range(repeats):
        torch.mm(a, b, out=c)
    return norm(c.numpy())


def with_numpy():
    a, b, c = arrays
    for _ in range(repeats):
        np.matmul(a, b, out=c)
    return norm(c)


def with_jax(wait):
    """Waits for "each" product, or only for the "last", so that dispatch overlaps the work."""
    for _ in range(repeats):
        c = compiled(*buffers)
        if wait == "each":
            c.block_until_ready()
    return norm(c.block_until_ready())


serve(with_torch, with_numpy, with_jax)
