"""The printed summary of a fit."""

import math
import textwrap
from typing import Any

from jaxglm.families import Binomial, Poisson


class Summary(str):
    """Text that shows itself without quotes at a prompt or in a notebook."""

    __repr__ = str.__str__


def summarize(fit: Any) -> Summary:
    family = fit.family
    parameters = [f"{k} = {_parameter(v)}" for k, v in family.parameters.items()]
    details = f" ({', '.join(parameters)})" if parameters else ""
    method = ", with Firth's adjustment" * (fit.method == "firth")
    count = fit.df_resid + sum(~fit.aliased)
    sections = [
        [
            f"{family.name} family{details}, {family.link.name} link{method}",
            f"{count:,} observations, {fit.n_iter} iterations",
        ],
        _coefficients(fit),
        _measures(fit),
        _notes(fit),
    ]
    return Summary("\n\n".join("\n".join(lines) for lines in sections if lines))


def describe_separation(fit: Any) -> str:
    names = [name for name, diverges in zip(fit.names, fit.separated, strict=True) if diverges]
    listed = ", ".join(names[:20]) + f" and {len(names) - 20:,} more" * (len(names) > 20)
    firth = " use method='firth', or" * isinstance(fit.family, Binomial | Poisson)
    return (
        f"Separation: some rows are fitted exactly by infinite coefficients for {listed}. The fit "
        f"is that limit. For finite estimates,{firth} merge or drop those columns."
    )


def _parameter(value: Any) -> str:
    return f"({', '.join(map(_parameter, value))})" if isinstance(value, tuple) else f"{value:.6g}"


def _coefficients(fit: Any) -> list[str]:
    table = [["", "coef", "se", "z" if fit.family.fixed_dispersion else "t", "p"]]
    columns = fit.names, fit.aliased, fit.coef, fit.se, fit.statistic, fit.p_value
    for name, aliased, coef, se, statistic, p in zip(*columns, strict=True):
        cells = [
            f"{coef:#.5g}",
            f"{se:#.4g}",
            f"{statistic:.2f}",
            "<1e-16" if p < 1e-16 else f"{p:.3g}",
        ]
        if not math.isfinite(coef):
            cells = ["aliased" if aliased else f"{coef:+}".replace("+nan", "±inf"), "", "", ""]
        table.append([name, *cells])
    return _align(table)


def _measures(fit: Any) -> list[str]:
    source = "fixed" if fit.family.fixed_dispersion else "Pearson"
    if fit.df_resid and math.isfinite(fit.deviance):
        source += f"; deviance / df is {fit.deviance / fit.df_resid:.4g}"
    values = [
        ["Deviance", f"{fit.deviance:,.7g}"],
        ["Null deviance", f"{fit.null_deviance:,.7g}"],
        ["Dispersion", f"{fit.dispersion:.5g}"],
    ]
    remarks = [f"on {fit.df_resid:,} df", f"on {fit.df_null:,} df", f"({source})"]
    if fit.theta_se is not None:
        values.append(["Theta", f"{fit.theta:.5g}"])
        remarks.append(f"(se {fit.theta_se:.4g})" if fit.theta_se > 0 else "(the Poisson limit)")
    if fit.aic is None:
        values.append(["AIC", "none"])
        remarks.append("(a quasi-likelihood fit)")
    else:
        values.append(["AIC", f"{fit.aic:,.7g}"])
        remarks.append(f"(log likelihood {fit.loglik:,.7g})")
    return [f"{line}  {remark}" for line, remark in zip(_align(values), remarks, strict=True)]


def _notes(fit: Any) -> list[str]:
    notes = {
        "An aliased column is a combination of earlier ones, and was dropped.": fit.aliased.any(),
        "The deviance is infinite because some responses lie on an end of the domain.\n"
        "The estimates and standard errors are valid.": fit.deviance == math.inf,
        "A fitted mean lies on the edge of its range. Standard errors treat it as fixed there,\n"
        "so the tests are only a guide.": fit.status == "boundary",
        textwrap.fill(describe_separation(fit), 88): fit.status == "separation",
    }
    return [note for note, applies in notes.items() if applies]


def _align(table: list[list[str]]) -> list[str]:
    """Set the first column flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for label, *cells in table
    ]
