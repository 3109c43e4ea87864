"""Fits from disk, from 1M to 100M rows: python benchmarks/disk.py [FOLDER]. Needs 9 GB there."""

import multiprocessing
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import jaxglm as jg
from jaxglm.data.rows import Rows

COLUMNS, BATCH, SIZES = 10, 250_000, (10**6, 10**7, 10**8)


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    with open(folder / "X", "wb") as designs, open(folder / "y", "wb") as responses:
        for _ in range(SIZES[-1] // BATCH):
            X = rng.standard_normal((BATCH, COLUMNS))
            X[:, 0] = 1
            X.tofile(designs)
            rng.poisson(np.exp(X @ np.linspace(0.4, -0.3, COLUMNS))).astype(float).tofile(responses)


def own_memory() -> float:
    """Return the GB that are resident, less the pages of files, which the system can take back."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6


def run(folder: Path, how: str, count: int) -> str:
    passes, peak, total = [], [0.0], Rows.total

    def source(count: int) -> Iterator[dict[str, np.ndarray]]:
        passes.append(count)
        with open(folder / "X", "rb") as X, open(folder / "y", "rb") as y:
            for _ in range(count // BATCH):
                rows = np.fromfile(X, count=BATCH * COLUMNS).reshape(BATCH, COLUMNS)
                yield {"X": rows, "y": np.fromfile(y, count=BATCH)}

    def counted(rows: Rows, *arguments: object) -> object:
        passes.append(rows.count)
        return total(rows, *arguments)

    def fit(count: int) -> jg.Fit:
        if how == "batches":
            return jg.fit_batches(lambda: source(count), "poisson")
        Rows.total = counted
        passes.append(count)  # Finding the intercept reads X too.
        X = np.memmap(folder / "X", float, "r", shape=(count, COLUMNS))
        return jg.fit(X, np.memmap(folder / "y", float, "r", shape=count), "poisson")

    def watch() -> None:
        while not time.sleep(0.01):
            peak[0] = max(peak[0], own_memory())

    threading.Thread(target=watch, daemon=True).start()
    warm = fit(3 * BATCH)
    warm.cov("HC3"), warm.check(), jg.plot.residuals(warm)
    start, model = time.perf_counter(), fit(count)
    seconds, made = time.perf_counter() - start, passes.count(count)
    np.testing.assert_array_less(np.abs(model.coef - np.linspace(0.4, -0.3, COLUMNS)), 5 * model.se)
    model.cov("HC3"), model.check(), jg.plot.residuals(model)
    after = time.perf_counter() - start - seconds
    times = f"{seconds:8.2f}{1e9 * seconds / count:8.0f}{made:8}{after:14.1f}"
    return f"{how:8}{count:12,}{times}{peak[0]:8.2f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as name:
        write(Path(name))
        print(f"{'rows':>20}   fit s  ns/row  passes  diagnostics s     GB")
        for how in ("batches", "mapped"):
            for count in SIZES:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    print(process.submit(run, Path(name), how, count).result(), flush=True)
