"""Independent routes to the values under test, and designs that are hard to get right."""

import mpmath
import numpy as np


def dense_risk(X, spectrum, signal, lam):
    """B and V from the estimator's own matrix, for well-conditioned designs."""
    n, p = X.shape
    if p > n:
        estimator = X.T @ np.linalg.inv(X @ X.T + lam * np.eye(n))
        misfit = signal - estimator @ X @ signal
    else:
        inverse = np.linalg.inv(X.T @ X + lam * np.eye(p))
        estimator, misfit = inverse @ X.T, lam * inverse @ signal
    return spectrum @ misfit**2, spectrum @ (estimator**2).sum(1)


class Exact:
    """The same in 150 digits, through the non-zero eigenvalues of XXᵀ."""

    def __init__(self, X, digits=150):
        self.mp = mpmath.mp.clone()
        self.mp.dps = digits
        self.X = self.mp.matrix(X.tolist())
        values, vectors = self.mp.eigsy(self.X * self.X.T)
        self.eigenvalues = [max(value, 0) for value in values]
        kept = [i for i, value in enumerate(values) if value > max(values) / 10 ** (digits - 20)]
        self.values = [values[i] for i in kept]
        self.loadings = self.X.T * self.mp.matrix(np.array(vectors.tolist())[:, kept].tolist())
        self.pole = -float(min(self.values))

    def estimator_loadings(self, lam):
        return self.loadings * self.mp.diag([1 / (value + lam) for value in self.values])

    def risk(self, spectrum, signal, lam):
        damped, theta = self.estimator_loadings(lam), self.mp.matrix(signal.tolist())
        misfit = theta - damped * (self.loadings.T * theta)
        bias = sum(
            weight * error**2 for weight, error in zip(spectrum.tolist(), misfit, strict=True)
        )
        rows = zip(spectrum.tolist(), damped.tolist(), strict=True)
        return float(bias), float(sum(weight * sum(x**2 for x in row) for weight, row in rows))


def gaussian(spectrum, n, seed=0):
    return np.random.default_rng(seed).standard_normal((n, len(spectrum))) * np.sqrt(spectrum)


def hard_cases(n=12, p=30):
    """name → (X, spectrum, signal). All wide ones share a shape, and so one compilation."""
    i = np.arange(1.0, p + 1)
    spectra = {
        "power law": 1 / i,
        "exp(-i)": np.exp(-i),
        "exp(-3i)": np.exp(-3 * i),
        "i^-8": i**-8,
        "spikes of 1e12": np.where(i <= 3, 1e12, 1.0),
        "zero eigenvalues": np.where(i <= n - 4, 1 / i, 0.0),
        "scale 1e100": 1e100 / i**2,
        "scale 1e-100": 1e-100 / i**2,
        "p = n": 1 / i[:n],
        "steep, p = n": np.exp(-3 * i[:n]),
        "p < n": 1 / i[: n // 2],
        "steep, p < n": i[: n // 2] ** -16,
    }
    signal = np.random.default_rng(1).standard_normal(p)
    cases = {name: (gaussian(s, n), s, signal[: len(s)]) for name, s in spectra.items()}
    for name in ("power law", "exp(-3i)"):
        X, spectrum, _ = cases[name]
        cases[f"duplicate rows, {name}"] = (X[np.arange(n) // 2], spectrum, signal)
    X, spectrum, _ = cases["spikes of 1e12"]
    cases["signal on the spikes"] = (X, spectrum, signal * (i <= 3))
    return cases


def assert_risk_close(bias, variance, expected, null_risk):
    np.testing.assert_allclose(variance, expected[1], rtol=1e-8)
    np.testing.assert_allclose(bias, expected[0], rtol=1e-6, atol=1e-30 * null_risk)
