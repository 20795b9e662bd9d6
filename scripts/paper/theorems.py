"""Theorems 1, 5 and 7."""

import numpy as np
import xarray as xr

import jaxridge
from paper import figures
from paper.evidence import Claim, Constant, at_most
from paper.settings import SETTINGS, Preset, Runs, at_split

GENERAL = ("steep", "flat", "spiked")  # λ ≥ 0 and independent coordinates
_ROUNDING = 1 + 1e-9  # Theorem 5's limits are attained


def rate_constants(
    name: str, run: xr.Dataset, rate: str, powers: tuple[int, int] = (0, 0)
) -> list[Constant]:
    """B and V_ε over the variables that `rate` names, such as "{}_upper_rate"."""
    truths = {"bias": ("B", run.bias), "variance": ("V_ε", run.realized_variance)}
    return [
        Constant.of(f"{name}: {symbol}", truth / run[rate.format(part)], run.condition, power)
        for (part, (symbol, truth)), power in zip(truths.items(), powers, strict=True)
    ]


def upper_constants(runs: Runs, *names: str) -> list[Constant]:
    """Those of Theorem 1, part 1."""
    return [
        constant
        for name, run in at_split(runs, *names).items()
        for constant in rate_constants(name, run, "{}_upper_rate", (4, 2))
    ]


def theorem_1(runs: Runs) -> Claim:
    first = upper_constants(runs, *GENERAL)
    second = [
        constant
        for name, run in at_split(runs, "steep", "negative").items()
        for constant in rate_constants(f"part 2, {name}", run, "{}_measured_rate")
    ]
    return Claim(
        "Theorem 1: upper rates",
        "Let k ≪ n and λ ≥ 0, and let the condition number of A_k be at most L with high "
        "probability. Then B ≲ L⁴ (T + Hκ_k²) and V_ε ≲ σ_ε² t L² (k/n + n/R_k), except with "
        "probability about e^(−t/c). Part 2 gives rates in the extreme eigenvalues of A_k, for any "
        "λ, negative too, at which A_k is positive definite.",
        figures.constants_figure({"bias": first[::2], "variance": first[1::2], "part 2": second}),
        "Solid lines leave out the power of L, and dashed ones include it. V_ε is from one draw of "
        "the noise for each seed, and t is part of the constant.",
        first + second,
    )


def rates_on_a_grid(preset: Preset) -> xr.Dataset:
    """The theory over (n, cell), where the cells run over settings, penalties and splits."""

    def cells(problem: jaxridge.Problem, n: int) -> xr.Dataset:
        shares = np.r_[-np.geomspace(0.9, 1e-3, 12), 0, np.geomspace(1e-3, 1e3, 25)]
        lam, k = shares * float(problem.spectrum.tail_sum(0)), np.linspace(0, n, 33).round()
        return jaxridge.bounds(problem, n=n, lam=lam, k=k).drop_vars(["lam", "k"])

    table = [[cells(SETTINGS[name].problem(n), n) for name in GENERAL] for n in preset.sizes]
    rows = [xr.concat(row, "setting", data_vars="all") for row in table]
    return xr.concat(rows, "n", data_vars="all").stack(
        cell=("setting", "lam", "k"), create_index=False
    )


def theorem_5(theory: xr.Dataset) -> Claim:
    figure, axes = figures.panels(2)
    checks, constants = [], []
    for ax, (part, symbol) in zip(axes, (("bias", "B"), ("variance", "V")), strict=True):
        upper, lower = theory[f"{part}_upper_rate"], theory[f"{part}_lower_rate"]
        ratio, limit = upper / lower, theory[f"{part}_ratio_limit"]
        checks += [
            at_most(f"{symbol}_low ≤ {symbol}_up", [(lower, upper * _ROUNDING)]),
            at_most(f"{symbol}_up/{symbol}_low ≤ its limit", [(ratio, limit * _ROUNDING)]),
        ]
        worst = ratio.where((theory.rho >= 0.5) & (theory.rho <= 2)).max("cell").values
        name = f"largest {symbol}_up/{symbol}_low with ½ ≤ ρ_k ≤ 2"
        constants.append(Constant(name, theory.n.values, worst, worst * np.nan, 0, True))
        shown = ((theory.rho > 1e-2) & (theory.rho < 1e2)).values
        for values, label, color in ((limit, "limit", "black"), (ratio, "upper / lower", "C0")):
            points = theory.rho.values[shown], values.values[shown]
            ax.loglog(*points, ".", markersize=2, color=color, label=label)
        ax.set(xlabel="effective rank ρ_k", ylabel="ratio of the rates", title=part)
        ax.legend(markerscale=4, frameon=False, loc="upper center")
    return Claim(
        "Theorem 5: the upper and lower rates match",
        "If a ≤ ρ_k ≤ b, or if k = k* and a = b, then 1 ≤ B_up/B_low ≤ max{(1+b)², (1+1/a)²} and "
        "1 ≤ V_up/V_low ≤ max{(2+b)², (1+2/a)²}. This is algebra: no constant is hidden.",
        figure,
        "Each point is a setting, n, λ and k, negative λ included. The limit takes a = b = ρ_k, "
        "and drops below that curve where k = k*.",
        checks=checks,
        unjudged=constants,
    )


def theorem_7(runs: Runs) -> Claim:
    groups: dict[str, list[Constant]] = {}
    for name, run in at_split(runs, *GENERAL, "negative").items():
        regime = SETTINGS[name].regime
        found = rate_constants(f"{regime}, {name}", run, "{}_rate_regime_" + regime)
        groups.setdefault(f"regime {regime}", []).extend(found)
    return Claim(
        "Theorem 7: three regimes",
        "1. If S ≲ nλ_{k+1}, then λ = nλ_{k+1} gives B ≲ T + Hλ_{k+1}² and V ≲ k/n + "
        "Q/(nλ_{k+1}²). 2a. If S ≳ nλ_{k+1}, any 0 ≤ λ < S gives B ≲ T + H(S/n)² and V ≲ k/n + "
        "nQ/S². 2b. There, λ = −S + ξD gives B ≲ T + Hξ²W/n and V ≲ k/n + Q/(ξ²W), where D = "
        "nλ_{k+1} + √(nQ) and W = nλ_{k+1}² + Q. The first version of the paper has λ_k in regime "
        "1 and λ_1 in D; both should be λ_{k+1}.",
        figures.constants_figure(groups),
        "Each setting at the penalty that its regime prescribes, with ξ = 3. The hypotheses bound "
        "L, so the theorem has no power of it.",
        [constant for group in groups.values() for constant in group],
    )
