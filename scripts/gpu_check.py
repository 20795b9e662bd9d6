"""On a CUDA machine: check the GPU against the CPU, then run the benchmark.

    python scripts/gpu_check.py [--all] [options of `python -m benchmarks`]

It times a few rows of each interface, and starts none after 6 minutes; `--all` times every row.
It runs from the checkout, so only the dependencies need to be installed.
"""

import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAST_ROW_STARTS = 6.0  # minutes


def comparisons():
    """Name → (a function that returns arrays, the relative difference allowed)."""
    import jax
    import numpy as np

    import jaxridge
    from jaxridge import Problem, kernels, signals, spectra
    from jaxridge.estimators import device

    device.SMALL_WORK = 0  # or these small fits would stay on the CPU

    def swept(spectrum, design="gaussian", **options):
        problem = Problem(spectrum, signals.power_law(0.5), design=design)
        options = {"n": 48, "lam": [0.0, 0.1, 5.0], "seeds": 6, "progress": False} | options
        return lambda: list(jaxridge.sweep(problem, **options).values())

    rng = np.random.default_rng(0)
    X, y, law = rng.standard_normal((40, 90)), rng.standard_normal(40), spectra.power_law(700, 1.0)

    lam, designs = np.array([-1.0, 0, 1]), np.stack([X, X * law[:90] ** 2, X * law[:90] ** 6])

    def of_one_design(X):
        risk = kernels.bias_variance(X, law[:90], np.ones(90), lam)
        slope = jax.grad(lambda lam: kernels.bias_variance(X, law[:90], np.ones(90), lam)[1])(1.0)
        return *risk, slope, *kernels.tail_extremes(X, [0, 5]), kernels.ridge_path(X, y, lam)

    def mapped():
        with jax.enable_x64(True):
            return jax.device_get(jax.jit(jax.vmap(of_one_design))(designs))

    def evaluated():
        problem = Problem(law[:90], np.ones(90))
        return list(jaxridge.evaluate(problem, designs, lam=lam, k=[0, 5]).values())

    def fitted(model, X=X):
        return lambda: [model.fit(X, y).coef_]

    return {
        "splits and certificates": (swept(law, k=range(8), certify=True), 1e-8),
        "plateau, negative λ": (
            swept(spectra.spiked(10**7, 3, 1e5), lam=[-9e6, 0, 1e6], k=[3]),
            1e-8,
        ),
        "learning curve": (swept(law, "rademacher", n=[16, 32, 48], lam=0.0), 1e-9),
        "refined factor, anchored splits": (swept(spectra.power_law(700, 4.0), k=range(8)), 1e-6),
        "graded factor": (swept(spectra.exponential(200, 2.0), k=[0, 4]), 1e-6),
        "float32": (swept(law, dtype="float32"), 1e-3),
        "evaluate": (evaluated, 1e-6),
        "kernels under jit, vmap and grad": (mapped, 1e-6),
        "RidgeCV": (fitted(jaxridge.RidgeCV([-1.0, 0, 9])), 1e-7),
        "RidgeCV, graded columns": (fitted(jaxridge.RidgeCV([0, 1e-9]), designs[1]), 1e-6),
        "RidgeCV, 5 folds": (fitted(jaxridge.RidgeCV([1.0, 9], cv=5)), 1e-7),
        "GroupRidgeCV": (fitted(jaxridge.GroupRidgeCV(np.arange(90) // 30)), 1e-2),
    }


def main(arguments: list[str]) -> int:
    started = time.monotonic()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the card
    sys.path[:0] = [str(ROOT / "src"), str(ROOT)]
    os.environ["PYTHONPATH"] = os.pathsep.join([*sys.path[:2], os.environ.get("PYTHONPATH", "")])
    import jax
    import numpy as np

    from benchmarks.__main__ import main as benchmark

    if jax.default_backend() != "gpu" and "--on-cpu" not in arguments:
        sys.exit("JAX sees no GPU. Install the cuda12 or cuda13 extra, or rehearse with --on-cpu.")
    failures = 0
    for name, (compute, allowed) in comparisons().items():
        try:
            found = compute()
            with jax.default_device(jax.devices("cpu")[0]):
                expected = compute()
            for ours, reference in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, reference, rtol=allowed)
        except Exception as error:  # every check is reported, whatever stopped this one
            failures += 1
            print(f"FAILED {name}: {error}", flush=True)
        else:
            print(
                f"ok     {name}: {jax.devices()[0].device_kind} equals cpu to {allowed:g}",
                flush=True,
            )
    minutes = LAST_ROW_STARTS - (time.monotonic() - started) / 60
    scope = [] if "--all" in arguments else ["--quick", "--minutes", str(minutes), "--repeats", "2"]
    failures += benchmark([*scope, *(a for a in arguments if a not in ("--on-cpu", "--all"))])
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
