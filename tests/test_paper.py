"""Every verdict of the report accepts numbers that follow its claim, and rejects wrong ones.

The sampler is replaced by one whose seeds scatter around the rates, so nothing compiles.
"""

import base64
import re

import numpy as np
import pytest
import reproduce_paper
import xarray as xr
from matplotlib.figure import Figure
from paper import corollary, examples, lemmas, page, settings, theorems
from paper.evidence import Claim, Constant, at_most

import jaxridge

PRESET = settings.Preset((24, 64, 192), seeds=8, kobak_seeds=8)
SCATTER = xr.DataArray(np.linspace(0.9, 1.1, PRESET.seeds), dims="seed")
SHARES = dict(zip(examples.MODELS, (1.1, 0.02, 1e3, 1.0, 0.2), strict=True))


def obedient_sweep(problem, *, n, lam, k, **_):
    theory = jaxridge.bounds(problem, n=n, lam=lam, k=k)
    bias, variance = SCATTER * theory.bias_equivalent, SCATTER * theory.variance_equivalent
    tail = xr.zeros_like(theory.k, float) + problem.spectrum.tail_sum(theory.k.values).astype(float)
    made = {"bias": bias, "variance": variance, "risk": bias + variance, "status": 0 * SCATTER}
    made |= {"realized_variance": variance, "sign_averaged_bias": bias}
    made |= {"tail_min": 0.7 * SCATTER * tail, "condition": 2 * SCATTER}
    made["tail_max"] = SCATTER * (theory.max_eigenvalue_rate - theory.lam)
    for part, truth in (("bias", bias), ("variance", variance)):
        made |= {f"{part}_floor": truth / 2, f"{part}_certified": 2 * truth}
        made[f"{part}_measured_rate"] = theory[f"{part}_upper_rate"]
    return xr.Dataset(made)


@pytest.fixture(scope="module")
def data():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jaxridge, "sweep", obedient_sweep)
        return {
            "runs": settings.measure(PRESET),
            "exponential": corollary.measure_exponential(PRESET),
            "spiked": corollary.measure_spiked(PRESET),
            "grid": theorems.rates_on_a_grid(PRESET),
        }


def wrong(data, name, power):
    """The data with one variable off by a power of n."""
    if isinstance(data, dict):
        return {key: wrong(run, name, power) for key, run in data.items()}
    return data.assign({name: data[name] * (data.n / data.n.values[0]) ** power})


def kobak_result(shift=0.0):
    lam = xr.DataArray(list(examples.PUBLISHED), dims="lam")
    risk = (11 * (lam.copy(data=list(examples.PUBLISHED.values())) + shift) - 1) * SCATTER
    made = dict.fromkeys(("bias", "variance", "risk", "realized_risk"), risk)
    made |= {"status": 0 * risk, "risk_at_zero": risk.isel(lam=2)}
    return xr.Dataset(made, {"lam": lam})


def kobak(runs):
    return examples.kobak_curve(kobak_result(), runs)


def cosine(runs, shares=SHARES):
    return examples.cosine_demonstration(shares, runs, Figure())


WRONG = [  # the claim, its data, and the power of n by which each variable is made wrong
    (theorems.theorem_1, "runs", {"bias_upper_rate": -0.5, "variance_measured_rate": -0.5}),
    (theorems.theorem_5, "grid", {"bias_upper_rate": 0.5, "variance_lower_rate": 0.5}),
    (theorems.theorem_7, "runs", {"variance_rate_regime_1": -0.5, "variance_rate_regime_2b": -0.5}),
    (lemmas.lemma_2, "runs", {"variance_lower_rate": 0.5, "variance_floor": 0.5}),
    (lemmas.lemma_3, "runs", {"bias_lower_rate": 0.5}),
    (lemmas.lemma_4, "runs", {"tail_min": -0.5, "tail_max": 0.5}),
    (lemmas.lemma_6, "runs", {"max_eigenvalue_rate": -0.5}),
    (lemmas.lemma_12, "runs", {"variance_certified": -0.5}),
    (lemmas.lemma_13, "runs", {"bias_certified": -0.5}),
    (corollary.exponential, "exponential", {"variance_rate_regime_1": -0.5, "risk": 1}),
    (corollary.spiked, "spiked", {"variance_rate_regime_2b": -0.5}),
    (kobak, "runs", {"variance_upper_rate": -0.5}),
    (cosine, "runs", {"variance_upper_rate": -0.5}),
]


@pytest.mark.parametrize(("claim", "source", "errors"), WRONG)
def test_each_verdict_rejects_a_wrong_rate(data, claim, source, errors):
    assert claim(data[source]).holds
    for name, power in errors.items():
        assert not claim(wrong(data[source], name, power)).holds, name


def test_a_negative_penalty_that_loses_once_is_rejected(data):
    run = data["spiked"].copy(deep=True)
    run.risk[{"n": 0, "seed": 0, "lam_index": -1}] = 0
    assert not corollary.spiked(run).holds


def test_the_examples_reject_other_numbers(data):
    assert not examples.kobak_curve(kobak_result(shift=0.01), data["runs"]).holds
    for name in SHARES:
        assert not cosine(data["runs"], SHARES | {name: 0.6}).holds, name


def test_a_constant_is_the_quantile_that_is_hard_on_the_claim():
    ratio = xr.DataArray([np.arange(21.0)] * 2, {"n": [10, 80]}, ("n", "seed"))
    upper, lower = (Constant.of("", ratio, ratio / 9, 2, upper) for upper in (True, False))
    assert (upper.plain[0], upper.L[0], upper.with_L[0], lower.plain[0]) == (18, 2, 4.5, 2)


def test_no_evidence_supports_nothing():
    ones = np.ones(2)
    assert Constant("", np.array([10, 80]), ones, ones, 2, True).holds
    assert not Constant("", np.array([10, 40]), ones, ones, 2, True).holds
    assert not Constant("", np.array([10, 80]), ones, ones * np.inf, 2, True).holds
    assert not Constant("", np.array([10, 80]), ones * np.nan, ones, 2, True).holds
    assert not at_most("", [(SCATTER, SCATTER * np.inf)]).holds
    assert not at_most("", [(SCATTER * np.nan, SCATTER)]).holds
    assert not Claim("", "", Figure(), "").holds


def test_the_report_is_self_contained_and_is_not_overwritten(data, tmp_path, monkeypatch, capsys):
    claims = [cosine(data["runs"]), cosine(data["runs"], dict.fromkeys(SHARES, 0.6))]
    monkeypatch.setattr(reproduce_paper, "claims", lambda preset: claims)
    arguments = ["--output", str(tmp_path / "report.html")]
    assert reproduce_paper.main(arguments) == 1
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<h2 id.*?>([a-z ]+)</span>", html) == list(map(page.verdict, (True, False)))
    sources = re.findall(r'(?:src|href)="([^#].*?)"', html)
    images = [base64.b64decode(s.removeprefix("data:image/png;base64,")) for s in sources]
    assert [image[1:4] for image in images] == [b"PNG"] * 2

    claims.pop()
    with pytest.raises(SystemExit):
        reproduce_paper.main(arguments)
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == html
    assert reproduce_paper.main([*arguments, "--overwrite"]) == 0
