import pytest

import jaxglm as jg
from jaxglm.families.catalog import as_family


def test_names_give_the_default_links():
    names = ["gaussian", "quasi_poisson", "quasi_binomial", "gamma", "inverse_gaussian"]
    links = ["identity", "log", "logit", "inverse", "inverse_squared"]
    assert [as_family(name).link.name for name in names] == links


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: as_family("Poison"), "Did you mean 'poisson'"),
        (lambda: as_family(jg.Poisson), r"Poisson\(\)"),
        (lambda: jg.Binomial(link="logistic"), "Did you mean 'logit'"),
        (lambda: jg.NegativeBinomial(0), "theta must be positive"),
        (lambda: jg.NegativeBinomial("many"), "theta must be a single number"),
        (lambda: jg.Tweedie(0.5), "at least 1"),
        (lambda: jg.Quasi(abs, domain=(1, 0)), "low < high"),
        (lambda: jg.Quasi(abs, domain=(-2, -1)), "Choose another link"),
    ],
)
def test_a_bad_family_names_the_remedy(build, message):
    with pytest.raises(jg.InputError, match=message):
        build()
