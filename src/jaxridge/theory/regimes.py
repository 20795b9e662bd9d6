"""The regimes of Theorem 7, and the JMLR version's conditions for a negative optimum."""

import numpy as np

from jaxridge.theory.rates import Split, Table


def regimes(split: Split, n: np.ndarray, noise_variance: float, b: float, xi: float) -> Table:
    """Regime 1 has a light tail, S ≤ b·nλ_{k+1}, and needs a positive penalty. In regime 2 the tail
    regularises by itself: any 0 ≤ λ < S does (2a), and so does λ = −S + ξD (2b).

    Each regime's penalty and rates are NaN at the splits where it does not hold.
    """
    k, following, S, Q, T, H = split
    heavy = b * n * following < S
    first, second = (
        np.where(holds & (following > 0) & (k < n), 1, np.nan) for holds in (~heavy, heavy)
    )
    W = n * following**2 + Q
    return {
        "regime": np.fmax(first, 2 * second),
        "lam_regime_1": first * n * following,
        "bias_rate_regime_1": first * (T + H * following**2),
        "variance_rate_regime_1": first * noise_variance * (k / n + Q / (n * following**2)),
        "bias_rate_regime_2a": second * (T + H * (S / n) ** 2),
        "variance_rate_regime_2a": second * noise_variance * (k / n + n * Q / S**2),
        "lam_regime_2b": second * (-S + xi * (n * following + np.sqrt(n * Q))),
        "bias_rate_regime_2b": second * (T + H * xi**2 * W / n),
        "variance_rate_regime_2b": second * noise_variance * (k / n + Q / (xi**2 * W)),
    }


def negative_optimum(split: Split, n: np.ndarray, noise_variance: float) -> Table:
    """The best penalty is negative if, at k = k*, all three margins exceed a hidden constant."""
    k, following, S, Q, T, H = split
    within = np.where((k > 0) & (k < n) & (following > 0), 1, np.nan)
    tolerable_noise = H * np.minimum(S**2 / (n * k), (S**2 / Q) * S**2 / n**3)
    distance = np.maximum(np.sqrt(n * following * S), (noise_variance * n**3 * Q / H) ** 0.25)
    return {
        "tail_margin": within * S / (n * following),
        "signal_margin": within * H * (S / n) ** 2 / T,
        "noise_margin": within * tolerable_noise / noise_variance,
        "lam_negative_rate": within * (distance - S),
    }
