"""Each library's way from NumPy arrays to coefficients, standard errors and the deviance.

Settings are the defaults, except that stopping rules looser than 1e-8 are tightened to it. A
function that returns another has done the preparation, and only the second is timed.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from problems import Answer, Problem


def family_of(problem: Problem) -> Any:
    import jaxglm as jg

    families = {
        "gamma": lambda: jg.Gamma(link="log"),
        "negative_binomial": lambda: jg.NegativeBinomial(2),
        "tweedie": lambda: jg.Tweedie(1.5),
        "unknown_theta": jg.NegativeBinomial,
    }
    return families.get(problem.family, lambda: problem.family)()


def jaxglm(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    import jaxglm as jg

    model = jg.fit(X, y, family_of(problem))
    return Answer(model.coef, model.se, model.deviance)


def jaxglm_from_variance(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    import jaxglm as jg

    arguments = {
        "poisson": [lambda mu: mu],
        "binomial": [lambda mu: mu * (1 - mu), (0, 1), "logit"],
        "gamma": [lambda mu: mu**2],
        "negative_binomial": [lambda mu: mu + mu**2 / 2],
        "tweedie": [lambda mu: mu**1.5],
    }
    model = jg.fit(X, y, jg.Quasi(*arguments[problem.family]))
    return Answer(model.coef, model.se, model.deviance)


def rustystats(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    # The public interface takes frames only. This is the routine beneath it, and is faster.
    from rustystats._rustystats import fit_glm_py

    X = np.ascontiguousarray(X)  # It refuses Fortran order.
    model = fit_glm_py(y, X, problem.family, "logit" if problem.family == "binomial" else "log")
    return Answer(model.params, model.bse(), model.deviance)


def statsmodels_family(problem: Problem) -> Any:
    from statsmodels.api import families

    known = {
        "poisson": families.Poisson,
        "binomial": families.Binomial,
        "gamma": lambda: families.Gamma(families.links.Log()),
        "tweedie": lambda: families.Tweedie(var_power=1.5),
    }
    return known[problem.family]()


def statsmodels(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    import statsmodels.api as sm

    model = sm.GLM(y, X, statsmodels_family(problem)).fit()
    return Answer(model.params, model.bse, model.deviance)


def glum(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=problem.family, fit_intercept=False, gradient_tol=1e-8
    )
    mu = model.fit(X, y).predict(X)
    dispersion = None if problem.family in ("gamma", "tweedie") else 1.0
    se = model.std_errors(X, y, mu, dispersion=dispersion, robust=False, expected_information=True)
    return Answer(model.coef_, se, model.family_instance.deviance(y, mu))


def sklearn(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    from sklearn import linear_model, metrics

    options = {"solver": "newton-cholesky", "fit_intercept": False, "tol": 1e-8}
    if problem.family == "binomial":
        coef = linear_model.LogisticRegression(C=np.inf, **options).fit(X, y).coef_[0]
        mu = problem.mean(X @ coef)
        deviance = -2 * np.log(np.where(y > 0, mu, 1 - mu)).sum()
    else:
        power = {"poisson": 1, "gamma": 2}[problem.family]
        regressor = [linear_model.PoissonRegressor, linear_model.GammaRegressor][power - 1]
        coef = regressor(alpha=0, **options).fit(X, y).coef_
        deviance = len(y) * metrics.mean_tweedie_deviance(y, problem.mean(X @ coef), power=power)
    return Answer(coef, problem.scoring_step(X, y, coef)[1], deviance)  # It has no standard errors.


def glmax(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    import glmax as gx

    families = {"poisson": gx.Poisson(), "binomial": gx.Binomial(), "gamma": gx.Gamma(gx.LogLink())}
    model = gx.fit(families[problem.family], X, y, fitter=gx.IRLSFitter(tol=1e-8))
    se, deviance = gx.infer(model).se, gx.check(model, diagnostic=gx.GoodnessOfFit()).deviance
    return Answer(np.asarray(model.params.beta), np.asarray(se), float(deviance))


def rustystats_theta(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    from rustystats._rustystats import fit_negbinomial_py

    model, _ = fit_negbinomial_py(y, X)
    return Answer(model.params, model.bse(), model.deviance)


def statsmodels_theta(problem: Problem, X: np.ndarray, y: np.ndarray) -> Answer:
    import statsmodels.api as sm

    model = sm.NegativeBinomial(y, X).fit(method="newton", disp=False)
    deviance = sm.families.NegativeBinomial(alpha=model.params[-1]).deviance(y, model.predict())
    return Answer(model.params[:-1], model.bse[:-1], deviance)


def jaxglm_influence(problem: Problem, X: np.ndarray, y: np.ndarray) -> Callable:
    import jaxglm as jg

    model = jg.fit(X, y, problem.family)
    return lambda: [model.leverage(), model.cooks_distance(), model.residuals(standardized=True)]


def statsmodels_influence(problem: Problem, X: np.ndarray, y: np.ndarray) -> Callable:
    import statsmodels.api as sm

    model = sm.GLM(y, X, sm.families.Poisson()).fit()

    def timed() -> list[np.ndarray]:
        influence = model.get_influence(observed=False)
        h = influence.hat_matrix_diag
        return [h, influence.cooks_distance[0], model.resid_deviance / np.sqrt(1 - h)]

    return timed


def jaxglm_plot(problem: Problem, X: np.ndarray, y: np.ndarray) -> Callable:
    import matplotlib.pyplot as plt

    import jaxglm as jg

    model = jg.fit(X, y, problem.family)

    def timed() -> int:
        figure, file = jg.plot.residuals(model).figure, io.BytesIO()
        figure.savefig(file, format="pdf")
        plt.close(figure)
        return file.tell()

    return timed


PEERS = [rustystats, glum, sklearn, glmax, statsmodels]
