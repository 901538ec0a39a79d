"""AdamW steps on descent's default transformer, as one compiled scan."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import serve
from measure import stopwatch

CLASSES, LAYERS, HEADS, WIDTH, CONTEXT, BATCH = 65, 4, 4, 128, 64, 12
HEAD = WIDTH // HEADS
random, adamw = np.random.default_rng(0), optax.adamw(1e-3, weight_decay=0.1)
angles = np.outer(np.arange(CONTEXT), 10000 ** (-np.arange(HEAD // 2) / (HEAD // 2))).astype(np.float32)


def weight(inputs, outputs):
    return jnp.asarray(random.normal(0, inputs**-0.5, (inputs, outputs)), jnp.float32)


def new_norm():
    return jnp.ones(WIDTH), jnp.zeros(WIDTH)


def norm(x, gain, bias):
    return jax.nn.standardize(x, epsilon=1e-5) * gain + bias


def rotate(x):
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate((a * np.cos(angles) - b * np.sin(angles), a * np.sin(angles) + b * np.cos(angles)), axis=-1)


def loss(params, tokens):
    embedding, blocks, last_norm, head, bias = params
    x = embedding[tokens[:, :-1].ravel()]
    for norm1, qkv, out, norm2, up, down in blocks:
        q, k, v = (norm(x, *norm1) @ qkv).reshape(BATCH, CONTEXT, 3, HEADS, HEAD).transpose(2, 0, 3, 1, 4)
        scores = jnp.where(np.tri(CONTEXT, dtype=bool), rotate(q) @ rotate(k).swapaxes(2, 3) * HEAD**-0.5, -1e30)
        x += (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape) @ out
        x += jax.nn.gelu(norm(x, *norm2) @ up) @ down
    return optax.softmax_cross_entropy_with_integer_labels(norm(x, *last_norm) @ head + bias, tokens[:, 1:].ravel()).mean()


def scan(params, batches):
    def step(carry, tokens):
        update, state = adamw.update(jax.grad(loss)(carry[0], tokens), carry[1], carry[0])
        return (optax.apply_updates(carry[0], update), state), None

    return jax.lax.scan(step, (params, adamw.init(params)), batches)[0][0]


@functools.cache
def compiled(steps):
    blocks = [
        (new_norm(), weight(WIDTH, 3 * WIDTH), weight(WIDTH, WIDTH), new_norm(), weight(WIDTH, 4 * WIDTH), weight(4 * WIDTH, WIDTH))
        for _ in range(LAYERS)
    ]
    params = (weight(CLASSES, WIDTH), blocks, new_norm(), weight(WIDTH, CLASSES), jnp.zeros(CLASSES))
    batches = jnp.asarray(random.integers(CLASSES, size=(steps, BATCH, CONTEXT + 1)))
    return functools.partial(jax.jit(scan).lower(params, batches).compile(), params, batches)


def step_time(steps):
    run = compiled(int(steps))
    return {"seconds": stopwatch(lambda: jax.block_until_ready(run()) and 0)["seconds"] / int(steps)}


serve(step_time)
