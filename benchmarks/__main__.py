"""Time every interface beside its peers: python -m benchmarks [--quick] [--only TEXT]."""

import argparse
import dataclasses
import itertools
import json
import os
import platform
import tempfile
import time
import timeit
from importlib.metadata import version
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import sweeps, timing
from benchmarks.baselines import Expert
from jaxridge import files


def product_rate() -> float:
    """The best float64 matrix-product rate of this machine, in operations per second."""
    on_gpu = jax.default_backend() == "gpu"
    size = 8192 if on_gpu else 1500
    with jax.enable_x64(True):
        left, right = ((jnp if on_gpu else np).ones((size, size)) for _ in range(2))
        times = timeit.repeat(lambda: jax.block_until_ready(left @ right), number=1, repeat=25)
    return 2 * size**3 / min(times)


def line(row: timing.Row, rate: float) -> str:
    best = min(row.peers, key=row.peers.get, default=None)
    against = f"{best} {row.peers[best]:.3g} | {row.ratio:.2f}" if best else "– | –"
    share = f"{row.flops / row.seconds / rate:.0%}" if row.flops else "–"
    differing = ", ".join(name for name, agrees in row.agrees.items() if not agrees)
    name = f"{row.name} (differs from {differing})" if differing else row.name
    return (
        f"| {name} | {row.first_call:.2f} | {row.seconds:.3g} | {against} | {share} | "
        f"{row.peak_megabytes:.0f} |"
    )


def chart(rows: list[timing.Row], path: Path) -> None:
    from matplotlib.figure import Figure

    raced = [row for row in rows if row.ratio][::-1]
    figure = Figure(figsize=(11, 1 + 0.25 * len(raced)), layout="constrained")
    ax = figure.subplots()
    ax.barh([row.name for row in raced], [row.ratio - 1 for row in raced], left=1)
    ax.axvline(2, color="grey", linestyle=":")
    ax.set(xscale="log", xlabel="times faster than the best peer")
    figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the headline rows")
    parser.add_argument("--only", default="", help="only rows whose name holds this text")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no row after this")
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"))
    parser.add_argument("--overwrite", action="store_true")
    options, started = parser.parse_args(arguments), time.monotonic()
    for path in (options.output, options.output.with_suffix(".png")):
        try:
            files.check_writable(path, options.overwrite, "--overwrite")
        except OSError as error:
            parser.error(str(error))
    rate, rows = product_rate(), []
    machine = {
        "device": jax.devices()[0].device_kind,
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "product_gflops": round(rate / 1e9),
    } | {name: version(name) for name in ("jax", "numpy")}
    print(machine)
    print("| Work | First call, s | Warm, s | Best peer, s | Ratio | Of product rate | Peak MB |")
    with Expert() as expert, tempfile.TemporaryDirectory() as folder:
        groups = [sweeps.sweep_races(expert, options.quick), _fitting_races(options.quick)]
        groups += [] if options.quick else [sweeps.other_races(expert, Path(folder))]
        for race in itertools.chain(*groups):
            if time.monotonic() - started > 60 * options.minutes:
                print("Out of time; the remaining rows were not run.")
                break
            if options.only in race.name:
                rows.append(timing.run(race, options.repeats))
                print(line(rows[-1], rate), flush=True)
    records = [dataclasses.asdict(row) | {"ratio": row.ratio} for row in rows]
    options.output.write_text(json.dumps({"machine": machine, "rows": records}, indent=1))
    chart(rows, options.output.with_suffix(".png"))


def _fitting_races(quick: bool):
    try:
        from benchmarks import fitting
    except ImportError as error:
        print(f"The fitting rows were not run: {error}")
        return
    yield from fitting.races(quick)


if __name__ == "__main__":
    main()
