"""Test the per-sample bounds on random problems: all designs, steep spectra, negative penalties."""

import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

import jaxridge

DESIGNS = ("gaussian", "rademacher", "uniform", "sphere", "cosine", "legendre", "student_t")
SPLITS = np.array([0, 1, 2, 4, 6])


def random_problem(rng: np.random.Generator, p: int, design: Any) -> jaxridge.Problem:
    i = np.arange(1.0, p + 1)
    spectrum = [
        i ** -rng.uniform(0, 8),
        np.exp(-rng.uniform(0.01, 3) * i),
        np.where(i <= 3, 10 ** rng.uniform(1, 12), 1) / i**0.1,
        np.sort(rng.lognormal(0, 3, p))[::-1],
    ][rng.integers(4)] * 10 ** rng.uniform(-30, 30)
    signal = rng.standard_normal(p) * [1, 1 / i, i <= 3][rng.integers(3)]
    design = jaxridge.designs.student_t(3) if design == "student_t" else design
    return jaxridge.Problem(spectrum, signal, rng.uniform(0.1, 2), design)


def check(problems: int, designs: Sequence[str], shapes: Sequence[tuple[int, int]]) -> Counter:
    rng, tally = np.random.default_rng(0), Counter[str]()
    for _ in range(problems):
        n, p = shapes[rng.integers(len(shapes))]
        problem = random_problem(rng, p, designs[rng.integers(len(designs))])
        spectrum, seeds = np.asarray(problem.spectrum), rng.choice(10**9, 8, replace=False)
        small = spectrum[min(n, p - 1) :].sum()
        lam = [
            *(small * np.array([-0.3, -1e-2, -1e-4, 0, 0.1])),
            *np.geomspace(small, 99 * spectrum[0], 3),
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* cannot be resolved")
            result = jaxridge.sweep(problem, n=n, lam=lam, k=SPLITS, seeds=seeds, certify=True)
        finite = np.isfinite(result.bias_certified) & np.isfinite(result.variance_certified)
        violated = (result.bias > result.bias_certified) | (
            result.variance > result.variance_certified
        )
        owed = ((result.condition < 1e7) & (result.status == 0) & ~finite).values
        for row, _, column in np.argwhere(owed):
            k = SPLITS[column]
            head = jaxridge.draw(problem, n=n, seed=seeds[row])[1][:, :k] / np.sqrt(spectrum[:k])
            tally["needlessly infinite"] += int(k == 0 or np.linalg.cond(head) < 1e10)
        tally["cells"] += finite.size
        tally["finite"] += int(finite.sum())
        tally["finite at negative λ"] += int((finite & (result.lam < 0)).sum())
        tally["violated"] += int(violated.sum())
    return tally


if __name__ == "__main__":
    found = check(600, DESIGNS, [(8, 40), (24, 100), (12, 7)])
    print(dict(found))
    sys.exit(found["violated"] + found["needlessly infinite"] > 0)
