"""On a CUDA machine: check the GPU against the CPU, then run the benchmark. Under 8 minutes.

    python scripts/gpu_check.py [--output benchmark.json] [other options of `python -m benchmarks`]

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
    from jaxridge import Problem, signals, spectra

    def swept(spectrum, design="gaussian", **options):
        problem = Problem(spectrum, signals.power_law(0.5), design=design)
        options = {"n": 48, "lam": [0.0, 0.1, 5.0], "seeds": 6, "progress": False} | options
        return lambda: list(jaxridge.sweep(problem, **options).values())

    rng = np.random.default_rng(0)
    X, y, law = rng.standard_normal((40, 90)), rng.standard_normal(40), spectra.power_law(700, 1.0)

    def kernels():
        with jax.enable_x64(True):
            return jaxridge.kernels.bias_variance(X, law[:90], np.ones(90), np.array([-1.0, 0, 1]))

    return {
        "splits and certificates": (swept(law, k=range(8), certify=True), 1e-8),
        "plateau, negative λ": (
            swept(spectra.spiked(10**7, 3, 1e5), lam=[-9e6, 0, 1e6], k=[3]),
            1e-8,
        ),
        "learning curve": (swept(law, "rademacher", n=[16, 32, 48], lam=0.0), 1e-9),
        "accurate path": (swept(spectra.exponential(200, 2.0), k=[0, 4]), 1e-6),
        "float32": (swept(law, dtype="float32"), 1e-3),
        "kernels": (kernels, 1e-9),
        "RidgeCV": (lambda: [jaxridge.RidgeCV(alphas=[-1.0, 0, 9]).fit(X, y).coef_], 1e-7),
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
    benchmark(
        ["--minutes", str(minutes), "--repeats", "2", *(a for a in arguments if a != "--on-cpu")]
    )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
