"""The rows for `sweep`, `evaluate`, `bounds`, the kernels and the study commands."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np

import jaxridge
from benchmarks import baselines
from benchmarks.timing import Race
from jaxridge import Problem, signals, spectra

SIGNAL = signals.power_law(1.0)


def penalties(count):
    return np.geomspace(1e-3, 1e2, count)


def arrays(problem):
    return np.asarray(problem.spectrum), np.asarray(problem.signal)


def flops(n, p, seeds):
    """Two symmetric products, an eigendecomposition and one rotation."""
    m = min(n, p)
    return seeds * ((2 if p > n else 1) * m * m * max(n, p) + 11 * m**3)


def same_law(result, _, answer):
    """The peers draw other designs, so the means may differ by five standard errors."""
    pairs = [(result.bias, answer[0]), (result.unit_variance, answer[1])]
    if "tail_min" in result:
        pairs += [(result.tail_min, answer[2][..., 0]), (result.tail_max, answer[2][..., 1])]
    for ours, theirs in pairs:
        ours, theirs = np.log(ours.values), np.log(np.abs(theirs))
        error = np.sqrt(ours.var(0, ddof=1) / len(ours) + theirs.var(0, ddof=1) / len(theirs))
        if not np.all(np.abs(ours.mean(0) - theirs.mean(0)) <= 5 * error + 1e-6):
            return False
    return True


def sweep_races(expert, quick: bool) -> Iterator[Race]:
    on_gpu = jax.default_backend() == "gpu"
    scale = 16 if on_gpu else 1

    def race(label, spectrum, n, splits, seeds, lams=64, design="gaussian", slow=False, **options):
        problem, lam, seeds = (
            Problem(spectrum, SIGNAL, design=design),
            penalties(lams),
            seeds * scale,
        )
        work = (n, *arrays(problem), lam, splits, seeds)
        peers = {"Expert": partial(expert, *work)} if spectrum.p >= n + splits else {}
        if (slow and not on_gpu) or not peers:
            peers["script"] = partial(baselines.script, *work)
        if on_gpu and find_spec("torch") and spectrum.p > n:
            peers["PyTorch"] = partial(baselines.batched_torch, *work)
        return Race(
            f"sweep: {label}, {n} × {spectrum.p}, {splits} splits, {lams} λ, {seeds} seeds",
            partial(
                jaxridge.sweep,
                problem,
                n=n,
                lam=lam,
                k=range(splits),
                seeds=seeds,
                progress=False,
                **options,
            ),
            peers,
            same_law,
            None if spectrum.flat else flops(n, spectrum.p, seeds),
        )

    law = spectra.power_law
    yield race("power law", law(2000, 1), 200, 32, 96)
    yield race("power law", law(5000, 1), 500, 64, 12)
    yield race("spiked", spectra.spiked(20_000, 5, 100.0), 200, 16, 64)
    yield race("power law", law(2000, 1), 200, 0, 192)
    if quick:
        return
    if on_gpu:
        for n in (64, 256, 1024):
            yield race("power law", law(8 * n, 1), n, 8, max(2, 8192 // n))
    yield race("certified", law(2000, 1), 200, 32, 48, certify=True)
    yield race("power law", law(5000, 1), 500, 0, 16)
    yield race("power law", law(500, 1), 50, 16, 512)
    yield race("power law", law(211, 0.8), 19, 0, 2048, slow=True)
    yield race("power law", law(1237, 1.3), 137, 0, 128, lams=1)
    yield race("power law", law(1237, 1.3), 137, 0, 48, lams=1000)
    yield race("p < n", law(91, 1), 613, 0, 128)
    yield race("Rademacher", law(1511, 0.6), 151, 7, 64, design="rademacher")
    yield race("i^-4, accurate path", law(701, 4), 83, 8, 32)


def other_races(expert, folder: Path) -> Iterator[Race]:
    problem, lam = Problem(spectra.power_law(1237, 1.0), SIGNAL), penalties(64)
    spectrum, signal = arrays(problem)
    X = np.random.default_rng(0).standard_normal((64, 137, 1237)) * np.sqrt(spectrum)

    def same_values(ours, _, theirs):
        return all(np.allclose(a, b, rtol=1e-8, atol=0) for a, b in zip(ours, theirs, strict=False))

    def evaluated(splits):
        result = jaxridge.evaluate(problem, X, lam=lam, k=range(splits), progress=False)
        return result.bias, result.variance

    for splits in (0, 24):
        yield Race(
            f"evaluate: 137 × 1237, {splits} splits, 64 λ, 64 designs",
            partial(evaluated, splits),
            {"Expert": partial(baselines.expert_on, X, spectrum, signal, lam, splits)},
            same_values,
            flops(137, 1237, 64),
        )

    kernel = jax.jit(jax.vmap(jaxridge.kernels.bias_variance, (0, None, None, None)))
    with jax.enable_x64(True):
        on_device = jax.device_put(X)

    def under_vmap():
        with jax.enable_x64(True):
            return jax.device_get(kernel(on_device, spectrum, signal, lam))

    yield Race(
        "kernels.bias_variance under jit and vmap: 137 × 1237, 64 λ, 64 designs",
        under_vmap,
        {"Expert": partial(baselines.expert_on, X, spectrum, signal, lam, 0)},
        same_values,
        flops(137, 1237, 64),
    )

    sizes = range(6, 241, 6)
    yield Race(
        "learning curve: 40 sizes up to 240 × 1237, 1 λ, 16 seeds",
        partial(jaxridge.sweep, problem, n=sizes, lam=[0.1], seeds=16, progress=False),
        {"Expert": lambda: [expert(n, spectrum, signal, np.array([0.1]), 0, 16) for n in sizes]},
        lambda result, name, answers: same_law(result.isel(n=-1), name, answers[-1]),
        flops(240, 1237, 16),
    )

    long = Problem(spectra.power_law(100_003, 1.0), SIGNAL)
    yield Race(
        "bounds: p = 100003, 32 λ, 32 splits",
        lambda: [jaxridge.bounds(long, n=300, lam=penalties(32), k=range(32)).bias_lower_rate],
        {"NumPy, one variable": lambda: [_lower_rate(*arrays(long), 300, penalties(32), 32)]},
        same_values,
    )

    command = [sys.executable, "-m", "jaxridge"]
    script = (
        "import numpy as np; from benchmarks.baselines import Expert\n"
        "with Expert() as e: e(200, np.r_[[100.] * 5, np.ones(19995)],"
        " np.r_[[.045] * 5, np.zeros(19995)], np.linspace(-15e3, 5e4, 64), 16, 128)"
    )

    def started(*arguments):
        return subprocess.run(arguments, capture_output=True, check=False).returncode

    def swept():
        output = Path(tempfile.mkdtemp(dir=folder)) / "result.nc"
        return started(*command, "sweep", "negative_penalty", "--no-figure", "-o", output)

    def succeeded(ours, _, theirs):
        return ours == theirs == 0

    peers = {"Expert": partial(started, sys.executable, "-c", script)}
    yield Race("command: sweep negative_penalty --no-figure", swept, peers, succeeded)
    for arguments in (["bounds", "negative_penalty"], ["--help"]):
        yield Race(
            f"command: {' '.join(arguments)}", partial(started, *command, *arguments), {}, succeeded
        )


def _lower_rate(spectrum, signal, n, lams, splits):
    kappas = (lams[:, None] + np.cumsum(spectrum[::-1])[::-1][:splits]) / n
    energy = spectrum * signal**2
    return [[energy @ (kappa / (kappa + spectrum)) ** 2 for kappa in row] for row in kappas]
