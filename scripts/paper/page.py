"""The claims as one HTML page that refers to no other file."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from html import escape

from paper.evidence import LEVEL, MAX_DRIFT, SPAN, Claim, Constant
from paper.settings import SETTINGS, WIDTH

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white }
h2 { margin-top: 2.5rem; border-top: 1px solid #ccc; padding-top: 1rem }
table { border-collapse: collapse; margin: 1rem 0; font-size: 14px;
        display: block; overflow-x: auto }
th, td { text-align: left; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid #e4e4e4 }
figure { margin: 1rem 0 } img { width: 100% } figcaption { font-size: 14px; color: #555 }
.holds { color: #17662b } .fails { color: #b3261e }
"""
_NOTATION = (
    "B is the bias, V the variance per unit noise, and V_ε the variance of one draw of the noise. "
    "The head is the first k coordinates and the tail the rest. Over the tail S = Σλ_i, Q = Σλ_i² "
    "and T = Σλ_i θ_i²; over the head H = Σθ_i²/λ_i. Λ_k = λ + S, κ_k = Λ_k/n, ρ_k = κ_k/λ_{k+1} "
    "and R_k = Λ_k²/Q. A_k = X_t X_tᵀ + λI, A = A_0, and μ_1 ≥ … ≥ μ_n are eigenvalues."
)
_RULE = (
    f"A rate hides a constant, so only its growth can be tested. The constant is the {LEVEL:.0%} "
    f"quantile over seeds of truth over rate ({1 - LEVEL:.0%} for a lower rate), and L is the "
    f"{LEVEL:.0%} quantile of the condition number of A_k. The drift is the fitted power of n in "
    f"the constant. A rate is supported if n grows at least {SPAN}-fold and the drift against the "
    f"claim is at most {MAX_DRIFT}, with the power of L or in the stronger form without it. That "
    "rejects a rate with a steady constant once it is made wrong by √n, but not by a logarithm, "
    "and it accepts a rate that is merely loose. An exact inequality must hold in every cell."
)


def verdict(holds: bool) -> str:
    return "supported" if holds else "not supported"


def render(claims: Sequence[Claim], provenance: str) -> str:
    title = "Benign overfitting in ridge regression, measured"
    contents = [
        (f'<a href="#claim-{i}">{_text(claim.title)}</a>', _badge(claim.holds))
        for i, claim in enumerate(claims)
    ]
    settings = [(name, _text(setting.description)) for name, setting in SETTINGS.items()]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>",
            "<p>The claims of Tsigler and Bartlett against exact risks of sampled designs. Their "
            f"numbers are those of arXiv:2009.14286v1. {escape(provenance)}</p>",
            _table(("Claim", "Verdict"), contents),
            f"<h2>Method</h2><p>{_text(_RULE)}</p><p>{_text(_NOTATION)}</p>",
            f"<p>These settings have p = {WIDTH}n and, unless stated, k = √n.</p>",
            _table(("Setting", "Problem and penalty"), settings),
            *(_section(i, claim) for i, claim in enumerate(claims)),
            "</body></html>\n",
        ]
    )


def _section(place: int, claim: Claim) -> str:
    image = io.BytesIO()
    claim.figure.savefig(image, format="png", dpi=130)
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    constants = [_row(constant, _badge(constant.holds)) for constant in claim.constants]
    constants += [_row(constant, "not judged") for constant in claim.unjudged]
    sizes = ", ".join(map(str, [*claim.constants, *claim.unjudged][0].n))
    header = (
        "Ratio",
        f"Without L, at n = {sizes}",
        "With L",
        "L",
        "Drift without, with L",
        "Verdict",
    )
    checks = [(_text(c.statement), _text(c.found), _badge(c.holds)) for c in claim.checks]
    return (
        f'<h2 id="claim-{place}">{_text(claim.title)} ({_badge(claim.holds)})</h2>'
        f"<p>{_text(claim.statement)}</p>"
        f'<figure><img alt="{escape(claim.title)}" src="{source}">'
        f"<figcaption>{_text(claim.caption)}</figcaption></figure>"
        + _table(header, constants)
        + _table(("Check", "Found", "Verdict"), checks)
    )


def _row(constant: Constant, badge: str) -> tuple[str, ...]:
    plain, with_L, L = (
        ", ".join(f"{value:.2g}" for value in values)
        for values in (constant.plain, constant.with_L, constant.L)
    )
    with_L = f"÷ L<sup>{constant.power}</sup>: {with_L}" if constant.power else "no power of L"
    drifts = ", ".join(f"{drift:+.2f}" for drift in constant.drifts[: 2 if constant.power else 1])
    return _text(constant.name), plain, with_L, "" if "nan" in L else L, drifts, badge


def _table(header: Iterable[str], rows: Sequence[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table>{line('th', header)}{body}</table>" if rows else ""


def _badge(holds: bool) -> str:
    return f'<span class="{"holds" if holds else "fails"}">{verdict(holds)}</span>'


def _text(text: str) -> str:
    """Escaped, with x_i, x_{i+1} and x^(y) set as subscripts and superscripts."""
    text = re.sub(r"_(?:\{(.+?)\}|([a-z0-9ε∞]+))", r"<sub>\1\2</sub>", escape(text))
    return re.sub(r"\^\(((?:[^()]|\([^()]*\))+)\)", r"<sup>\1</sup>", text)
