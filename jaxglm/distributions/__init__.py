"""The distributions that go with families, and their likelihoods. NumPy and SciPy.

A log density is ``peak(y) - precision * d(y, mu) / 2``, and the core already has the deviance d.
What is left needs special functions, which SciPy has to more digits than JAX.
"""

__all__: list[str] = []
