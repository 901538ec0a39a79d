"""Adam with a decaying rate on Fashion-MNIST, as one compiled scan. Arguments: the training and test files."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import serve
from measure import read_matrix

WIDTHS = [784, 256, 128, 10]
(x, y), (test_x, test_y) = read_matrix(sys.argv[1]), read_matrix(sys.argv[2])
x, y, random = jnp.asarray(x), jnp.asarray(y, jnp.int32), np.random.default_rng(0)
start = [(jnp.asarray(random.uniform(-1, 1, (a, b)) * (3 / a) ** 0.5, jnp.float32), jnp.zeros(b)) for a, b in zip(WIDTHS, WIDTHS[1:])]


def logits(params, x):
    for w, b in params[:-1]:
        x = jax.nn.relu(x @ w + b)
    return x @ params[-1][0] + params[-1][1]


@jax.jit
def scan(params, x, y, batches, rate):
    adam = optax.adam(lambda step: rate * (1 - step / len(batches)))

    def step(carry, rows):
        gradient = jax.grad(lambda p: optax.softmax_cross_entropy_with_integer_labels(logits(p, x[rows]), y[rows]).mean())(carry[0])
        update, state = adam.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], update), state), None

    return jax.lax.scan(step, (params, adam.init(params)), batches)[0][0]


def train(epochs, batch, rate):
    """The first call with new sizes also compiles."""
    order, epochs, batch = np.random.default_rng(0), int(epochs), int(batch)
    batches = np.concatenate([order.permutation(len(y))[: len(y) // batch * batch] for _ in range(epochs)]).reshape(-1, batch)
    params = jax.block_until_ready(scan(start, x, y, batches, float(rate)))
    return lambda: (np.asarray(logits(params, test_x)).argmax(1) == test_y).mean()


serve(train)
