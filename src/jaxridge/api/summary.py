"""Statistics over seeds that do not hide the seeds that blew up."""

import numpy as np
import xarray as xr

from jaxridge import checks
from jaxridge.kernels.precision import Status


def summarize(result: xr.Dataset, band: float = 0.8) -> xr.Dataset:
    """Reduce a result of `sweep`, `sweep_many` or `evaluate` over its seeds.

    For each of bias, variance and risk there are `*_mean`, `*_sem` (its standard error),
    `*_median`, and `*_low` and `*_high`, between which the share `band` of the seeds lie. A mean
    is inf if any seed is; medians and bands stay finite while enough seeds do.

    `best_lam` has the least mean risk on the grid, and `best_at_edge` says that a better one may
    lie outside it. `gain` is the mean of risk(0) − risk(best), paired by seed; it is NaN for a
    grid of one or two non-zero penalties.
    """
    if not isinstance(result, xr.Dataset) or "risk" not in result:
        raise ValueError("`summarize` needs a result of `sweep` or `evaluate`, which holds `risk`.")
    if not 0 < checks.real("band", band) < 1:
        raise ValueError(f"`band={band}` must lie between 0 and 1, such as 0.8.")
    along = penalty_dim(result)
    if "seed" not in result.risk.dims:
        result = result.expand_dims("seed")
    summary = xr.Dataset(attrs=result.attrs | {"seeds": result.sizes["seed"], "band": band})
    for name in ("bias", "variance", "risk"):
        summary[f"{name}_mean"], summary[f"{name}_sem"] = _mean_and_error(result[name])
        summary[f"{name}_median"] = result[name].reduce(np.median, "seed", keep_attrs=False)
        summary[f"{name}_low"], summary[f"{name}_high"] = seed_band(result[name], band)
    for status in (Status.PAST_POLE, Status.UNRESOLVED):
        share = (result.status == status).mean("seed", keep_attrs=False)
        summary[f"{status.name.lower()}_share"] = share
    if along is None:
        along, result = "lam_index", result.assign(risk=result.risk.expand_dims("lam_index"))
    return summary.assign(_best(result, along))


def penalty_dim(result: xr.Dataset | xr.DataArray) -> str | None:
    """`lam`, or `lam_index` in a family whose cases have their own grids."""
    return next((dim for dim in ("lam", "lam_index") if dim in result.dims), None)


def seed_band(values: xr.DataArray, band: float) -> list[xr.DataArray]:
    """Order statistics, since interpolating towards inf gives NaN."""
    return [
        values.reduce(np.quantile, "seed", keep_attrs=False, q=level, method=method)
        for level, method in (((1 - band) / 2, "lower"), ((1 + band) / 2, "higher"))
    ]


def _mean_and_error(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    count = values.sizes["seed"]
    with np.errstate(all="ignore"):
        mean = values.reduce(np.mean, "seed", keep_attrs=False)
        unit = abs(values).reduce(np.max, "seed", keep_attrs=False)  # squares may overflow
        squares = ((values - mean) / unit.where(unit > 0, 1)) ** 2
        spread = squares.reduce(np.sum, "seed", keep_attrs=False)
        error = unit * np.sqrt(spread / (count * (count - 1)))
    return mean, error.where(~np.isinf(mean), np.inf)


def _best(result: xr.Dataset, along: str) -> dict[str, xr.DataArray]:
    mean = _mean_and_error(result.risk)[0]
    index = mean.fillna(np.inf).argmin(along)
    found = (mean < np.inf).any(along)
    lam = result.lam.broadcast_like(mean).where(mean.notnull())

    def at_best(values: xr.DataArray) -> xr.DataArray:
        return values.isel({along: index}).drop_vars(["lam", along], errors="ignore")

    best_lam, risk = at_best(lam), at_best(result.risk)
    best_risk, best_risk_sem = _mean_and_error(risk)
    at_zero = result.get("risk_at_zero", xr.full_like(risk, np.nan))
    at_zero = at_zero.drop_vars("lam", errors="ignore")
    with np.errstate(invalid="ignore"):
        gain, gain_sem = _mean_and_error(at_zero - risk)
    least, most = lam.fillna(np.inf).min(along), lam.fillna(-np.inf).max(along)
    table = {
        "best_lam": best_lam.where(found),
        "best_risk": best_risk,
        "best_risk_sem": best_risk_sem,
        "best_at_edge": ((best_lam == least) | (best_lam == most)) & found,
        "risk_at_zero": _mean_and_error(at_zero)[0],
        "gain": gain,
        "gain_sem": gain_sem,
    }
    if "k_star" in result:
        rate = (result.bias_rate + result.variance_rate).where(result.rate_status == 0)
        table["best_k_star"] = at_best(result.k_star.broadcast_like(mean)).where(found)
        with np.errstate(all="ignore"):
            ratio = best_risk / at_best(rate.broadcast_like(mean))
        table["best_risk_over_rate"] = ratio.where(found)
    return table
