"""What to try when a check fails. At a million rows every test rejects, so size decides."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxglm.families import Family

LEVEL = 0.01  # With up to six checks, about one right model in twenty gets any advice.


class Finding(NamedTuple):
    effect: Any
    statistic: Any
    p_value: Any
    detail: Any = None
    applies: Any = True


def advise(name: str, findings: Mapping[str, Finding], family: Family) -> str:
    """Advise on a check that one model has failed."""
    advice = _ADVISERS[name](findings, family)
    of_spread = advice and name in ("variance", "dispersion", "zeros")
    if of_spread and findings["trend"].p_value < LEVEL and _trend(findings, family):
        return f"{advice} But mend the trend first."
    return advice or "Detectable, but too small to matter."


def _trend(findings: Mapping[str, Finding], family: Family) -> str | None:
    effect, _, _, culprit, _ = findings["trend"]
    if effect < 0.05:
        return None
    if culprit:
        return f"The residuals curve with {culprit}. Add a spline or a square in it."
    return (
        "The residuals trend with the fitted means. Try an interaction, a spline or another link."
    )


def _link(findings: Mapping[str, Finding], family: Family) -> str | None:
    effect, _, _, bend, _ = findings["link"]
    if effect < 0.05:
        return None
    if findings["trend"].detail and findings["trend"].p_value < LEVEL:
        return (
            "The fit bends away from the link, perhaps only because of the trend. Mend that first."
        )
    # Each list runs from the most concave link to the most convex.
    ladders = [["inverse_squared", "inverse", "log", "sqrt", "identity"]]
    ladders += [["log", "cloglog", "logit", "loglog"], ["log", "cloglog", "probit", "loglog"]]
    name, bounded = family.link.name, family.variance.domain.has_high
    ladder = next((rungs for rungs in ladders[bounded : 1 + 2 * bounded] if name in rungs), [])
    rising = -1 if name.startswith("inverse") else 1
    place = ladder.index(name) - int(bend * rising) if ladder else -1
    other = f"the {ladder[place]} link" if 0 <= place < len(ladder) else "another link"
    return f"The fit bends away from the {name} link. Try {other}, or an interaction."


def _variance(findings: Mapping[str, Finding], family: Family) -> str | None:
    effect, _, _, change, _ = findings["variance"]
    if abs(change) < 0.2:
        return None
    domain = family.variance.domain
    power = {"Poisson": 1, "Quasi-Poisson": 1, "Gamma": 2, "Inverse Gaussian": 3}.get(
        family.name, family.parameters.get("power")
    )
    if family.name == "Negative binomial" and effect < 0:
        remedy = "QuasiPoisson"
    elif power == 1 and effect > 0:
        remedy = "NegativeBinomial or Tweedie"
    elif power:
        remedy = f"V = mu ** {max(power + effect, 0):.1f}"
    else:
        remedy = "another V" if domain.has_low else "Gamma, Tweedie or weights"
    pace = "faster" if effect > 0 else "more slowly"
    return f'The variance grows {pace} than V says. Try {remedy}, or use cov="HC3".'


def _dispersion(findings: Mapping[str, Finding], family: Family) -> str | None:
    effect = findings["dispersion"].effect
    if 1 / 1.1 < effect < 1.1:
        return None
    counts = "QuasiPoisson or NegativeBinomial" if effect > 1 else "QuasiPoisson"
    remedy = {"Binomial": "QuasiBinomial", "Poisson": counts}.get(family.name)
    return (
        f"{'Over' if effect > 1 else 'Under'}dispersed: standard errors should be "
        f"{math.sqrt(effect):.2f} times as large. Try {remedy or 'estimating theta'}."
    )


def _zeros(findings: Mapping[str, Finding], family: Family) -> str | None:
    effect, _, _, (observed, expected), _ = findings["zeros"]
    if 1 / 1.05 < effect < 1.05:
        return None
    counts = f"{observed:,.0f} zeros where {expected:,.1f} are expected."
    dispersion = findings.get("dispersion")
    if dispersion and dispersion.p_value < LEVEL and (dispersion.effect > 1) == (effect > 1):
        return f"{counts} Mend the dispersion first, then consider a hurdle model."
    return f"{counts} Model y > 0 and the positive responses separately."


def _outliers(findings: Mapping[str, Finding], family: Family) -> str | None:
    _, statistic, _, (row, shift), _ = findings["outliers"]
    finding = f"Row {row:.0f} is too {'high' if statistic > 0 else 'low'} for this model"
    if shift < 0.5:
        return f"{finding}, but barely moves the fit. Check its values."
    return f"{finding}, and moves the fit. Check its values, and refit without it."


_ADVISERS: dict[str, Callable[[Mapping[str, Finding], Family], str | None]] = {
    adviser.__name__[1:]: adviser
    for adviser in (_trend, _link, _variance, _dispersion, _zeros, _outliers)
}
