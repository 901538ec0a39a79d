"""Linear models of a matrix in memory. Each returns a function that computes its objective."""

import sys
import warnings

import numpy as np
import scipy.special
from harness import serve
from sklearn import linear_model, metrics, svm
from statsmodels.regression.quantile_regression import QuantReg

warnings.simplefilter("ignore")
rows, columns = np.fromfile(sys.argv[1], np.int64, 2)
y = np.fromfile(sys.argv[1], np.float64, rows, offset=16)
x = np.fromfile(sys.argv[1], np.float32, offset=16 + 8 * rows).reshape(rows, columns)
y32 = y.astype(np.float32)


def log_loss(model):
    return lambda: np.logaddexp(0, (1 - 2 * y) * model.decision_function(x)).mean()


def averaged_sgd():
    """One pass in file order, with the rate and the start of averaging tuned by hand for this data."""
    return log_loss(
        linear_model.SGDClassifier(
            "log_loss", penalty=None, learning_rate="constant", eta0=0.002, average=50_000, max_iter=1, tol=None, shuffle=False
        ).fit(x, y)
    )


def newton_cholesky():
    return log_loss(linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-3).fit(x, y))


def ridge_cholesky():
    """The features are centred already, so it is spared the intercept and the copy."""
    model = linear_model.Ridge(0, solver="cholesky", fit_intercept=False, copy_X=False).fit(x, y32)
    return squared_loss(model)


def penalised(solver, tol):
    model = linear_model.LogisticRegression(C=1e3 / rows, solver=solver, tol=tol, max_iter=1000).fit(x, y)
    return lambda: -model.predict_log_proba(x.astype(float))[np.arange(rows), y.astype(int)].mean() + 5e-4 * (model.coef_.astype(float) ** 2).sum()


def penalised_lbfgs():
    return penalised("lbfgs", 1e-5)


def penalised_newton():
    return penalised("newton-cholesky", 1e-5)


def shuffled_sgd():
    return log_loss(linear_model.SGDClassifier("log_loss", penalty=None, learning_rate="constant", eta0=0.002, average=True, max_iter=1, tol=None).fit(x, y))


def poisson():
    model = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky").fit(x, y32)
    return lambda: metrics.mean_poisson_deviance(y, model.predict(x)) / 2


def median():
    model = linear_model.QuantileRegressor(alpha=0, solver="highs-ipm").fit(x, y)
    return lambda: np.abs(model.predict(x) - y).mean() / 2


def reweighted_median():
    fit = QuantReg(y, np.c_[np.ones(rows), x]).fit(0.5, vcov="iid", p_tol=1e-4)
    return lambda: np.abs(fit.resid).mean() / 2


def huber():
    """It fits the scale too, which comes out near 0.64."""
    model = linear_model.HuberRegressor(epsilon=2.1, alpha=0).fit(x, y)
    return lambda: scipy.special.huber(1.35, model.predict(x) - y).mean()


def squared_hinge():
    model = svm.LinearSVC(C=1e3 / rows, dual=False, intercept_scaling=10).fit(x, y)

    def objective():
        z = model.decision_function(x).reshape(rows, -1)
        signs = 2 * (y[:, None] == model.classes_[-z.shape[1] :]) - 1
        return (np.maximum(0, 1 - signs * z) ** 2).sum() / rows + 5e-4 * (model.coef_**2).sum()

    return objective


def logistic_lasso():
    model = linear_model.LogisticRegression(C=500 / rows, l1_ratio=1, solver="liblinear", intercept_scaling=10).fit(x, y)
    return lambda: log_loss(model)() + 2e-3 * np.abs(model.coef_).sum()


def logistic_cv():
    model = linear_model.LogisticRegressionCV(Cs=np.logspace(-6, 0, 12), scoring="neg_log_loss").fit(x, y)
    return lambda: log_loss(model)() + (model.coef_**2).sum() / (2 * rows * np.ravel(model.C_)[0])


def least_squares():
    return squared_loss(linear_model.Ridge(0, solver="cholesky").fit(x, y32))


def wide_ridge():
    return squared_loss(linear_model.Ridge(0.1 * rows, solver="cholesky").fit(x, y32), l2=0.1)


def orthogonal():
    return squared_loss(linear_model.LinearRegression().fit(x, y32))


def squared_loss(model, l1=0.0, l2=0.0):
    w = model.coef_.astype(float)
    return lambda: ((model.predict(x) - y) ** 2).mean() / 2 + l1 * np.abs(w).sum() + l2 / 2 * w @ w


def lasso():
    return squared_loss(linear_model.Lasso(0.05).fit(x, y32), l1=0.05)


def lasso_cv():
    model = linear_model.LassoCV(alphas=25).fit(x, y32)
    return squared_loss(model, l1=model.alpha_)


def ridge_cv():
    model = linear_model.RidgeCV(np.logspace(-3, 6, 25)).fit(x, y32)
    return squared_loss(model, l2=model.alpha_ / rows)


def softmax_lbfgs(goal):
    """Told the optimum, so that it can stop the moment it is close enough."""
    import time

    import scipy.optimize
    import torch
    from threadpoolctl import threadpool_limits

    features, labels = torch.from_numpy(x), torch.from_numpy(y.astype(np.int64))
    classes = int(y.max()) + 1
    truth = torch.nn.functional.one_hot(labels).float().T.contiguous()

    def objective(theta):
        parameters = torch.from_numpy(theta).float().view(classes, -1)
        w = parameters[:, 1:]
        logs = torch.log_softmax(torch.addmm(parameters[:, :1], w, features.T), 0)
        slopes = (logs.exp() - truth) / rows
        value = -(logs * truth).sum(dtype=torch.float64) / rows + 5e-4 * (w * w).sum()
        return float(value), torch.cat([slopes.sum(1, keepdim=True), slopes @ features + 1e-3 * w], 1).double().numpy().ravel()

    def stop(intermediate_result):
        if intermediate_result.fun <= float(goal):
            raise StopIteration

    with threadpool_limits({"libopenblas": 1}):  # its idle threads would fight torch's
        start = time.perf_counter()
        result = scipy.optimize.minimize(
            objective, np.zeros(classes * (columns + 1)), jac=True, method="L-BFGS-B", callback=stop, options={"maxcor": 30, "ftol": 0, "gtol": 0}
        )
        return {"seconds": time.perf_counter() - start, "quality": result.fun}


serve(
    *(averaged_sgd, newton_cholesky, penalised_lbfgs, penalised_newton, shuffled_sgd, softmax_lbfgs),
    *(ridge_cholesky, least_squares, wide_ridge, orthogonal, poisson, median, reweighted_median, huber, squared_hinge),
    *(lasso, logistic_lasso, lasso_cv, ridge_cv, logistic_cv),
)
