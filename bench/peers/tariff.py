"""Fits a tariff with glum, and prints its objective. Given only a path and no model, it serves fits alone."""

import sys

import numpy as np
import polars as pl
from glum import GeneralizedLinearRegressor, TweedieDistribution
from harness import serve

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
FACTORS = ["body", "vehicle_age", "gender", "area", "age", "district"]


def read_policies(path):
    table = pl.read_csv(path, infer_schema_length=10_000, schema_overrides={name: pl.Categorical for name in FACTORS})
    return table.to_pandas()


def fit_tariff(table, formula, family, l1, l2):
    """Fits the model, and returns a function that computes its objective."""
    target, terms = formula.split(" ~ ")
    l1, l2 = float(l1), float(l2)
    offset = None if family == "gamma" else np.log(table["years"].to_numpy())
    distribution = TweedieDistribution(POWERS[family])
    model = GeneralizedLinearRegressor(
        family=distribution, link="log", alpha=l1 + l2, l1_ratio=float(l1 > 0), formula=terms, drop_first=l1 + l2 == 0
    )
    y = table[target].to_numpy(np.float64)
    model.fit(table, y, offset=offset)

    def compute_objective():
        deviance = distribution.deviance(y, model.predict(table, offset=offset))
        return deviance / (2 * len(y)) + l1 * np.abs(model.coef_).sum() + l2 / 2 * model.coef_ @ model.coef_

    return compute_objective


policies = read_policies(sys.argv[1])


def fit(*model):
    return fit_tariff(policies, *model)


if len(sys.argv) > 2:
    print(fit(*sys.argv[2:])())
else:
    serve(fit)
