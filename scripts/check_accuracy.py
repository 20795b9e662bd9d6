"""Compare `evaluate` with 150-digit arithmetic on random hard designs."""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from check_certificates import random_problem

import jaxridge

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from witnesses import Exact

N = 8


def random_design(rng: np.random.Generator, spectrum: np.ndarray) -> np.ndarray:
    Z = rng.standard_normal((N, len(spectrum)))
    signs, duplicates = np.sign(Z), Z[rng.integers(N, size=N)]
    weighted_rows = Z * 10 ** rng.uniform(-3, 3, (N, 1))
    unrelated_scales = Z * 10 ** rng.uniform(-3, 3, len(spectrum))
    kinds = [
        kind * spectrum**0.5 for kind in (Z, signs, duplicates, weighted_rows, unrelated_scales)
    ]
    paired_columns = kinds[0][:, np.r_[0, 0, 2 : len(spectrum)]]
    return [*kinds, paired_columns][rng.integers(6)]


def check(problems: int) -> tuple[Counter, dict[str, float]]:
    rng, tally, worst = np.random.default_rng(0), Counter[str](), {"bias": 0.0, "variance": 0.0}
    for _ in range(problems):
        problem = random_problem(rng, rng.choice([5, N, 20, 60]), "gaussian")
        spectrum, signal = np.asarray(problem.spectrum), np.asarray(problem.signal)
        exact = Exact(X := random_design(rng, spectrum))
        lam = [(1 - 10 ** -rng.uniform(1, 5)) * exact.pole, 0]
        lam += list(np.geomspace(-exact.pole, 10 * np.sum(X**2), 4))
        truth = np.transpose([exact.risk(spectrum, signal, value) for value in lam])
        for solver in ("eigh", "cholesky"):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* cannot be resolved")
                result = jaxridge.evaluate(problem, X, lam=lam, solver=solver)
            good = result.status.values == 0
            errors = {
                "bias": np.abs(result.bias.values - truth[0])
                / (truth[0] + 1e-24 * problem.null_risk),
                "variance": np.abs(result.unit_variance.values / truth[1] - 1),
            }
            worst = {name: max(worst[name], errors[name][good].max(initial=0)) for name in worst}
            wrong = good & ((errors["bias"] > 1e-6) | (errors["variance"] > 1e-8))
            tally["cells"] += len(lam)
            tally["unresolved"] += int(np.sum(result.status == 2))
            tally["wrong"] += int(np.sum(wrong | (result.status.values == 1)))
    return tally, worst


if __name__ == "__main__":
    found, largest = check(400)
    print(dict(found), {name: f"{error:.1e}" for name, error in largest.items()})
    sys.exit(found["wrong"] > 0)
