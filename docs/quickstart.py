"""Three fits, with their summaries and residual plots: python docs/quickstart.py [FOLDER]"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxglm as jg

# Percentage of leaf area with blotch, for 10 varieties of barley (across) at 9 sites (down).
# Data of J. F. Jenkyn, in Wedderburn (1974), Biometrika 61, as distributed with R's gnm package.
BLOTCH = """
 0.05  0     0     0.1   0.25  0.05  0.5   1.3   1.5   1.5
 0     0.05  0.05  0.3   0.75  0.3   3     7.5   1    12.7
 1.25  1.25  2.5  16.6   2.5   2.5   0    20    37.5  26.25
 2.5   0.5   0.01  3     2.5   0.01 25    55     5    40
 5.5   1     6     1.1   2.5   8    16.5  29.5  20    43.5
 1     5     5     5     5     5    10     5    50    75
 5     0.1   5     5    50    10    50    25    50    75
 5    10     5     5    25    75    50    75    75    75
17.5  25    42.5  50    37.5  95    62.5  95    95    95
"""
# Great inventions and discoveries in each year from 1860 to 1959.
# From The World Almanac and Book of Facts (1975), as distributed with R's datasets package.
DISCOVERIES = """
5 3 0 2 0 3 2 3 6 1 2 1 2 1 3 3 3 5 2 4 4 0 2 3 7
12 3 10 9 2 3 7 7 2 3 3 6 2 4 3 5 2 2 4 0 4 2 5 2 3
3 6 5 8 3 6 6 0 5 2 2 2 6 3 4 4 2 2 4 7 5 3 3 0 2
2 2 1 3 4 2 2 1 1 1 2 1 4 4 3 2 1 4 1 1 1 0 0 2 0
"""


def leaf_blotch() -> jg.Fit:
    plots = pd.DataFrame(
        {"site": np.repeat(list("ABCDEFGHI"), 10), "variety": list("123456789X") * 9}
    )
    X = pd.get_dummies(plots, drop_first=True)
    X.insert(0, "Intercept", 1)
    wedderburn = jg.Quasi(lambda mu: mu**2 * (1 - mu) ** 2, domain=(0, 1), link="logit")
    return jg.fit(X, np.array(BLOTCH.split(), float) / 100, wedderburn)


def discoveries() -> jg.Fit:
    decades = np.arange(100) / 10
    X = pd.DataFrame({"Intercept": 1, "decades": decades, "decades^2": decades**2})
    return jg.fit(X, np.array(DISCOVERIES.split(), int), "poisson")


def million_rows() -> jg.Fit:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 20))
    X[:, 0] = 1
    y = rng.poisson(np.exp(X @ np.r_[0.5, np.linspace(-0.2, 0.2, 19)]))
    for call in ("first fit, which compiles,", "second"):
        start = time.perf_counter()
        model = jg.fit(X, y, "poisson")
        print(f"The {call} took {time.perf_counter() - start:.2f} s.")
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "quickstart-plots")
    folder.mkdir(parents=True, exist_ok=True)
    examples = {
        "Wedderburn's leaf blotch, from its variance function alone": leaf_blotch,
        "Great discoveries in each year, 1860 to 1959": discoveries,
        "A million simulated counts": million_rows,
    }
    for title, example in examples.items():
        print(f"\n{title}\n{'=' * len(title)}")
        model, path = example(), folder / f"{example.__name__}.png"
        jg.plot.residuals(model).figure.suptitle(title)
        plt.savefig(path, dpi=150)
        print(f"{model.summary()}\n\nThe residual plot is in {path}")
