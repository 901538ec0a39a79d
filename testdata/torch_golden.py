"""Writes torch.json: the path of torch.optim over 20 steps on a small quartic.

Run from the repository root: python testdata/torch_golden.py > testdata/torch.json
"""
import json

import torch
from torch import optim
from torch.optim import lr_scheduler

STEPS = 20
CASES = {
    "gd": lambda p: optim.SGD(p, lr=0.05),
    "gd-decay": lambda p: optim.SGD(p, lr=0.05, weight_decay=0.1),
    "gd-clip": lambda p: optim.SGD(p, lr=0.05),
    "gd-cosine": lambda p: optim.SGD(p, lr=0.05),
    "gd-step": lambda p: optim.SGD(p, lr=0.05),
    "momentum": lambda p: optim.SGD(p, lr=0.02, momentum=0.8),
    "nesterov": lambda p: optim.SGD(p, lr=0.02, momentum=0.8, nesterov=True),
    "adagrad": lambda p: optim.Adagrad(p, lr=0.1),
    "rmsprop": lambda p: optim.RMSprop(p, lr=0.01),
    "adam": lambda p: optim.Adam(p, lr=0.05),
    "adam-decay": lambda p: optim.Adam(p, lr=0.05, weight_decay=0.1),
    "adam-clip-decay": lambda p: optim.Adam(p, lr=0.05, weight_decay=0.1),
    "gd-clip-decay": lambda p: optim.SGD(p, lr=0.05, weight_decay=0.1),
    "adam-beta1-zero": lambda p: optim.Adam(p, lr=0.05, betas=(0.0, 0.999)),
    "adam-all-zero": lambda p: optim.Adam(p, lr=0.05, betas=(0.0, 0.0), eps=0.0),
    "adamw": lambda p: optim.AdamW(p, lr=0.05, betas=(0.8, 0.95), weight_decay=0.1),
}
SCHEDULES = {
    "gd-cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS),
    "gd-step": lambda o: lr_scheduler.StepLR(o, 6, 0.5),
}


def path(name):
    w = torch.tensor([[1.0, -0.5, 0.25], [2.0, 0.75, -1.5]], dtype=torch.float64, requires_grad=True)
    optimiser = CASES[name]([w])
    schedule = SCHEDULES[name](optimiser) if name in SCHEDULES else None
    for _ in range(STEPS):
        optimiser.zero_grad()
        x = w.flatten()
        ((x**4).sum() / 4 + ((x[1:] - x[:-1] - 1) ** 2).sum() / 2).backward()
        if "clip" in name:
            torch.nn.utils.clip_grad_norm_([w], 2.0)
        optimiser.step()
        if schedule:
            schedule.step()
        yield w.flatten().tolist()


print("{\n" + ",\n".join(f'"{name}": {json.dumps(list(path(name)))}' for name in CASES) + "\n}")
