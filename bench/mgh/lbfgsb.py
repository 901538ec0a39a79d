"""Runs scipy's L-BFGS-B on a function that the calling process evaluates.

The first line in is the start. Each line out is a point, answered by the loss and the
gradient, until one that says "done", then whether scipy claims success, its
count of evaluations and its loss.
"""
import sys

import numpy as np
from scipy.optimize import minimize


def numbers(line):
    return np.array(line.split(), dtype=float)


def objective(x):
    print(*x.tolist(), flush=True)
    answer = numbers(sys.stdin.readline())
    return answer[0], answer[1:]


options = {"ftol": 0, "gtol": 0} if "--tight" in sys.argv else {}
res = minimize(objective, numbers(sys.stdin.readline()), jac=True, method="L-BFGS-B", options=options)
print("done", int(res.success), res.nfev, float(res.fun), flush=True)
