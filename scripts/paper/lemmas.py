"""Lemmas 2, 3, 4, 6, 12 and 13."""

from paper import figures
from paper.evidence import Claim, Constant, at_most
from paper.settings import Runs, at_split
from paper.theorems import GENERAL


def lemma_2(runs: Runs) -> Claim:
    statement = (
        "With independent coordinates, λ ≥ 0 and k ≪ n, "
        "V ≳ (1/n) Σ_i min{1, λ_i²/(κ_k + 2λ_{k+1})²}."
    )
    return _lower(runs, "Lemma 2: the variance from below", statement, "variance", "variance", 0)


def lemma_3(runs: Runs) -> Claim:
    statement = (
        "Give the coordinates of θ independent random signs. For λ ≥ 0 the bias averaged over them "
        "is ≳ L⁻² Σ_i λ_i θ_i²/(1 + λ_i/κ_k)². Nothing is claimed of one fixed θ. The lemma's L "
        "bounds Λ_k over the smallest eigenvalue of A without one column; the condition number of "
        "A_k stands in for it here."
    )
    return _lower(runs, "Lemma 3: the bias from below", statement, "bias", "sign_averaged_bias", -2)


def _lower(runs: Runs, title: str, statement: str, part: str, truth: str, power: int) -> Claim:
    constants = [
        Constant.of(name, run[truth] / run[f"{part}_lower_rate"], run.condition, power, upper=False)
        for name, run in at_split(runs, *GENERAL).items()
    ]
    figure, (left, right) = figures.panels(2)
    figures.draw_constants(left, constants)
    floors = {name: (run[f"{part}_floor"], run[truth]) for name, run in runs.items()}
    figures.draw_pairs(right, floors, "the sample's floor", truth.replace("_", " "))
    return Claim(
        title,
        statement,
        figure,
        "Left: the constant, which must not fall. Right: the inequality behind the proof, which "
        "holds for each sample and hides no constant.",
        constants,
        [at_most("Each sample's floor is below the truth", list(floors.values()))],
    )


def lemma_4(runs: Runs) -> Claim:
    at_k, whole = runs["flat"].sel(split="root"), runs["flat"].sel(split="none")
    K, mass = whole.rho, whole.lam + whole.tail_sum
    smallest = (whole.lam + whole.tail_min) / ((K - 1) * mass / K)
    largest = (whole.lam + whole.tail_max) / ((K + 2) * mass / K)
    constants = [
        Constant.of("flat: μ_n(A)", smallest, at_k.condition, -1, upper=False),
        Constant.of("flat: μ_1(A)", largest, at_k.condition, 0),
    ]
    return Claim(
        "Lemma 4: control of A_k gives control of A",
        "If λ ≥ 0, the condition number of A_k is at most L for some k < n, and ρ_0 ≥ K > 1, then "
        "(K − 1)Λ_0/(LK) ≲ μ_n(A) ≤ μ_1(A) ≲ (K + 2)Λ_0/K.",
        figures.constants_figure({"smallest": constants[:1], "largest": constants[1:]}),
        f"K is ρ_0 itself, from {K.min():.3g} to {K.max():.3g}. L is measured at k = √n. The "
        "dashed line includes it.",
        constants,
    )


def lemma_6(runs: Runs) -> Claim:
    largest, smallest = [], []
    for name, run in at_split(runs, *GENERAL).items():
        # λ is taken from both sides, since the hidden constant does not multiply it.
        ratio = run.tail_max / (run.max_eigenvalue_rate - run.lam)
        largest.append(Constant.of(f"{name}: μ_1", ratio, run.condition, 0))
        spread = run.lam + run.tail_sum - run.min_eigenvalue_rate
        ratio = (run.tail_sum - run.tail_min) / spread
        smallest.append(Constant.of(f"{name}: μ_n", ratio, run.condition, 0))
    return Claim(
        "Lemma 6: the eigenvalues of A_k",
        "μ_1(A_k) ≤ λ + c(nλ_{k+1} + S). If a row's tail is unlikely to have a squared norm below "
        "S/L, then μ_n(A_k) ≥ λ + S/L − cΔ, where Δ² = n(nλ_{k+1}² + Q). The first version of the "
        "paper sums over all i, where the tail is meant.",
        figures.constants_figure({"largest": largest, "smallest": smallest}),
        "The c that each inequality needs. The second is measured with L = 1, its strongest form.",
        largest + smallest,
    )


def lemma_12(runs: Runs) -> Claim:
    statement = (
        "If A_k is positive definite and G = Z_hᵀZ_h is invertible, then for every sample V ≤ "
        "ℓ tr(G⁻¹) + tr(X_t Σ_t X_tᵀ)/μ_n(A)², where ℓ is the condition number of A_k. This is the "
        "lemma averaged over the noise, in a sharper form that implies the JMLR version's."
    )
    return _certified(runs, "Lemma 12: a certificate for the variance", statement, "variance")


def lemma_13(runs: Runs) -> Claim:
    statement = (
        "Under the hypotheses of Lemma 12, B ≤ (t₂ + t₃)² + (t₁ + t₄ + t₅)² for every sample. The "
        "terms are the tail's signal, its effect as noise on the head, the head's shrinkage, and "
        "what the tail fits of its own signal and of the head's."
    )
    return _certified(runs, "Lemma 13: a certificate for the bias", statement, "bias")


def _certified(runs: Runs, title: str, statement: str, part: str) -> Claim:
    constants = [
        Constant.of(name, run[part] / run[f"{part}_certified"], run.condition, 0)
        for name, run in at_split(runs, *runs).items()
    ]
    figure, (left, right) = figures.panels(2)
    figures.draw_constants(left, constants)
    left.set_ylabel("truth / certificate")
    pairs = {name: (run[part], run[f"{part}_certified"]) for name, run in runs.items()}
    figures.draw_pairs(right, pairs, part, "certificate")
    return Claim(
        title,
        statement,
        figure,
        "Left: how tight the certificate is at each setting's own k. Right: every seed, n and "
        "split. No constant is hidden, so only the inequality is judged.",
        checks=[at_most(f"The {part} is below its certificate", list(pairs.values()))],
        unjudged=constants,
    )
