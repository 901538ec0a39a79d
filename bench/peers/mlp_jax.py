"""A shuffled epoch of Adam on an MLP, as one compiled scan. Arguments as in mlp_torch.py."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import serve
from measure import read_matrix, stopwatch

adam = optax.adam(1e-3)


def loss(params, x, y):
    for w, b in params[:-1]:
        x = jax.nn.relu(x @ w + b)
    z = x @ params[-1][0] + params[-1][1]
    return (optax.l2_loss(z[:, 0], y) if z.shape[1] == 1 else optax.softmax_cross_entropy_with_integer_labels(z, y)).mean()


@jax.jit
def scan(params, x, y, batches):
    def step(carry, rows):
        value, gradient = jax.value_and_grad(loss)(carry[0], x[rows], y[rows])
        update, state = adam.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], update), state), value

    return jax.lax.scan(step, (params, adam.init(params)), batches)


@functools.lru_cache(1)
def compiled(path, widths, batch, dtype):
    jax.config.update("jax_enable_x64", dtype == "float64")
    x, y = read_matrix(path)
    widths, random = [int(w) for w in widths.split("-")], np.random.default_rng(0)
    x, y = jnp.asarray(x, dtype), jnp.asarray(y, dtype if widths[-1] == 1 else jnp.int32)
    start = [(jnp.asarray(random.uniform(-1, 1, (a, b)) * (3 / a) ** 0.5, dtype), jnp.zeros(b, dtype)) for a, b in zip(widths, widths[1:])]

    def steps():
        batches = random.permutation(len(y))[: len(y) // batch * batch].reshape(-1, batch)  # it is spared the last, short batch
        return np.asarray(scan(start, x, y, batches)[1]).mean()

    steps()
    return steps


def epoch(path, widths, batch, dtype):
    return stopwatch(compiled(path, widths, int(batch), dtype))


serve(epoch)
