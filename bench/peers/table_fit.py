"""Fits a logistic model of the column y in a CSV or Parquet file, and prints its mean log loss."""

import sys

import numpy as np
import polars as pl
import scipy.sparse
from sklearn.linear_model import LogisticRegression

path = sys.argv[1]
if path.endswith(".parquet"):
    table = pl.read_parquet(path)
else:
    kinds = pl.scan_csv(path).collect_schema()
    table = pl.read_csv(path, schema={n: pl.Categorical(n) if k == pl.String else pl.Float32 for n, k in kinds.items()})
y = table.drop_in_place("y").to_physical().to_numpy()
texts = [name for name, kind in table.schema.items() if isinstance(kind, pl.Categorical)]
x = table.drop(texts).cast(pl.Float32).to_numpy(order="fortran")
strength = np.inf
if texts:
    x = (x - x.mean(0, dtype=np.float64)) / x.std(0, dtype=np.float64)
    columns, first = [np.broadcast_to(np.arange(x.shape[1], dtype=np.int32), x.shape)], x.shape[1]
    for name in texts:
        codes = table[name].to_physical().to_numpy().astype(np.int32)
        columns.append(codes[:, None] + first)
        first += codes.max() + 1
    indices = np.hstack(columns)
    values = np.hstack([x, np.ones((len(y), len(texts)))])
    x = scipy.sparse.csr_array((values.ravel(), indices.ravel(), np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)))
    strength = 1.0  # some levels have one class only, so this fit needs a penalty too
del table
margins = LogisticRegression(C=strength, solver="newton-cholesky").fit(x, y).decision_function(x)
print(np.logaddexp(0, np.where(y == 1, -margins, margins)).mean(dtype=np.float64))
