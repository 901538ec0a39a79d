"""Writes inference.json, the reference results of TestInferenceMatchesStatsmodelsAndR.

Usage: DESCENT_TESTDATA=DIRECTORY python inference.py > inference.json
Needs statsmodels, and Rscript with MASS.
"""
import io
import json
import os
import re
import subprocess

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

TABLES = os.path.join(os.environ["DESCENT_TESTDATA"], "tables")
cases = []


def read_table(file):
    return pd.read_csv(os.path.join(TABLES, file), keep_default_na=False, na_values=[" "]).dropna()


def convert_name(name):
    return re.sub(r'^[CQ]\("?(.*?)"?\)', r"\1", name).replace("[T.", "=").replace("]", "").replace("Intercept", "intercept")


def round_numbers(values):
    return [float(f"{value:.10g}") for value in values]


def add_case(file, flags, rows, **statistics):
    """rows maps each parameter to its value, standard error, p-value and interval."""
    cases.append({
        "file": file, "flags": flags, "statistics": dict(zip(statistics, round_numbers(statistics.values()))),
        "parameters": {name: round_numbers(row) for name, row in rows.items()},
    })


def list_parameters(fit):
    table = np.column_stack([fit.params, fit.bse, fit.pvalues, fit.conf_int()])
    return dict(zip(map(convert_name, fit.params.index), table))


def select_covariance(data, option):
    if option.startswith("--cluster"):
        return {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(data[option.split()[1]])[0]}}
    return {"--se robust": {"cov_type": "HC1"}, "--se auto": {"scale": "X2"}, "--se classical": {}}[option]


def add_least_squares(file, flags, formula, options):
    data = read_table(file)
    for option in options:
        fit = smf.ols(formula, data).fit(**select_covariance(data, option))
        add_case(file, f"{flags} {option}", list_parameters(fit),
                 deviance=fit.ssr, null_deviance=fit.centered_tss, dispersion=fit.scale, log_likelihood=fit.llf, aic=fit.aic)


def add_glm(file, flags, formula, family, options, exposure=None, subset=None):
    data = read_table(file)
    data = data.query(subset) if subset else data
    for option in options:
        model = smf.glm(formula, data, family=family, exposure=data[exposure] if exposure else None)
        fit = model.fit(atol=0, rtol=1e-12, tol_criterion="params", maxiter=60, **select_covariance(data, option))
        statistics = {"deviance": fit.deviance, "null_deviance": fit.null_deviance}
        if option == "--se auto":  # a quasi-likelihood has no log-likelihood of its own
            statistics["dispersion"] = fit.scale
        else:
            statistics |= {"log_likelihood": fit.llf, "aic": fit.aic}
        add_case(file, f"{flags} {option}", list_parameters(fit), **statistics)


def add_softmax(file, flags, formula, target, options):
    data = read_table(file)
    codes, classes = pd.factorize(data[target], sort=True)
    for option in options:
        fit = smf.mnlogit("code ~ " + formula, data.assign(code=codes)).fit(tol=1e-13, disp=False, **select_covariance(data, option))
        table = np.column_stack([np.ravel(column, order="F") for column in (fit.params, fit.bse, fit.pvalues)] + [fit.conf_int()])
        names = [f"{label}: {convert_name(name)}" for label in classes[1:] for name in fit.params.index]
        add_case(file, f"{flags} {option}", dict(zip(names, table)), deviance=-2 * fit.llf, log_likelihood=fit.llf, aic=fit.aic)


def add_negative_binomial(file, flags, formula):
    """statsmodels' GLM does not estimate the dispersion, and its other model has the observed information."""
    script = f"""fit <- MASS::glm.nb({formula}, read.csv("{TABLES}/{file}"), control = glm.control(1e-14, 200))
        write.csv(cbind(coef(summary(fit))[, -3], confint.default(fit), fit$deviance, fit$null.deviance, 1/fit$theta, logLik(fit), fit$aic))"""
    table = pd.read_csv(io.StringIO(subprocess.check_output(["Rscript", "-e", script], text=True)), index_col=0)
    names = ["intercept"] + [f"{name[:3]}={name[3:]}" for name in table.index[1:]]
    statistics = dict(zip(["deviance", "null_deviance", "dispersion", "log_likelihood", "aic"], table.iloc[0, 5:]))
    add_case(file, flags, dict(zip(names, table.iloc[:, :5].to_numpy())), **statistics)


families, log = sm.families, sm.families.links.Log()
CLASSICAL, ROBUST = "--se classical", "--se robust"
add_least_squares("Salaries.csv.gz", "--target salary", 'salary ~ rank + discipline + Q("yrs.since.phd") + Q("yrs.service") + sex', [CLASSICAL, ROBUST])
add_least_squares("PetersenCL.csv.gz", "--target y --features x", "y ~ x", [CLASSICAL, ROBUST, "--cluster firm", "--cluster year"])
add_glm("quine.csv.gz", "--target Days --loss poisson", "Days ~ Eth + Sex + Age + Lrn", families.Poisson(), [CLASSICAL, "--se auto", ROBUST])
add_negative_binomial("quine.csv.gz", "--target Days --loss negative-binomial", "Days ~ Eth + Sex + Age + Lrn")
add_glm("Insurance.csv.gz", "--target Claims --loss poisson --exposure Holders --categorical District",
        "Claims ~ C(District) + Group + Age", families.Poisson(), [CLASSICAL, ROBUST], "Holders")
CAR_FLAGS, CAR_TERMS = "--features veh_value,veh_body,gender --loss", "veh_value + veh_body + gender"
add_glm("dataCar.csv.gz", f"--target numclaims --exposure exposure {CAR_FLAGS} poisson", "numclaims ~ " + CAR_TERMS, families.Poisson(), [CLASSICAL], "exposure")
add_glm("dataCar.csv.gz", "--target claimcst0 --exposure exposure --features veh_value,area --loss tweedie", "claimcst0 ~ veh_value + area",
        families.Tweedie(log, 1.5), [CLASSICAL, "--cluster veh_body"], "exposure")
add_glm("dataCar.csv.gz", "--target claimcst0 --weights clm --features veh_value,area --loss gamma", "claimcst0 ~ veh_value + area",
        families.Gamma(log), [CLASSICAL, ROBUST], subset="clm == 1")
TELCO = "Telco-Customer-Churn.csv"
add_glm(TELCO, "--target Churn --features tenure,TotalCharges,Contract,InternetService", "I(1 * (Churn == 'Yes')) ~ tenure + TotalCharges + Contract + InternetService",
        families.Binomial(), [CLASSICAL, ROBUST, "--cluster MonthlyCharges"])
add_softmax(TELCO, "--target Contract --features TotalCharges,Partner", "TotalCharges + Partner", "Contract", [CLASSICAL, ROBUST, "--cluster tenure"])
print("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]")
