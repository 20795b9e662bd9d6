"""Two examples at a fixed size: the curve of Kobak et al., and the cosine features."""

import warnings

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import jaxridge
from paper import figures
from paper.evidence import Check, Claim
from paper.settings import Preset, Runs, cosines, kobak
from paper.theorems import upper_constants

# Kobak, Lomond and Sanchez (JMLR 21, 2020), the authors' stored results: (risk + 1)/11 by penalty.
PUBLISHED = {-300.0: 0.1155, -150.0: 0.1131, 0.0: 0.1144, 100.0: 0.1163}
PUBLISHED_RUNS = 100
POINTS, FEATURES = 60, 2000
MODELS = {  # the number of features, and the power of m that divides them
    "cos mx, m ≤ 2": (2, 0),
    "cos mx, m ≤ 3": (3, 0),
    "cos mx, m ≤ 50": (50, 0),
    f"cos mx, m ≤ {FEATURES}": (FEATURES, 0),
    f"cos(mx)/m, m ≤ {FEATURES}": (FEATURES, 1),
}


def measure_kobak(preset: Preset) -> xr.Dataset:
    lam, seeds = np.arange(-400.0, 401, 10), preset.kobak_seeds
    return jaxridge.sweep(
        kobak(1000), n=64, lam=lam, seeds=seeds, sample_noise=True, progress=False
    )


def kobak_curve(result: xr.Dataset, runs: Runs) -> Claim:
    error = (result.realized_risk + 1) / 11
    mean = error.mean("seed")
    # Both their mean and ours are estimates.
    spread = error.std("seed", ddof=1) * np.sqrt(1 / PUBLISHED_RUNS + 1 / result.sizes["seed"])
    checks = [
        Check(
            f"At λ = {lam:g} the error is within 3 standard errors of the published {value}",
            f"{mean.sel(lam=lam):.4f} ± {spread.sel(lam=lam):.4f}",
            bool(abs(mean.sel(lam=lam) - value) <= 3 * spread.sel(lam=lam)),
        )
        for lam, value in PUBLISHED.items()
    ]
    best = jaxridge.summarize(result)
    checks.append(
        Check(
            "The best λ is negative, and beats λ = 0 by 3 standard errors",
            f"λ = {best.best_lam:g} lowers the risk by {best.gain:.3g} ± {best.gain_sem:.2g}",
            bool(best.best_lam < 0 and best.gain > 3 * best.gain_sem),
        )
    )
    constants = upper_constants(runs, "Kobak")
    figure, (left, right) = figures.panels(2)
    left.plot(result.lam, mean, "k", label="measured")
    left.fill_between(result.lam, mean - spread, mean + spread, color="k", alpha=0.15, linewidth=0)
    left.plot(list(PUBLISHED), list(PUBLISHED.values()), "o", color="C3", label="published")
    left.set(xlabel="penalty λ", ylabel="(risk + 1) / 11")
    left.legend(frameon=False)
    figures.draw_constants(right, constants)
    return Claim(
        "Kobak's curve",
        "With n = 64, p = 1000, Σ = I + 0.1·11ᵀ, θ ∝ 1, θᵀΣθ = 10 and unit noise, the best penalty "
        "is negative. The four published values are from Kobak, Lomond and Sanchez (2020), each a "
        f"mean of {PUBLISHED_RUNS} runs.",
        figure,
        "Left: the band is one standard error of the difference between their mean and this one. "
        "Right: Theorem 1's constants as this model grows, dashed with the power of L.",
        constants,
        checks,
    )


def measure_cosines(preset: Preset) -> dict[str, float]:
    """Each model's median risk at λ = 0, as a share of the risk of predicting zero."""
    shares = {}
    for name, (m, decay) in MODELS.items():
        problem = cosines(FEATURES, decay)
        with warnings.catch_warnings():
            # A few draws of 50 cosines are singular to rounding. They count as inf in the median.
            warnings.filterwarnings("ignore", ".* cannot be resolved", RuntimeWarning)
            result = jaxridge.sweep(
                problem, n=POINTS, lam=0.0, features=m, seeds=preset.seeds, progress=False
            )
        shares[name] = float(result.risk.median()) / problem.null_risk
    return shares


def cosine_demonstration(shares: dict[str, float], runs: Runs, fits: Figure) -> Claim:
    expected = (
        ("underfits", 1, 1.5),
        ("fits", 0, 0.1),
        ("overfits", 2, np.inf),
        ("predicts about zero", 0.8, 1.2),
        ("interpolates and still learns", 0, 0.5),
    )
    checks = [
        Check(
            f"{name} {what}: median risk over that of predicting zero is in [{low:g}, {high:g})",
            f"{shares[name]:.3g}",
            low <= shares[name] < high,
        )
        for name, (what, low, high) in zip(MODELS, expected, strict=True)
    ]
    return Claim(
        "The cosine demonstration",
        f"Fit y = cos 3x + noise of standard deviation 0.4 at {POINTS} points uniform on [0, π], "
        "with λ = 0. Unweighted cosines underfit, fit, overfit and then predict zero as more are "
        "added. The features cos(mx)/m interpolate, yet follow the signal. The coordinates are "
        "dependent, which Theorem 1 allows.",
        fits,
        "One sample's fits, with the signal dashed. The constants are Theorem 1's, for cos(mx)/m "
        "at λ = nλ_{k+1}; at λ = 0 nearby points leave A_k too ill-conditioned for it to say much.",
        upper_constants(runs, "cosine"),
        checks,
    )


def cosine_fits() -> Figure:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, np.pi, POINTS)
    y = np.cos(3 * x) + cosines(FEATURES, 0).noise_std * rng.normal(size=POINTS)
    grid = np.sort(np.r_[x, np.linspace(0, np.pi, 1500)])
    figure, axes = figures.panels(len(MODELS))
    figure.set_figheight(2.6)
    for ax, (name, (count, decay)) in zip(axes, MODELS.items(), strict=True):
        m = np.arange(1, count + 1)
        train, test = (np.cos(np.outer(points, m)) / m**decay for points in (x, grid))
        ax.plot(grid, test @ np.linalg.lstsq(train, y)[0], linewidth=0.8)
        ax.plot(grid, np.cos(3 * grid), "k--", linewidth=0.8)
        ax.plot(x, y, ".", color="C3", markersize=3)
        ax.set(xlabel="x", ylim=(-2.5, 2.5))
        ax.set_title(name, fontsize="medium")
        ax.label_outer()
    return figure
