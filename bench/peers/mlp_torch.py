"""A shuffled epoch of Adam on an MLP."""

import functools

import torch
import torch.nn.functional as F
import torch_networks as networks
from harness import serve
from measure import read_matrix, stopwatch

torch.set_flush_denormal(True)
load = functools.lru_cache(1)(read_matrix)


def epoch(path, widths, batch, dtype):
    """Takes the shared matrix, widths such as 32-64-1, the batch size, and float32 or float64."""
    widths, dtype = [int(w) for w in widths.split("-")], getattr(torch, dtype)
    torch.set_default_dtype(dtype)
    x, y = map(torch.from_numpy, load(path))
    x, y = x.to(dtype), y.to(dtype if widths[-1] == 1 else torch.long)
    params = networks.new_mlp(widths)
    optimiser = torch.optim.Adam(params.values(), 1e-3, fused=True)

    def steps():
        total = 0
        for rows in torch.randperm(len(y)).split(int(batch)):
            outputs = networks.mlp(params, x.index_select(0, rows))
            loss = F.mse_loss(outputs[:, 0], y[rows]) / 2 if widths[-1] == 1 else F.cross_entropy(outputs, y[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
        return total / len(y)

    return stopwatch(steps)


serve(epoch)
