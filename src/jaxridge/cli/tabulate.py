"""Results as short tables for the terminal."""

import math
import sys

import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_summary(summary: xr.Dataset) -> None:
    """One row for each case, sample size and number of features."""
    keys = [name for name in ("case", "n", "features") if name in summary.coords]
    dims = summary.best_lam.dims
    optima = summary.drop_dims(set(summary.dims) - set(dims)).expand_dims("row")
    # A family holds every case's sizes, and NaN at those that a case did not ask for.
    table = optima.to_dataframe(["row", *dims]).reset_index().dropna(subset="best_risk")
    table["best_at_edge"] &= summary.risk_mean.dims != dims  # one penalty is no grid
    rows = [
        [
            *(str(cell[key]) for key in keys),
            _number(cell["best_lam"], 5) + "*" * cell["best_at_edge"],
            f"{_number(cell['best_risk'])} ± {_number(cell['best_risk_sem'], 2)}",
            _number(cell["risk_at_zero"]),
            _number(cell.get("best_k_star", math.nan), 12),
            _number(cell.get("best_risk_over_rate", math.nan), 3),
        ]
        for cell in table.to_dict("records")
    ]
    _print_table([*keys, "best λ", "risk", "risk at 0", "k*", "risk/rate"], rows, most=40)
    if table["best_at_edge"].any():
        print("* at the edge of the grid: a better penalty may lie outside it")
    if (past := int((summary.past_pole_share > 0).sum())) > 0:
        print(f"{past} of {summary.past_pole_share.size} means are inf: a seed is past its pole")


def print_predictions(theory: xr.Dataset) -> None:
    """The predictions at one sample size, over the penalties."""
    rate = (theory.bias_rate + theory.variance_rate).where(theory.rate_status == 0)
    risk = theory.bias_equivalent + theory.variance_equivalent
    parts = (theory.bias_equivalent, theory.variance_equivalent, risk, rate)
    columns = [np.atleast_1d(column) for column in (theory.lam, theory.k_star, *parts)]
    rows = [
        [_number(lam, 5), _number(k, 12), *map(_number, values)]
        for lam, k, *values in zip(*columns, strict=True)
    ]
    _print_table(["λ", "k*", "predicted bias", "variance", "risk", "rate at k*"], rows, most=16)


def _number(value: float, digits: int = 4) -> str:
    return "–" if math.isnan(value) else f"{value:.{digits}g}"


def _print_table(header: list[str], rows: list[list[str]], most: int) -> None:
    shown = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), most)).round()).astype(int)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(name, justify="left" if name == "case" else "right", overflow="fold")
    for index in shown:
        table.add_row(*map(Text, rows[index]))
    Console(width=None if sys.stdout.isatty() else 200, highlight=False).print(table)
    if len(shown) < len(rows):
        print(f"({len(shown)} of {len(rows)} rows)")
