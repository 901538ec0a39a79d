"""Named methods, each as one compiled scan or fused call a step."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from harness import serve
from measure import fastest
from scipy.optimize import Bounds, leastsq, minimize

jax.config.update("jax_enable_x64", True)
RATE = 1e-4
OPTIMISERS = {
    "gd": optax.sgd(RATE),
    "momentum": optax.sgd(RATE, 0.9),
    "nesterov": optax.sgd(RATE, 0.9, nesterov=True),
    "adagrad": optax.adagrad(RATE, 0, 1e-20),
    "rmsprop": optax.rmsprop(RATE, 0.99, eps_in_sqrt=False),
    "adam": optax.adam(RATE),
    "adamw": optax.adamw(RATE, weight_decay=0.1),
    "prodigy": optax.contrib.prodigy(lambda t: 0.01 * (1 - 0.9 ** (t + 1)) / (1 - 0.999 ** (t + 1)) ** 0.5),  # undoes a bias correction that the paper lacks
    "muon": optax.contrib.muon(RATE, consistent_rms=0.2),
}


tree = optax.tree


def curvatures(side):
    return 10 ** (3 * np.sin(np.arange(side * side, dtype=float) ** 2))


def adaptive_gd(gradient, state):
    x, g, rate, last = state
    moved = tree.add_scale(x, -rate, g)
    new = gradient(moved)
    growth = jnp.where(last > 0, jnp.sqrt(1 + rate / last), 1e4)
    return moved, new, jnp.minimum(growth * rate, rate * tree.norm(g) / (2 * tree.norm(tree.sub(new, g)))), rate


def fista(gradient, state):
    x, move, t = state
    following = (1 + jnp.sqrt(1 + 4 * t * t)) / 2
    ahead = tree.add_scale(x, (t - 1) / following, move)
    g = gradient(ahead)
    moved = tree.add_scale(ahead, -RATE, g)
    move = tree.sub(moved, x)
    return moved, move, jnp.where(tree.vdot(g, move) > 0, 1.0, following)


def stepper(name, gradient, x):
    if name == "adaptive-gd":
        return functools.partial(adaptive_gd, gradient), (x, gradient(x), 1e-3 * tree.norm(x) / tree.norm(gradient(x)), 0.0)
    if name == "fista":
        return functools.partial(fista, gradient), (x, tree.zeros_like(x), 1.0)

    def step(state):
        update, inner = OPTIMISERS[name].update(gradient(state[0]), state[1], state[0])
        return optax.apply_updates(state[0], update), inner

    return step, (x, OPTIMISERS[name].init(x))


@functools.lru_cache(1)
def compiled(name, side, steps):
    c = jnp.asarray(curvatures(side).reshape((side, side) if name == "muon" else -1))
    x = jnp.ones_like(c)

    @jax.jit
    def run(c, x):
        step, state = stepper(name, lambda x: c * x, x)
        x = jax.lax.scan(lambda state, _: (step(state), None), state, length=steps)[0][0]
        return (c * x * x).mean() / 2

    run(c, x)
    return lambda: run(c, x)


def scanned(name, side, steps):
    return fastest(compiled(name, int(side), int(steps)))


def fused(name, side, steps):
    c = torch.from_numpy(curvatures(int(side)))

    def run():
        x = torch.ones_like(c)
        x.grad, optimiser = torch.empty_like(x), {"gd": torch.optim.SGD, "adam": torch.optim.Adam}[name]([x], lr=RATE, fused=True)
        for _ in range(int(steps)):
            torch.mul(c, x, out=x.grad)
            optimiser.step()
        return (c * x * x).mean() / 2

    return fastest(run)


def bounded(n):
    def objective(x):
        a, b, grad = 1 - x[0::2], x[1::2] - x[0::2] ** 2, np.empty_like(x)
        grad[0::2], grad[1::2] = -2 * a - 400 * x[0::2] * b, 200 * b
        return a @ a + 100 * (b @ b), grad

    n = int(n)
    start, box = np.tile([-1.2, 1], n // 2), Bounds(np.full(n, -2.0), 1 + np.sin(np.arange(n)) / 2)
    return fastest(lambda: minimize(objective, start, jac=True, method="L-BFGS-B", bounds=box).fun)


def levenberg(n):
    n = int(n)
    rows = np.sin(np.arange(10.0 * n * n) ** 2).reshape(-1, n) / n**0.5
    columns, y = rows.T.copy(), np.tanh(rows.sum(1)) + np.sin(np.arange(10 * n)) / 10

    def fit():
        x, _ = leastsq(lambda x: np.tanh(rows @ x) - y, np.zeros(n), Dfun=lambda x: columns * (1 - np.tanh(rows @ x) ** 2), col_deriv=True)
        return ((np.tanh(rows @ x) - y) ** 2).sum() / 2

    return fastest(fit)


serve(scanned, fused, bounded, levenberg)
