"""Curves by MINPACK, with analytic Jacobians in the column order that spares it a transpose."""

import sys

import numpy as np
from harness import serve
from measure import fastest
from scipy.optimize import curve_fit
from scipy.special import huber

rows = np.fromfile(sys.argv[1], np.int64, 1)[0]
y = np.fromfile(sys.argv[1], np.float64, rows, offset=16)
times = np.fromfile(sys.argv[1], np.float32, offset=16 + 8 * rows).astype(np.float64)
start = [float(v) for v in sys.argv[2].split(",")]
ones = np.ones(rows)


def fit(variant, model, jacobian):
    """Times the fastest of as many fits as take a twentieth of a second. Only the trust-region method has variants."""
    options = {"jac": jacobian, "col_deriv": True}
    if variant:
        options = {"jac": lambda *args: jacobian(*args).T, "method": "trf"}
        options |= {"loss": "huber", "f_scale": 0.15} if variant == "huber" else {"bounds": ([0] + [-np.inf] * 4, [2.5] + [np.inf] * 4)}
    found = []
    result = fastest(lambda: found.append(curve_fit(model, times, y, start, check_finite=False, **options)[0]) or 0)
    result["quality"] = float(huber(0.15 if variant == "huber" else 1e300, model(times, *found[0]) - y).mean())
    return result


def decays(variant):
    def jacobian(t, a, b, c, d, e):
        fast, slow = np.exp(-b * t), np.exp(-d * t)
        return np.array([fast, -a * t * fast, slow, -c * t * slow, ones])

    return fit(variant, lambda t, a, b, c, d, e: a * np.exp(-b * t) + c * np.exp(-d * t) + e, jacobian)


def peak(variant):
    def jacobian(t, a, b, c, d, e):
        u = (t - b) / c
        bell = np.exp(-0.5 * u * u)
        shift = a / c * bell * u
        return np.array([bell, shift, shift * u, t, ones])

    return fit(variant, lambda t, a, b, c, d, e: a * np.exp((t - b) ** 2 * (-0.5 / c**2)) + d * t + e, jacobian)


def saturation(variant):
    return fit(variant, lambda t, a, b: a * t / (b + t), lambda t, a, b: np.array([t / (b + t), -a * t / (b + t) ** 2]))


def spectrum(variant):
    def peaks(t, p):
        a, b, c = np.reshape(p, (-1, 3)).T[:, :, None]
        u = (t - b) / c
        return a, c, u, np.exp(-u * u)

    def model(t, *p):
        a, _, _, bell = peaks(t, p)
        return a[:, 0] @ bell

    def jacobian(t, *p):
        a, c, u, bell = peaks(t, p)
        shift = 2 * a / c * bell * u
        return np.stack([bell, shift, shift * u], 1).reshape(len(p), -1)

    return fit(variant, model, jacobian)


serve(decays, peak, saturation, spectrum)
