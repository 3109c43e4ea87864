"""`Fits`: many fitted models."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, final

import numpy as np
from numpy.typing import ArrayLike

from jaxglm.diagnostics import checks
from jaxglm.errors import ConvergenceError, InputError, NoAnswer
from jaxglm.families import Family
from jaxglm.families.options import choose
from jaxglm.model import prediction, refits, tidy, wald
from jaxglm.model.cohort import Batch, Cohort
from jaxglm.model.estimators import Settings
from jaxglm.model.new_rows import count_rows
from jaxglm.model.result import Fit
from jaxglm.model.summary import Summary, summarize_many
from jaxglm.plot.overview import overview

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def _each(name: str, *, columns: bool = False, fill: Any = np.nan) -> Any:
    """Gather an attribute that has a value for each model, or for each of its columns."""

    def gather(fits: "Fits") -> np.ndarray | None:
        shape, found = (len(fits.names),) * columns, []

        def read(batch: Batch) -> Any:
            found.append((value := getattr(batch, name)) is not None)
            return value

        values = fits._gather(read, *shape, fill=fill)
        return values if any(found) or not found else None

    return functools.cached_property(gather)


@final
class Fits:
    """Many models, from `fit_many` or `glm_many`. It has the results of `Fit`, with a model axis.

    ``fits[i]`` is the `Fit` at a position, and raises that model's error if it has none. Results
    are NaN where a model has no answer. For groups, results for each row come as a list of arrays.

    Attributes
    ----------
    coef, se, statistic, p_value, aliased, separated
        Shape (models, columns).
    dispersion, theta, theta_se, power, deviance, null_deviance, loglik, aic, bic
        Shape (models,), or None where it is None for every `Fit`.
    df_resid, df_null, rank, n_obs, n_iter
        Shape (models,).
    status
        As for `Fit`, or ``"invalid"`` or ``"not_converged"``.
    errors
        The exception of each model that has no fit, by position.
    """

    coef, se = _each("coef", columns=True), _each("se", columns=True)
    statistic, p_value = _each("statistic", columns=True), _each("p_value", columns=True)
    aliased = _each("aliased", columns=True, fill=False)
    separated = _each("separated", columns=True, fill=False)
    dispersion, theta, theta_se, power = map(_each, ("dispersion", "theta", "theta_se", "power"))
    deviance, null_deviance = _each("deviance"), _each("null_deviance")
    loglik, aic, bic = map(_each, ("loglik", "aic", "bic"))
    df_resid, df_null, rank, n_obs = map(_each, ("df_resid", "df_null", "rank", "n_obs"))
    n_iter = _each("n_iter", fill=0)

    def __init__(
        self,
        cohorts: list[Cohort],
        outcomes: list[tuple[Cohort, Any, Any]],
        family: Family,
        settings: Settings,
        labels: Any,
        *,
        ragged: bool,
    ) -> None:
        self.family, self._settings, self._labels = family, settings, labels
        self._cohorts, self._ragged = cohorts, ragged
        self._schema = max(cohorts, key=lambda cohort: len(cohort.models)).schema
        self.names, self.errors = tuple(self._schema.names), dict[int, Exception]()
        self._parts: list[tuple[Cohort, Any, Any]] = []
        self._places = np.zeros((2, sum(len(cohort.models) for cohort in cohorts)), int)
        self.status = np.full(len(self), "not_converged")
        for cohort, members, result in outcomes:
            models = cohort.models[members]
            if isinstance(result, Exception):
                self.errors[int(models)] = cohort.restate(members, result)
                invalid = isinstance(result, InputError)
                self.status[models] = "invalid" if invalid else "not_converged"
            else:
                self._places[0, models], self._places[1, models] = len(self._parts), members
                self._parts.append((cohort, members, result))
                self.status[models] = result.status

    def __len__(self) -> int:
        return self._places.shape[1]

    def __repr__(self) -> str:
        return f"<Fits of {len(self):,} {self.family.name} models: {self.describe_status()}>"

    def __getitem__(self, model: Any) -> Fit:
        """Take a position, or a label that is not an integer. See `labelled`."""
        if not isinstance(model, Integral):
            return self.labelled(model)
        if not -len(self) <= int(model) < len(self):
            raise IndexError(
                f"There are {len(self):,} models. For the label {model}, use labelled."
            )
        if error := self.errors.get(int(model) % len(self)):
            raise error.with_traceback(None)
        part, member = self._places[:, int(model)].tolist()
        return self._batch(part).fit(member)

    def labelled(self, label: Any) -> Fit:
        """Return the `Fit` of a group or a response."""
        several = isinstance(label, slice | list | np.ndarray)
        if several or not isinstance(position := self.labels.get_loc(label), Integral):
            raise InputError(f"{label!r} is not the label of exactly one model.")
        return self[position]

    def describe_status(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return ", ".join(f"{count:,} {status}" for status, count in counts)

    @functools.cached_property
    def labels(self) -> "pd.Index":
        """The groups, the names of the responses, or else the positions."""
        import pandas as pd

        return pd.RangeIndex(len(self), name="model") if self._labels is None else self._labels

    @functools.cached_property
    def q_value(self) -> np.ndarray:
        """Each `p_value` adjusted, by Benjamini and Hochberg's method, across the models."""
        return np.apply_along_axis(wald.q_values, 0, self.p_value)

    @functools.cached_property
    def rows(self) -> Any:
        """The positions of the input rows that results for each row describe."""
        first, rows = self._cohorts[0], [np.empty(0, int)] * len(self)
        if not self._ragged:
            common = first.selection.rows[0] if first.selection else np.arange(first.stack.count)
            return np.broadcast_to(common, (len(self), len(common)))
        for cohort in self._cohorts:
            for model, places, own in zip(
                cohort.models, cohort.selection.rows, cohort.present, strict=True
            ):
                rows[model] = places[own]
        return rows

    @functools.cached_property
    def fitted(self) -> Any:
        """The means mu."""
        return self._by_row(lambda batch: batch.fitted)

    @functools.cached_property
    def linear_predictor(self) -> Any:
        """eta = X coef + offset."""
        return self._by_row(lambda batch: batch.linear_predictor)

    def residuals(
        self, kind: str = "deviance", *, standardized: bool = False, seed: int = 0
    ) -> Any:
        """See `Fit.residuals`. Model i takes the seed ``seed + i``, so that no two share noise."""
        return self._by_row(lambda b: b.residuals(kind, standardized=standardized, seed=seed))

    def partial_residuals(self, term: str) -> Any:
        """See `Fit.partial_residuals`."""
        return self._by_row(lambda batch: batch.partial_residuals(term))

    def leverage(self) -> Any:
        """See `Fit.leverage`."""
        return self._by_row(Batch.leverage)

    def cooks_distance(self) -> Any:
        """See `Fit.cooks_distance`."""
        return self._by_row(Batch.cooks_distance)

    def dfbetas(self) -> Any:
        """See `Fit.dfbetas`."""
        return self._by_row(Batch.dfbetas, len(self.names))

    def simulate(self, n: int = 1, *, seed: int = 0) -> Any:
        """Draw `n` sets of responses from each model, independently. Shape (models, n, rows)."""
        draws = self._by_row(lambda batch: batch.simulate(n, seed=seed).mT, n)
        return [values.T for values in draws] if self._ragged else draws.mT

    def cov(self, kind: str = "model", *, cluster: Any = None) -> np.ndarray:
        """See `Fit.cov`. Clusters are labelled once, for the rows of X or of the table."""
        return self._gather(lambda batch: batch.cov(kind, cluster=cluster), *[len(self.names)] * 2)

    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None
    ) -> np.ndarray:
        """See `Fit.confint`. Profile limits are found for one model at a time."""
        columns = self._schema.columns(names)
        if choose(method, {"wald": False, "profile": True}, "method"):
            return self._gather(
                lambda fit: fit.confint(level, method, names=names), len(columns), 2, singly=True
            )
        return self._gather(lambda batch: wald.limits(batch, level), len(self.names), 2)[:, columns]

    def wald_test(
        self,
        hypothesis: Any = None,
        value: ArrayLike = 0.0,
        *,
        cov: str = "model",
        cluster: Any = None,
    ) -> wald.Test:
        """See `Fit.wald_test`."""

        def test(batch: Batch) -> np.ndarray:
            return np.stack(batch.wald_test(hypothesis, value, cov=cov, cluster=cluster), axis=-1)

        return wald.Test(*self._gather(test, 3).T)

    def anova(self, test: str = "lr") -> "pd.DataFrame":
        """See `Fit.anova` and `drop1`."""
        return self._compare_terms(test, refits.anova(self._schema))

    def drop1(self, test: str = "lr") -> "pd.DataFrame":
        """See `Fit.drop1`. The index is the model and the term, and there is a `q_value`."""
        return self._compare_terms(test, refits.drop1(self._schema))

    def table(
        self,
        *,
        cov: str = "model",
        cluster: Any = None,
        exponentiate: bool = False,
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """See `Fit.table`. The index is the model and the name.

        `q_value` adjusts each coefficient's p-values across the models. `status` is the model's.
        """

        def numbers(batch: Batch) -> np.ndarray:
            return np.stack(
                [*wald.coefficients(batch, cov, cluster, exponentiate, level).values()], -1
            )

        values = self._gather(numbers, len(self.names), len(wald.COLUMNS))
        table = tidy.of_array(self.labels, values, wald.COLUMNS, "name", self.names)
        return table.assign(status=self.status.repeat(len(self.names)))

    def summary(
        self, *, cov: str = "model", cluster: Any = None, exponentiate: bool = False
    ) -> Summary:
        """Return the counts of each status, and the spread of each coefficient, as text."""
        table = self.table(cov=cov, cluster=cluster, exponentiate=exponentiate)
        shape = len(self), len(self.names)
        return summarize_many(
            self, *(table[c].to_numpy().reshape(shape) for c in ("coef", "q_value"))
        )

    def check(self) -> "pd.DataFrame":
        """See `Fit.check`. The index is the model and the check.

        `q_value` adjusts each check's p-values across the models. A model that has no fit, or an
        exact one, has no rows.
        """
        parts = [
            dict.fromkeys(["model", "check"], np.empty(0, int))
            | dict.fromkeys(checks.COLUMNS, np.empty(0))
        ]
        for batch in self._batches():
            with contextlib.suppress(NoAnswer):
                part = checks.tabulate(batch)
                parts.append(part | {"model": np.ravel(batch.models)[part["model"]]})
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.lexsort((columns["check"], columns["model"]))
        models, places, *rest = (values[order] for values in columns.values())
        named = dict(zip(checks.COLUMNS, rest, strict=True))
        return tidy.of_columns(self.labels, named, models, "check", checks.NAMES, places)

    def plot(self, *, labels: int = 3) -> "Figure":
        """For each check, plot how large and how sure each model's fault is, and name the worst."""
        return overview(self.check(), labels)

    def predict(
        self, data: Any, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """See `Fit.predict`. Every model predicts every row, so the shape is (models, rows)."""
        count = count_rows(self._schema, data)
        return self._gather(
            lambda b: b.predict(data, scale, offset=offset, exposure=exposure), count
        )

    def predict_interval(
        self,
        data: Any,
        scale: str = "response",
        kind: str = "mean",
        *,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
    ) -> "pd.DataFrame":
        """See `Fit.predict_interval`. The index is the model and the row's position."""
        given = {"offset": offset, "exposure": exposure, "weights": weights}

        def numbers(fit: Any) -> np.ndarray:
            return np.stack(
                [*prediction.predict_interval(fit, data, scale, kind, level, **given).values()], -1
            )

        count = count_rows(self._schema, data)
        values = self._gather(numbers, count, 4, singly=kind == "observation")
        return tidy.of_array(
            self.labels, values, ("fit", "se", "lower", "upper"), "row", range(count)
        )

    def _compare_terms(self, test: str, plan: refits.Plan) -> "pd.DataFrame":
        singly = str(test).lower() == "score" or np.isinf(self.deviance).any()
        values = self._gather(
            lambda b: refits.compare_terms(b, test, plan), len(plan), 4, singly=singly
        )
        return tidy.of_array(self.labels, values, refits.COLUMNS, "term", list(plan))

    def _batch(self, part: int) -> Batch:
        """Each is made anew for each use, so that only one holds results for its rows."""
        return Batch(*self._parts[part], self._settings, self.family.unknown)

    def _batches(self) -> Iterator[Batch]:
        return map(self._batch, range(len(self._parts)))

    def _gather(
        self, function: Callable[[Any], Any], *shape: int, fill: Any = np.nan, singly: bool = False
    ) -> np.ndarray:
        result = np.full((len(self), *shape), fill)
        for batch in self._batches():
            for members in np.ravel(batch.members) if singly else [batch.members]:
                with contextlib.suppress(NoAnswer, ConvergenceError):
                    result[batch.cohort.models[members]] = function(
                        batch.fit(members) if singly else batch
                    )
        return result

    def _by_row(self, function: Callable[[Batch], np.ndarray], *shape: int) -> Any:
        if not self._ragged:

            def masked(batch: Batch) -> np.ndarray:
                present = batch.cohort.present[batch.members]
                return np.where(
                    present.reshape(present.shape + (1,) * len(shape)), function(batch), np.nan
                )

            return self._gather(masked, self.rows.shape[1], *shape)
        result = [np.full((len(rows), *shape), np.nan) for rows in self.rows]
        for batch in self._batches():
            with contextlib.suppress(NoAnswer):
                values = function(batch).reshape(np.size(batch.models), -1, *shape)
                for model, own in zip(np.ravel(batch.models), values, strict=True):
                    result[model][:] = own[: len(result[model])]
        return result
