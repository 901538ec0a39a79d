"""Applies a logistic model to a CSV file and writes what descent predict does, to the null device."""

import os
import sys

import numpy as np
import polars as pl

x = pl.read_csv(sys.argv[1]).drop("y").to_numpy(order="fortran")
p = 1 / (1 + np.exp(-x @ np.linspace(-0.3, 0.3, x.shape[1])))
with open(os.devnull, "wb") as out:
    pl.DataFrame({"prediction": (p > 0.5).astype(np.int8), "p_0": 1 - p, "p_1": p}).write_csv(out)
