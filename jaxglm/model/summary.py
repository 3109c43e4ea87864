"""The printed summary of a fit."""

import html
import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxglm.families import Binomial, Poisson
from jaxglm.model.wald import RATIOS

if TYPE_CHECKING:
    from jaxglm.model.fits import Fits
    from jaxglm.model.result import Fit


class Summary(str):
    """Text that shows itself without quotes at a prompt, and aligned in a notebook."""

    __repr__ = str.__str__

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(self)}</pre>'


def summarize(
    fit: "Fit", columns: dict[str, np.ndarray], errors: str | None, ratios: bool
) -> Summary:
    sections = [
        _heading(fit, errors),
        _coefficients(fit, columns, ratios),
        _measures(fit),
        _notes(fit),
    ]
    return Summary("\n\n".join("\n".join(lines) for lines in sections if lines))


def summarize_many(fits: "Fits", coef: np.ndarray, q: np.ndarray) -> Summary:
    table = [["", "finite", "5%", "median", "95%", "q < 0.05"]]
    for name, values, own in zip(fits.names, coef.T, q.T, strict=True):
        finite = values[np.isfinite(values)]
        spread = np.quantile(finite if finite.size else np.nan, [0.05, 0.5, 0.95])
        cells = (f"{value:#.4g}" for value in spread)
        table.append([_printable(name), f"{finite.size:,}", *cells, f"{(own < 0.05).sum():,}"])
    family = f"{fits.family.name} family, {fits.family.link.name} link"
    return Summary(
        "\n".join([family, f"{len(fits):,} models: {fits.describe_status()}", "", *_align(table)])
    )


def describe_separation(fit: "Fit") -> str:
    names = [_printable(fit.names[j]) for j in np.flatnonzero(fit.separated)]
    listed = ", ".join(names[:20]) + f" and {len(names) - 20:,} more" * (len(names) > 20)
    firth = " use method='firth', or" * isinstance(fit.family, Binomial | Poisson)
    return (
        f"Separation: some rows are fitted exactly by infinite coefficients for {listed}. The fit "
        f"is that limit. For finite estimates,{firth} merge or drop those columns."
    )


def _heading(fit: "Fit", errors: str | None) -> list[str]:
    family, schema = fit.family, fit.schema
    parameters = [f"{k} = {_parameter(v)}" for k, v in family.parameters.items()]
    details = f" ({', '.join(parameters)})" if parameters else ""
    method = ", with Firth's adjustment" * (fit.method == "firth")
    dropped = f" ({schema.dropped:,} dropped for missing values)" * bool(schema.dropped)
    lines = [
        schema.formula and " ".join(schema.formula.split()),
        f"{family.name} family{details}, {family.link.name} link{method}",
        schema.success and f"Success is {schema.success!r}",
        ", ".join(f"{role.capitalize()}: {name}" for role, name in schema.roles.items() if name),
        f"{fit.n_obs:,} observations{dropped}, {fit.n_iter} iterations",
        errors and f"Standard errors: {errors}",
    ]
    return [_printable(line) for line in lines if line]


def _parameter(value: Any) -> str:
    return f"({', '.join(map(_parameter, value))})" if isinstance(value, tuple) else f"{value:.6g}"


def _coefficients(fit: "Fit", columns: dict[str, np.ndarray], ratios: bool) -> list[str]:
    family, head = fit.family, ["coef", "se"]
    if ratios:
        counts = family.fixed_dispersion and not isinstance(family, Binomial)
        rates = counts and family.link.name == "log"
        head = ["rate ratio" if rates else RATIOS[family.link.name], "95% from", "to"]
    table = [["", *head, "z" if fit.family.fixed_dispersion else "t", "p"]]
    for j, name in enumerate(fit.names):
        coef, se, statistic, p, lower, upper = (values[j] for values in columns.values())
        spread = [lower, upper] if ratios else [se]
        cells = [f"{coef:#.5g}", *(f"{value:#.4g}" for value in spread)]
        cells += [f"{statistic:.2f}", "<1e-16" if p < 1e-16 else f"{p:.3g}"]
        if not math.isfinite(fit.coef[j]):
            either = "0 or inf" if ratios else "±inf"
            limit = either if math.isnan(coef) else f"{coef:+g}".replace("+0", "0")
            cells = ["aliased" if fit.aliased[j] else limit] + [""] * (len(cells) - 1)
        table.append([_printable(name), *cells])
    return _align(table)


def _measures(fit: "Fit") -> list[str]:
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


def _notes(fit: "Fit") -> list[str]:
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


def _printable(text: str) -> str:
    """Keep a user's text from breaking the lines, or from steering a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
