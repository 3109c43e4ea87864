"""Designs, row kernels, the sweep and the solver. Pure JAX."""

__all__: list[str] = []
