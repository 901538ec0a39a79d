"""Rosenbrock's function, as a whole process."""

from scipy.optimize import minimize, rosen, rosen_der

print(minimize(rosen, [-1.2, 1], jac=rosen_der, method="L-BFGS-B").fun)
