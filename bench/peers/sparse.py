"""Linear models of sparse features. Each returns a function that computes its objective."""

import sys
import warnings

import numpy as np
import polars as pl
import scipy.sparse
from harness import serve
from sklearn import datasets, linear_model, svm

warnings.simplefilter("ignore")
path = sys.argv[1]
if path.endswith(".svm"):
    x, y = datasets.load_svmlight_file(path)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    by_column, rows = x.tocsc(), len(y)


def penalty(model, l1=0.0, l2=0.0):
    return l1 * np.abs(model.coef_).sum() + l2 / 2 * (model.coef_**2).sum()


def log_loss(model):
    return -model.predict_log_proba(x)[np.arange(rows), np.searchsorted(model.classes_, y)].mean()


def logistic_lasso():
    model = linear_model.LogisticRegression(C=1e4 / rows, l1_ratio=1, solver="liblinear", intercept_scaling=10).fit(x, y)
    return lambda: log_loss(model) + penalty(model, l1=1e-4)


def lasso():
    model = linear_model.Lasso(1e-4).fit(by_column, y)
    return lambda: ((model.predict(x) - y) ** 2).mean() / 2 + penalty(model, l1=1e-4)


def squared_hinge():
    model = svm.LinearSVC(C=5e4 / rows, tol=1e-2).fit(x, y)
    return lambda: (np.maximum(0, 1 - (2 * y - 1) * model.decision_function(x)) ** 2).mean() + penalty(model, l2=2e-5)


def softmax_saga():
    model = linear_model.LogisticRegression(C=5e4 / rows, solver="saga", tol=1e-2).fit(x, y)
    return lambda: log_loss(model) + penalty(model, l2=2e-5)


def levels():
    table = pl.read_csv(path)
    n, parts = len(table), [table.select("a", "b", "c").to_numpy()]
    for name in "user", "shop":
        codes = table[name].cast(pl.Categorical).to_physical().to_numpy()
        parts.append(scipy.sparse.csr_matrix((np.ones(n), codes, np.arange(n + 1))))
    features, target = scipy.sparse.hstack(parts, "csr"), table["y"].to_numpy()
    model = linear_model.Ridge(1e-6 * n, solver="sparse_cg").fit(features, target)
    return lambda: ((model.predict(features) - target) ** 2).mean() / 2 + penalty(model, l2=1e-6)


serve(logistic_lasso, lasso, squared_hinge, softmax_saga, levels)
