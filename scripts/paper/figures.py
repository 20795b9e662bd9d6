"""The figures that several claims share."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paper.evidence import Constant


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, 3.6), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def draw_constants(ax: Axes, constants: Sequence[Constant], title: str = "") -> None:
    """Solid without the power of L, and dashed with it."""
    for constant in constants:
        (line,) = ax.plot(constant.n, constant.plain, "o-", markersize=4, label=constant.name)
        if constant.power:
            ax.plot(constant.n, constant.with_L, "--", color=line.get_color())
    ax.set(yscale="log", ylabel="truth / rate", title=title)
    low, high = ax.get_ylim()
    ax.set_ylim(low / 3, high * 3)  # at least a decade, so that scatter does not look like drift
    size_axis(ax, constants[0].n.tolist())
    ax.legend(fontsize="x-small", framealpha=0.7, edgecolor="none")


def size_axis(ax: Axes, sizes: list[int]) -> None:
    ax.set(xscale="log", xlabel="sample size n")
    ax.set_xticks(sizes, list(map(str, sizes)))
    ax.set_xticks([], minor=True)


def constants_figure(groups: dict[str, list[Constant]]) -> Figure:
    figure, axes = panels(len(groups))
    for ax, (title, constants) in zip(axes, groups.items(), strict=True):
        draw_constants(ax, constants, title)
    return figure


def draw_pairs(
    ax: Axes, pairs: dict[str, tuple[xr.DataArray, xr.DataArray]], lesser: str, greater: str
) -> None:
    """Both sides of an inequality, which holds above the diagonal."""
    for name, pair in pairs.items():
        x, y = (side.values.ravel() for side in xr.broadcast(*pair))
        ax.loglog(x, y, ".", markersize=2, label=name)
    ax.tick_params(which="minor", labelbottom=False, labelleft=False)
    ends = ax.get_xlim()
    ax.plot(ends, ends, color="black", linewidth=1)
    ax.set(xlabel=lesser, ylabel=greater, xlim=ends)
    ax.legend(fontsize="x-small", markerscale=4, framealpha=0.7, edgecolor="none")
