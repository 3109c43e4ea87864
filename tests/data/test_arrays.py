import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxglm as jg
from tests.models import counts

X, y = counts()


def spoil(values, value, index=17):
    values = np.array(values, dtype=float)
    values[index] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoil(X, np.nan, (17, 2))}, "X is NaN in row 17, column 2"),
        ({"X": spoil(X, -np.inf, (17, 2)), "weights": spoil(y + 1, 0)}, "X is -inf in row 17"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": X[None]}, "must be a matrix"),
        ({"X": X.T}, "one value for each of X's 3 rows"),
        ({"X": [[1, 2], [3]]}, "rectangular"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"X": X.astype(complex)}, "real numbers"),
        ({"X": sparse.csr_array(X)}, "toarray"),
        ({"X": np.broadcast_to(1.0, (60, 100_000))}, "the limit is 10,000"),
        ({"y": None}, "y is None"),
        ({"y": spoil(y, np.nan)}, "y is NaN in row 17. Correct or drop"),
        ({"y": np.ma.masked_where(np.arange(60) == 17, y)}, "y is NaN in row 17"),
        ({"y": pd.Series(spoil(y, np.nan), dtype="Int64")}, "y is NaN in row 17"),
        ({"y": [*y[:17], None, *y[18:]]}, "y is NaN in row 17"),
        (
            {"y": spoil(y, -1, [17, 30])},
            r"cannot be negative, but y is -1 in row 17 \(the first of 2\)",
        ),
        ({"y": spoil(y + 1, 0), "family": "gamma"}, "must be positive, but y is 0 in row 17"),
        ({"y": spoil(y + 1, 0), "family": jg.Tweedie(2)}, "must be positive"),
        ({"y": spoil(y > 0, 2), "family": "binomial"}, "between 0 and 1.*row 17.*proportions"),
        ({"y": np.c_[y, y], "family": "binomial"}, "pass proportions"),
        ({"weights": spoil(y, -2)}, "weights is -2 in row 17"),
        ({"weights": 0 * y}, "Every row has zero weight"),
        ({"frequencies": spoil(y, 1.5)}, "whole numbers.*row 17.*use weights"),
        ({"offset": spoil(y, np.inf)}, "offset is inf in row 17"),
        ({"exposure": spoil(y + 1, 0)}, "exposure is 0 in row 17"),
        ({"exposure": y + 1, "family": "gaussian"}, "needs the log or cloglog link"),
        ({"start": [0, 0]}, "each of X's 3 columns"),
        ({"max_iter": 0}, "positive integer"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(jg.InputError, match=message):
        jg.fit(**{"X": X, "y": y, "family": "poisson", **change})


def test_a_frame_names_the_columns():
    frame = pd.DataFrame({"one": 1, "größe": X[:, 1], "on": pd.array(X[:, 2] > 0, dtype="boolean")})
    model = jg.fit(frame, pd.Series(y), "poisson")
    assert model.names == ("one", "größe", "on")
    assert np.array_equal(model.coef, jg.fit(frame.to_numpy(float), y[:, None], "poisson").coef)
