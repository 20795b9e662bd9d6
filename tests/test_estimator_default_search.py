"""The penalties that `RidgeCV` finds for itself."""

import numpy as np
import pytest
from check_default_penalty import ALLOWED_RATIO, Setting, compare, population

from jaxridge import RidgeCV

SPIKED = Setting(40, 1600, "four spikes", "leading", 100)


def spiked(seed=0):
    spectrum, signal = population(SPIKED)
    g = np.random.default_rng(seed)
    X = g.normal(size=(SPIKED.n, SPIKED.p)) * np.sqrt(spectrum)
    return X, X @ signal + 0.1 * g.normal(size=SPIKED.n)


@pytest.mark.parametrize("scale", [1e-60, 3e-5, 7e8])
@pytest.mark.parametrize("columns", [1600, 40, 6])
def test_rescaling_changes_no_prediction(scale, columns):
    X, y = spiked()
    X = X[:, :columns]
    plain, scaled = RidgeCV().fit(X, y), RidgeCV().fit(scale * X, y)
    np.testing.assert_allclose(scaled.predict(scale * (X + 1)), plain.predict(X + 1), rtol=1e-8)
    np.testing.assert_allclose(scaled.alpha_, scale**2 * plain.alpha_, rtol=1e-8)


def test_the_search_goes_below_zero_only_for_wide_data_and_only_part_of_the_way():
    X, y = spiked()
    pole = -(np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[-2] ** 2)
    assert RidgeCV().fit(X, y).alphas_[0] == pytest.approx(0.3 * pole)
    assert RidgeCV().fit(X[:, :79], y).alphas_[0] == 0


def test_each_target_needs_its_own_evidence_but_listed_penalties_need_none():
    X, y = spiked()
    Y = np.c_[y, y[:, None] + np.random.default_rng(1).normal(size=(40, 30))]
    model = RidgeCV(alpha_per_target=True).fit(X, Y)
    listed = RidgeCV(model.alphas_, alpha_per_target=True).fit(X, Y)
    assert model.alpha_[0] < 0
    assert np.any((listed.alpha_ < 0) & (model.alpha_ >= 0))
    np.testing.assert_array_equal(listed.alpha_, model.alphas_[model.cv_errors_.argmin(axis=1)])
    np.testing.assert_allclose(model.alpha_, [RidgeCV().fit(X, y).alpha_ for y in Y.T])
    assert RidgeCV().fit(X, np.c_[y, -y]).alpha_ == model.alpha_[0]


def test_the_default_lowers_the_risk_where_the_optimum_is_negative():
    result = compare(SPIKED, draws=20, seed=0)
    assert result["clearly_negative"]
    assert result["default"] < 0.8


@pytest.mark.parametrize("shape", [(20, 200), (50, 105), (50, 50)])
def test_the_default_is_safe_where_an_unguarded_search_is_not(shape):
    result = compare(Setting(*shape, "flat", "spread", 100), draws=60, seed=0)
    assert result["default"] <= ALLOWED_RATIO < result["unguarded"]
