"""Corollary 8: an exponential spectrum, and a spiked one."""

import math

import numpy as np
import xarray as xr

import jaxridge
from jaxridge import Problem, plot, signals, spectra
from paper import figures
from paper.evidence import Check, Claim
from paper.settings import Preset, over_n, prescribed, with_theory
from paper.theorems import rate_constants

SPIKES, WIDTH = 5, 1000  # the spiked problem has p = WIDTH·n


def measure_exponential(preset: Preset) -> xr.Dataset:
    def run(n: int) -> xr.Dataset:
        gamma, k = n ** (-1 / 3), round(n ** (2 / 3))
        problem = Problem(spectra.exponential(math.inf, gamma), signals.uniform())
        lam = prescribed(problem, n, k, "1")
        return with_theory(problem, n, lam, k, seeds=preset.seeds, sample_noise=True)

    return over_n([run(n) for n in preset.sizes])


def exponential(run: xr.Dataset) -> Claim:
    constants = rate_constants("exponential", run, "{}_rate_regime_1")
    summary = jaxridge.summarize(run)
    mean, error = summary.risk_mean.values, summary.risk_sem.values
    falls = np.all(-np.diff(mean) > 3 * np.hypot(error[1:], error[:-1]))
    figure, (left, right) = figures.panels(2)
    plot.learning_curve(run, left, rates=False)
    rate = run.bias_rate_regime_1 + run.variance_rate_regime_1
    left.plot(run.n, rate, "k--", label="the corollary's rate")
    left.autoscale(axis="y")
    left.legend(fontsize="small", frameon=False)
    figures.size_axis(left, run.n.values.tolist())
    figures.draw_constants(right, constants)
    return Claim(
        "Corollary 8, part 1: vanishing risk with an exponentially small penalty",
        "For λ_i = e^(−γi) and λ = n·e^(−γ(k+1)), B ≲ ‖θ‖_∞² e^(−γk)/γ and V ≲ k/n + 1/(nγ). Both "
        "vanish for γ = n^(−⅓) and k = n^(⅔).",
        figure,
        f"p = ∞, θ_i = 1 and unit noise. λ/n is {_listed(run.lam / run.n)}. The rates keep the "
        "exact sums that the statement simplifies.",
        constants,
        [
            Check(
                "The mean risk falls by 3 standard errors at each step", _listed(mean), bool(falls)
            )
        ],
    )


def measure_spiked(preset: Preset) -> xr.Dataset:
    """Over (n, seed, lam_index). The first penalty is the prescribed one."""

    def run(n: int) -> xr.Dataset:
        signal = signals.leading(np.ones(SPIKES), normalize=True)
        problem = Problem(spectra.spiked(WIDTH * n, SPIKES, WIDTH), signal, 0.1)
        # From just above the pole to where the estimator is zero for every purpose.
        pole = float(jaxridge.bounds(problem, n=n, lam=0.0).pole_equivalent)
        grid = pole - pole * np.geomspace(3e-3, 1e3, 94)
        lam = np.r_[prescribed(problem, n, SPIKES, "2b"), 0, grid]
        result = with_theory(problem, n, lam, SPIKES, seeds=preset.seeds, sample_noise=True)
        return result.assign_coords(lam_index=("lam", range(len(lam)))).swap_dims(lam="lam_index")

    return over_n([run(n) for n in preset.sizes])


def spiked(run: xr.Dataset) -> Claim:
    negative, zero = run.isel(lam_index=0), run.isel(lam_index=1)
    constants = rate_constants("λ = 0", zero, "{}_rate_regime_2a")
    constants += rate_constants("λ < 0", negative, "{}_rate_regime_2b")
    rival = run.risk.where(run.lam >= 0).min("lam_index")
    wins = (negative.risk < rival) & (negative.lam < 0)
    check = Check(
        "The prescribed negative λ beats each seed's own best λ ≥ 0",
        f"in {int(wins.sum())} of {wins.size} samples; mean risk "
        f"{_listed(negative.risk.mean('seed'))} against {_listed(rival.mean('seed'))}",
        bool(wins.all()),
    )
    figure, (left, right) = figures.panels(2)
    plot.risk(run.isel(n=-1), left, rates=False)
    left.axvline(float(negative.lam[-1]), color="C2", linestyle=":")
    figures.draw_constants(right, constants)
    return Claim(
        "Corollary 8, part 2: a negative penalty beats every λ ≥ 0",
        "With k spikes over a long flat tail, λ = 0 shrinks the head too much. λ = −S + ξD undoes "
        "that: the head's bias falls by about ξ²n/p, and V ≲ k/n + 1/ξ².",
        figure,
        f"{SPIKES} spikes of {WIDTH} carry θ, with p = {WIDTH}n, noise 0.1 and ξ = 3. Left: n = "
        f"{int(run.n[-1])}, with the prescribed λ dotted. The λ ≥ 0 are those on this grid.",
        constants,
        [check],
    )


def _listed(values: xr.DataArray | np.ndarray) -> str:
    return ", ".join(f"{value:.3g}" for value in np.asarray(values))
