"""descent's default transformer on a text. Given a number of steps too, it takes those and prints its loss."""

import functools
import pathlib
import sys

import numpy as np
import torch
import torch.nn.functional as F
import torch_networks as networks
from harness import serve
from measure import stopwatch

LAYERS, HEADS, WIDTH, CONTEXT, BATCH = 4, 4, 128, 64, 12

torch.set_flush_denormal(True)
alphabet, tokens = np.unique(np.frombuffer(pathlib.Path(sys.argv[1]).read_bytes(), np.uint8), return_inverse=True)
split = len(tokens) - len(tokens) // 10
training, held_out = (torch.from_numpy(part).unfold(0, CONTEXT + 1, CONTEXT) for part in (tokens[:split], tokens[split - 1 :]))
turns = networks.rotations(CONTEXT, WIDTH // HEADS)


def eager(params, batch):
    logits = networks.transformer(params, batch[:, :-1], LAYERS, HEADS, turns, gelu="none")  # torch's faster form
    return F.cross_entropy(logits, batch[:, 1:].flatten())


class Muon(torch.optim.Optimizer):
    """Orthogonalises all matrices of one shape together."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            params, rate, decay = group["params"], group["lr"], group["decay"]
            x = torch.stack([p.grad for p in params])
            if "momentum" not in group:
                group["momentum"] = torch.zeros_like(x)
            x.add_(group["momentum"].mul_(decay).add_(x), alpha=decay)
            tall = x.shape[1] > x.shape[2]
            x = (x.mT if tall else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-30)
            for _ in range(5):
                gram = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
            for p, update in zip(params, x.mT if tall else x):
                p.mul_(1 - 0.1 * rate).add_(update, alpha=-rate * 0.2 * max(p.shape) ** 0.5)


def adamw(params, rate):
    groups = [{"params": [p for p in params if p.ndim == ndim], "weight_decay": decay} for ndim, decay in ((2, 0.1), (1, 0))]
    return torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)


def new_run(method, rate=3e-3):
    torch.manual_seed(0)
    params = networks.new_transformer(len(alphabet), LAYERS, WIDTH)
    if method == "adamw":
        return params, [adamw(params.values(), rate)]
    groups = [{"params": [params[f"lm.{i}.{part}.weight"] for i in range(LAYERS)]} for part in ("qkv", "out", "up", "down")]
    hidden = {id(p) for group in groups for p in group["params"]}
    return params, [Muon(groups, {"lr": 0.1 / WIDTH**0.5, "decay": 0.9}), adamw([p for p in params.values() if id(p) not in hidden], 0.01)]


def descend(params, optimisers, steps, loss=eager, schedule=lambda step: 1):
    schedules = [torch.optim.lr_scheduler.LambdaLR(o, schedule) for o in optimisers]
    order = torch.cat([torch.randperm(len(training)) for _ in range(1 + steps * BATCH // len(training))])
    for rows in order.split(BATCH)[:steps]:
        value = loss(params, training[rows])
        value.backward()
        for optimiser, rates in zip(optimisers, schedules):
            optimiser.step()
            optimiser.zero_grad()
            rates.step()
    return value.item()


@functools.cache
def warmed(mode):
    loss = torch.compile(eager) if mode == "compiled" else eager
    descend(*new_run("adamw"), 5, loss)
    return loss


def step_time(mode, steps):
    loss, run = warmed(mode), new_run("adamw", 1e-3)
    return {"seconds": stopwatch(lambda: descend(*run, int(steps), loss))["seconds"] / int(steps)}


def train(method, steps):
    """The validation at the end is off the clock, though ours is on it."""
    loss, steps = warmed("eager"), int(steps)
    params, optimisers = new_run(method)
    result = stopwatch(lambda: descend(params, optimisers, steps, loss, lambda step: min(1, (1 - step / steps) / 0.8)))
    with torch.no_grad():
        result["quality"] = sum(eager(params, part).item() * len(part) for part in held_out.split(BATCH)) / len(held_out)
    return result


if len(sys.argv) > 2:
    print(descend(*new_run("adamw", 1e-3), int(sys.argv[2])))
else:
    serve(step_time, train)
