"""A 64,32 network on very many sparse features. Arguments: the training and test files, LIBSVM or CSV. Only fits are timed."""

import sys
import warnings

import numpy as np
import pandas as pd
import scipy.sparse
import torch
import torch.nn.functional as F
from harness import serve
from measure import stopwatch
from sklearn.datasets import load_svmlight_files
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor

warnings.simplefilter("ignore")
torch.set_flush_denormal(True)
CLASSIFIES = sys.argv[1].endswith(".svm")
if CLASSIFIES:  # every row has as many entries
    first, first_y, second, second_y = load_svmlight_files(sys.argv[1:3], dtype=np.float32)
    n, y, rows = len(first_y), np.concatenate((first_y, second_y)) > 0, scipy.sparse.vstack((first, second))
    indices = np.unique(rows.indices, return_inverse=True)[1].reshape(len(y), -1)
    values, numbers = (rows.data / rows.data.mean()).reshape(len(y), -1), np.zeros((len(y), 0))
else:
    first, second = map(pd.read_csv, sys.argv[1:3])
    n, table = len(first), pd.concat((first, second))
    y, indices = table.pop("y").to_numpy(), pd.factorize(table.pop("shop"))[0][:, None]
    values, numbers = np.ones(indices.shape), table.to_numpy()
y, values, numbers = (a.astype(np.float32) for a in (y, values, numbers))


def by_torch(epochs, batch, rate):
    """Sparse AdaGrad for the bag and fused Adam for the rest, both with a falling rate."""
    torch.manual_seed(0)
    i, v, x, target = map(torch.from_numpy, (indices, values, numbers, y))
    loss = F.binary_cross_entropy_with_logits if CLASSIFIES else F.mse_loss
    rest = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    dense, bag = torch.nn.Linear(x.shape[1], 64), None

    def outputs(rows):
        return rest(bag(i[rows], per_sample_weights=v[rows]) + dense(x[rows]))[:, 0]

    def fit():
        nonlocal bag
        bag = torch.nn.EmbeddingBag.from_pretrained(torch.zeros(indices.max() + 1, 64), freeze=False, mode="sum", sparse=True)
        torch.nn.init.uniform_(dense.bias, 0, 0.1)
        batches = torch.cat([torch.randperm(n) for _ in range(int(epochs))]).split(int(batch))
        optimisers = [torch.optim.Adagrad(bag.parameters(), float(rate), eps=1e-4), torch.optim.Adam([*dense.parameters(), *rest.parameters()], 0.01, fused=True)]
        schedules = [torch.optim.lr_scheduler.LinearLR(o, 1, 0, len(batches)) for o in optimisers]
        for rows in batches:
            loss(outputs(rows), target[rows]).backward()
            for optimiser, schedule in zip(optimisers, schedules):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
        return 0

    result = stopwatch(fit)
    with torch.no_grad():
        return result | {"quality": loss(outputs(slice(n, None)), target[n:]).item() ** (1 if CLASSIFIES else 0.5)}


def by_sklearn(epochs):
    levels = scipy.sparse.csr_array((values[:, 0], indices[:, 0], np.arange(len(y) + 1)))
    x = scipy.sparse.hstack((scipy.sparse.csr_array(numbers), levels), "csr")
    model = MLPRegressor(hidden_layer_sizes=(64, 32), batch_size=2048, learning_rate_init=0.01, max_iter=int(epochs), random_state=0)
    return stopwatch(lambda: model.fit(x[:n], y[:n]).loss_) | {"quality": float(root_mean_squared_error(y[n:], model.predict(x[n:])))}


serve(by_torch, by_sklearn)
