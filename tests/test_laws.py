"""Averages over seeds agree with known laws and published values."""

import numpy as np
import pytest
from scipy import stats

import jaxridge
from jaxridge import Problem, designs, signals, spectra, stream


def assert_mean_is(values, expected):
    assert abs(values.mean() - expected) < 4 * values.std() / np.sqrt(values.size)


@pytest.mark.parametrize(
    ("design", "law"),
    [
        ("gaussian", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
        (designs.student_t(5), stats.t(5, scale=0.6**0.5)),
    ],
)
def test_entries_have_their_law_and_are_independent(design, law):
    problem = Problem(spectra.isotropic(40), signals.power_law(1), design=design)
    X = jaxridge.draw(problem, n=5000, seed=0)[1]
    assert stats.kstest(X.ravel(), law.cdf).pvalue > 0.01
    ranks = law.cdf(np.abs(X))
    for first, second in ((ranks[::2], ranks[1::2]), (ranks[:, :-1], ranks[:, 1:])):
        assert stats.pearsonr(first.ravel(), second.ravel()).pvalue > 0.001


@pytest.mark.parametrize("design", ["rademacher", "sphere", "cosine", "legendre"])
def test_designs_have_their_spectrum(design):
    problem = Problem(spectra.power_law(6, 1.0), signals.uniform(), design=design)
    Z = jaxridge.draw(problem, n=40_000, seed=0)[1] / np.sqrt(problem.spectrum)
    np.testing.assert_allclose(Z.T @ Z / len(Z), np.eye(6), atol=0.035)


@pytest.mark.parametrize("dof", [1, 2, 7, 10**9])
def test_chi_variates_have_their_law(dof, x64):
    key = stream.key_for(0, stream.Purpose.CHI)
    values = stream.chi(key, np.arange(20_000), np.full(20_000, float(dof)))
    assert stats.kstest(np.asarray(values) ** 2, stats.chi2(dof).cdf).pvalue > 0.01


def test_the_stream_has_not_changed():
    """Stored results and checkpoints name a stream version; new values need a new version."""
    X = jaxridge.draw(Problem([1.0, 1.0], [0.0, 0.0]), n=2, seed=2**40 + 5)[1]
    assert stream.VERSION == 1
    np.testing.assert_allclose(
        X.ravel(),
        [-1.6469904067634829, 0.6987868954526651, -1.3427885362558913, 1.1662641418898512],
        rtol=1e-13,
    )


@pytest.mark.parametrize(("p", "bias", "variance"), [(60, 1 - 20 / 60, 20 / 39), (8, 0, 8 / 11)])
def test_wishart_moments_and_the_mean_of_one_noise_draw(p, bias, variance):
    problem = Problem(spectra.isotropic(p), signals.uniform(normalize=True), noise_std=2.0)
    result = jaxridge.sweep(problem, n=20, lam=0.0, seeds=4000, sample_noise=True)
    assert_mean_is(result.unit_variance, variance)
    assert_mean_is(result.bias, bias) if bias else np.testing.assert_array_equal(result.bias, 0)
    assert_mean_is(result.realized_risk - result.risk, 0)
    assert_mean_is(result.realized_variance - result.variance, 0)
    limit = (np.sqrt(result.bias) + np.sqrt(result.realized_variance)) ** 2
    assert (result.realized_risk <= limit * (1 + 1e-12)).all()


def test_plateaus_have_the_law_of_drawing_every_column():
    spectrum = np.r_[20.0, 8.0, [2.0] * 40, [1.0] * 100]
    problem = Problem(spectrum, np.random.default_rng(0).standard_normal(142))
    grid = {"n": 10, "lam": [-30.0, 0.0, 40.0], "k": [0, 4]}
    short = jaxridge.sweep(problem, **grid, seeds=3000)
    full = jaxridge.sweep(problem, **grid, seeds=range(3000, 6000), plateaus=False)
    assert (short.attrs["plateaus"], full.attrs["plateaus"]) == (2, 0)
    for name in ("bias", "variance", "tail_min", "tail_max"):
        assert stats.ks_2samp(short[name].values, full[name].values).pvalue.min() > 0.002, name


def test_kobak_lomond_and_sanchez_curve():
    p = 1000
    problem = Problem(spectra.spiked(p, 1, 1 + 0.1 * p), signals.leading([(10 / 101) ** 0.5]))
    result = jaxridge.sweep(problem, n=64, lam=[-300.0, -150.0, 0.0, 100.0], seeds=2000)
    curve = (result.risk.mean("seed") + 1) / 11
    # Theirs are means of 100 runs with sampled noise, whose standard error is about 0.001.
    np.testing.assert_allclose(curve, [0.1155, 0.1131, 0.1144, 0.1163], atol=0.002)
    assert jaxridge.summarize(result).best_lam == -150


def test_the_best_penalty_is_found_without_a_grid():
    problem = Problem(spectra.spiked(2000, 5, 100.0), signals.leading([0.045] * 5), 0.1)
    best = jaxridge.best_lam(problem, n=50, seeds=64)
    assert best.low <= best.lam <= best.high < 0 and best.edge is None
    nearby = best.lam * np.linspace(0.98, 1.02, 96)
    means = jaxridge.sweep(problem, n=50, lam=nearby, seeds=64).risk.mean("seed")
    assert best.risk <= means.min() * (1 + 1e-8)
    assert best.lam == pytest.approx(jaxridge.advise(problem, n=50).best_lam, rel=0.15)
    nothing = jaxridge.best_lam(Problem(problem.spectrum, signals.uniform(0.0)), n=50, seeds=64)
    assert (nothing.lam, nothing.edge) == (np.inf, "infinity")
