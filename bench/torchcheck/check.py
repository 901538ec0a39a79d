"""Loads descent's model files in PyTorch, and compares outputs, gradients and AdamW steps with descent's own.

Run it with any Python that has torch and safetensors: python bench/torchcheck/check.py
"""

import json
import pathlib
import subprocess
import sys
import tempfile

import torch
from safetensors import safe_open
from safetensors.torch import load_file

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "peers"))
import torch_networks as networks  # noqa: E402

TOLERANCE = 2e-5  # of each tensor's norm
STEP_TOLERANCE = 1e-3  # of the distance that each tensor moved, which is small beside its rounding


def description(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["descent.description"])


def error(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


def scaled(file, x):
    """The inputs of an MLP's first layer, given a table's numbers."""
    z = ((x.double() - file["input.centre"]) * file["input.scale"]).clamp(file["input.low"], file["input.high"])
    knee = file["input.knee"]
    return torch.where(z.abs() > knee, z.sign() * knee * (1 + (z.abs() / knee).log()), z).float()


def check_mlp(stem):
    file, expected = load_file(f"{stem}.safetensors"), load_file(f"{stem}.expected.safetensors")
    params = {name: tensor.t().contiguous() for name, tensor in file.items() if name.startswith("layers.")}
    probabilities = networks.mlp(params, scaled(file, expected["inputs"])).softmax(1)
    predicts = report(stem, "predictions", error(expected["probabilities"], probabilities), TOLERANCE)
    return check(stem, params, networks.mlp) and predicts


def check_transformer(stem):
    size = description(f"{stem}.safetensors")
    turns = networks.rotations(size["context"], size["width"] // size["heads"])

    def forward(params, tokens):
        return networks.transformer(params, tokens.long(), size["layers"], size["heads"], turns)

    return check(stem, load_file(f"{stem}.safetensors"), forward)


def report(stem, what, found, limit):
    print(f"{stem.name:12} {what:15} relative error {found:.1e}  {'ok' if found <= limit else 'WRONG'}")
    return found <= limit


def check(stem, start, forward):
    expected = load_file(f"{stem}.expected.safetensors")
    settings = description(f"{stem}.expected.safetensors")
    params = networks.trainable({name: tensor.clone() for name, tensor in start.items()})
    groups = [
        {"params": [p for p in params.values() if p.ndim == 2], "weight_decay": settings["weight_decay"]},
        {"params": [p for p in params.values() if p.ndim < 2], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=settings["rate"], eps=settings["epsilon"])
    results = []
    for step in range(settings["steps"]):
        optimiser.zero_grad()
        outputs = forward(params, expected["inputs"])
        torch.nn.functional.cross_entropy(outputs, expected["labels"].long()).backward()
        if step == 0:
            results.append(("outputs", error(expected["outputs"], outputs), TOLERANCE))
            results.append(("gradients", max(error(expected["gradient." + n], p.grad) for n, p in params.items()), TOLERANCE))
        optimiser.step()
    moved = max(error(expected["trained." + n] - start[n], p - start[n]) for n, p in params.items())
    results.append((f"{settings['steps']} AdamW steps", moved, STEP_TOLERANCE))
    return all([report(stem, *result) for result in results])


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        subprocess.run(["go", "run", ".", folder], cwd=HERE, check=True)
        return all([check_mlp(folder / "mlp"), check_transformer(folder / "transformer")])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
