"""Measure the claims of "Benign overfitting in ridge regression", and write one HTML report.

The exit status is 1 if any claim is not supported.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
from paper import corollary, examples, lemmas, page, settings, theorems
from paper.evidence import Claim

import jaxridge
from jaxridge import files


def claims(preset: settings.Preset) -> Iterator[Claim]:
    # Much of the time is compilation, which uses one core, so a second thread takes the examples.
    pool = ThreadPoolExecutor(1)
    try:
        jobs = (corollary.measure_exponential, corollary.measure_spiked, examples.measure_kobak)
        results = pool.map(lambda measure: measure(preset), jobs)
        runs = settings.measure(preset)
        exponential, spiked, kobak = results
    finally:
        pool.shutdown(cancel_futures=True)
    yield theorems.theorem_1(runs)
    yield theorems.theorem_5(theorems.rates_on_a_grid(preset))
    yield theorems.theorem_7(runs)
    yield lemmas.lemma_2(runs)
    yield lemmas.lemma_3(runs)
    yield lemmas.lemma_4(runs)
    yield lemmas.lemma_6(runs)
    yield lemmas.lemma_12(runs)
    yield lemmas.lemma_13(runs)
    yield corollary.exponential(exponential)
    yield corollary.spiked(spiked)
    yield examples.kobak_curve(kobak, runs)
    shares = examples.measure_cosines(preset)
    yield examples.cosine_demonstration(shares, runs, examples.cosine_fits())


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--preset", choices=settings.PRESETS, default="cpu", help="gpu has larger n and more seeds"
    )
    parser.add_argument(
        "--output", type=Path, default=Path("paper.html"), help="the report (default: %(default)s)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing report")
    options = parser.parse_args(arguments)
    try:
        files.check_writable(options.output, options.overwrite, "--overwrite")
    except OSError as error:
        parser.error(str(error))

    preset, start, found = settings.PRESETS[options.preset], time.monotonic(), []
    print(f"Sampling {preset.seeds} seeds at each n in {preset.sizes}.", flush=True)
    for claim in claims(preset):
        found.append(claim)
        elapsed = time.monotonic() - start
        print(f"{elapsed:4.0f} s  {page.verdict(claim.holds):13}  {claim.title}", flush=True)
    provenance = (
        f"Preset {options.preset}: {preset.seeds} seeds, and {preset.kobak_seeds} for Kobak's "
        f"curve. jaxridge {jaxridge.__version__} and JAX {jax.__version__} on "
        f"{jax.devices()[0].device_kind}, in {time.monotonic() - start:.0f} s."
    )
    with files.atomically(options.output) as draft:
        draft.write_text(page.render(found, provenance), encoding="utf-8")
    print(f"Wrote {options.output}")
    return 0 if all(claim.holds for claim in found) else 1


if __name__ == "__main__":
    sys.exit(main())
