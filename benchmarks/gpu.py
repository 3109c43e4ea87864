"""Check a GPU's results against the CPU's, and time them: python benchmarks/gpu.py [--scale S].

glmax and PyTorch are timed too if they are installed. Without a GPU, all of it runs on the CPU.
"""

import argparse
import importlib.util
import os
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.

import batches
import fitters
import jax
import numpy as np
from problems import Answer, Problem

import jaxglm as jg


def timed(name: str, function: Callable[[], Any]) -> Any:
    seconds = []
    for _ in range(4):
        start, result = time.perf_counter(), function()
        seconds.append(time.perf_counter() - start)
    print(
        f"    {name:32}{1e3 * np.median(seconds[1:]):10.1f} ms{seconds[0]:8.2f} s at first",
        flush=True,
    )
    return result


def agree(got: Any, expected: Any, tolerance: float = 1e-8) -> None:
    np.testing.assert_array_less(np.abs(got.coef - expected.coef), tolerance * expected.se)
    np.testing.assert_allclose(got.se, expected.se, rtol=tolerance)


def torch_irls(X: Any, y: Any) -> Answer:
    """Newton's method for the Poisson model, with no checks."""
    import torch

    coef = torch.zeros_like(X[0])
    coef[0] = y.mean().log()
    while True:
        mu = (X @ coef).exp()
        cov, score = torch.linalg.inv(X.T @ (X * mu[:, None])), (y - mu) @ X
        coef += cov @ score
        if score @ cov @ score < 1e-14:
            deviance = 2 * (torch.xlogy(y, y / mu) - y + mu).sum()
            return Answer(coef.cpu().numpy(), cov.diag().sqrt().cpu().numpy(), float(deviance))


def influence(X: Any, y: Any) -> list[np.ndarray]:
    model = jg.fit(X, y, "poisson")
    return [model.leverage(), model.cooks_distance(), model.residuals()]


def one_model(problem: Problem) -> None:
    print(problem)
    X, y = problem.generate()
    expected = jg.fit(X, y, "poisson", device=CPU)
    agree(timed("from NumPy", lambda: jg.fit(X, y, "poisson")), expected)
    with jax.enable_x64(True):
        placed = jax.block_until_ready(jax.device_put((X, y)))
    model = timed("already on the device", lambda: jg.fit(*placed, "poisson"))
    agree(model, expected)
    found = timed("with influence and residuals", lambda: influence(*placed))
    np.testing.assert_allclose(found[1], expected.cooks_distance(), rtol=1e-6, atol=1e-15)
    checks = timed("check()", model.check)
    np.testing.assert_allclose(checks.statistic, expected.check().statistic, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(
        timed("HC3", lambda: model.cov("HC3")), expected.cov("HC3"), 1e-6, 1e-15
    )
    if importlib.util.find_spec("glmax"):
        with jax.enable_x64(True):
            agree(timed("glmax", lambda: fitters.glmax(problem, *placed)), expected, 1e-4)
    if importlib.util.find_spec("torch"):
        import torch

        device = "cuda" if torch.cuda.is_available() else "cpu"
        tensors = [torch.from_numpy(values).to(device) for values in (X, y)]
        agree(timed(f"PyTorch on {device}", lambda: torch_irls(*tensors)), expected, 1e-6)


def many_models(problem: batches.Many) -> None:
    print(problem)
    X, Y = problem.generate()
    expected = timed("on the CPU", lambda: jg.fit_many(X, Y, "poisson", device=CPU))
    fits = timed("on the default device", lambda: jg.fit_many(X, Y, "poisson"))
    agree(fits, expected)
    checks = timed("check()", fits.check)
    np.testing.assert_allclose(checks.statistic, expected.check().statistic, rtol=1e-5, atol=1e-6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows and models")
    scale, CPU = parser.parse_args().scale, jax.devices("cpu")[0]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    many_models(batches.Many("poisson", int(102_400 * scale), 500, 8))
    one_model(Problem("poisson", int(1_000_000 * scale), 20))
    one_model(Problem("poisson", int(50_000_000 * scale), 32))
