"""Timing one fitter on one problem, in a process of its own so that no two share threads."""

import importlib
import math
import multiprocessing
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from problems import Answer, Problem

_REPEAT_FOR = 2.0  # Seconds.


class Measurement(NamedTuple):
    """`first` includes compiling but not importing.

    `memory` is the extra peak over X's size, or for a table in GB.
    """

    answer: Any
    first: float
    repeat: float
    memory: float


def measure(fitter: Callable[..., Answer] | str, problem: Problem) -> Measurement:
    if isinstance(fitter, str):
        return _measure_in_r(fitter, problem)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure_here, fitter, problem).result()


def r_fitters() -> list[str]:
    if not shutil.which("Rscript"):
        return []
    missing = subprocess.run(["Rscript", "-e", "library(fastglm)"], capture_output=True).returncode
    return ["glm.fit"] if missing else ["fastglm", "glm.fit"]


def _measure_here(fitter: Callable[..., Answer], problem: Problem) -> Measurement:
    package = fitter.__name__.partition("_")[0]
    importlib.import_module(
        {"statsmodels": "statsmodels.api", "sklearn": "sklearn.linear_model"}.get(package, package)
    )
    X, y = problem.generate()
    time.sleep(0.3)  # Lets the BLAS threads that made the data stop spinning.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak of resident memory.
    before, seconds = _peak_memory(), []
    until = math.inf
    while len(seconds) < 2 or time.perf_counter() < until:
        start = time.perf_counter()
        answer = fitter(problem, X, y)
        if callable(answer):
            start, answer = time.perf_counter(), answer()
        seconds.append(time.perf_counter() - start)
        until = min(until, time.perf_counter() + _REPEAT_FOR)
    memory = (_peak_memory() - before) / getattr(X, "nbytes", 1e9)
    return Measurement(answer, seconds[0], float(np.median(seconds[1:])), memory)


def measure_refits_in_r(task: str, table: Any) -> Measurement:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.generate()[0].to_csv(file.name, index=False)
        command = ["Rscript", Path(__file__).with_name("refits.R"), task, table.formula, file.name]
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    *answer, seconds = map(float, output.split())
    return Measurement(np.array(answer), seconds, seconds, np.nan)


def _peak_memory() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_loop_in_r(data: tuple[np.ndarray, np.ndarray], models: int) -> float:
    """Return the time of fastglm's Poisson fits to the first responses."""
    return _run_in_r("fastglm", "poisson", data[0], data[1][:models], models)[-models:].sum()


def _measure_in_r(fitter: str, problem: Problem) -> Measurement:
    (X, y), p = problem.generate(), problem.p
    output = _run_in_r(fitter, problem.family, X, y, 200 if X.size < 10**5 else 2)
    coef, se, (deviance, first, *repeats) = np.split(output, [p, 2 * p])
    return Measurement(Answer(coef, se, deviance), first, float(np.median(repeats)), np.nan)


def _run_in_r(fitter: str, family: str, X: np.ndarray, Y: np.ndarray, fits: int) -> np.ndarray:
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([X.ravel("F"), Y.ravel()]).tofile(file.name)
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, fitter, family, *X.shape, file.name, fits]
        return np.array(subprocess.check_output(list(map(str, command))).split(), float)
