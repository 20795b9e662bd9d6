"""The rows for the caller's own designs: `evaluate`, and the kernels under `jit` and `vmap`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxridge
from benchmarks import baselines
from benchmarks.sweeps import SIGNAL, arrays, flops, penalties
from benchmarks.timing import Race
from jaxridge import Problem, kernels, spectra


def races(quick: bool) -> Iterator[Race]:
    yield _evaluate(137, 1237, 64, splits=24)
    yield _bias_variance(137, 1237, 64)
    if quick:
        return
    yield _evaluate(137, 1237, 64, splits=0)
    yield _evaluate(23, 307, 1024, splits=0)
    yield _bias_variance(23, 307, 1024)
    yield _tail_extremes(137, 1237, 64, alpha=1)
    yield _tail_extremes(83, 701, 64, alpha=4)
    yield _ridge_path(137, 1237, 64)


def _designs(n: int, p: int, count: int, alpha: float = 1) -> tuple[Problem, np.ndarray]:
    problem = Problem(spectra.power_law(p, alpha), SIGNAL)
    X = np.random.default_rng(0).standard_normal((count, n, p))
    X *= np.sqrt(problem.spectrum)
    return problem, X


def _same_values(ours: Any, theirs: Any, rtol: float = 1e-8) -> bool:
    return all(np.allclose(a, b, rtol=rtol, atol=0) for a, b in zip(ours, theirs, strict=False))


def _evaluate(n: int, p: int, count: int, splits: int) -> Race:
    (problem, X), lam = _designs(n, p, count), penalties(64)

    def evaluated() -> tuple:
        result = jaxridge.evaluate(problem, X, lam=lam, k=range(splits), progress=False)
        return result.bias, result.variance

    work = partial(baselines.expert_design, *arrays(problem), lam, splits)
    return Race(
        f"evaluate: {n} × {p}, {splits} splits, 64 λ, {count} designs",
        evaluated,
        {"Expert": partial(baselines.in_threads, work, X)},
        _same_values,
        flops(n, p, count),
    )


def _mapped(kernel: Callable, X: np.ndarray, *shared: np.ndarray) -> Callable[[], Any]:
    """The kernel under `jit` and `vmap`, with its designs already on the device."""
    compiled = jax.jit(jax.vmap(kernel, (0, *[None] * len(shared))))
    with jax.enable_x64(True):
        on_device = jax.device_put(X)

    def run() -> Any:
        with jax.enable_x64(True):
            return jax.device_get(compiled(on_device, *shared))

    return run


def _bias_variance(n: int, p: int, count: int) -> Race:
    problem, X = _designs(n, p, count)
    shared = (*arrays(problem), penalties(64))
    return Race(
        f"kernels.bias_variance: {n} × {p}, 64 λ, {count} designs",
        _mapped(kernels.bias_variance, X, *shared),
        {"Expert": partial(baselines.in_threads, partial(baselines.expert_design, *shared, 0), X)},
        _same_values,
        flops(n, p, count),
    )


def _tail_extremes(n: int, p: int, count: int, alpha: float) -> Race:
    X = _designs(n, p, count, alpha)[1]
    return Race(
        f"kernels.tail_extremes: i^-{alpha}, {n} × {p}, 16 splits, {count} designs",
        _mapped(partial(kernels.tail_extremes, k=range(16)), X),
        {"Expert": partial(baselines.in_threads, partial(baselines.expert_extremes, 16), X)},
        partial(_same_values, rtol=1e-6),  # all that the peer keeps on a steep spectrum
    )


def _ridge_path(n: int, p: int, count: int) -> Race:
    X, y, lam = _designs(n, p, count)[1], np.cos(np.arange(n)), penalties(64)
    return Race(
        f"kernels.ridge_path: {n} × {p}, 64 λ, {count} designs",
        _mapped(kernels.ridge_path, X, y, lam),
        {"Expert": partial(baselines.in_threads, partial(baselines.expert_path, y, lam), X)},
        lambda ours, theirs: np.allclose(ours, theirs[0], rtol=0, atol=1e-10),
    )
