"""Time jaxglm beside its peers: python benchmarks/run.py [SUITE ...]. Needs Linux."""

import argparse

import batches
import fitters
import frames
import numpy as np
from measure import Measurement, measure, measure_loop_in_r, measure_refits_in_r, r_fitters
from problems import Problem
from startup import startup

HEADLINE = [
    Problem("poisson", 1_000_000, 20),
    Problem("binomial", 1_000_000, 20),
    Problem("gamma", 300_000, 100),
]
SHAPES = [
    Problem("binomial", 200_003, 5),
    Problem("poisson", 3_000_017, 5),
    Problem("gamma", 654_321, 11),
    Problem("binomial", 432_109, 50),
    Problem("poisson", 200_003, 200),
    Problem("binomial", 100_003, 1000),
    Problem("poisson", 10_000_019, 20),
    *(
        Problem(p.family, p.n + 7, p.p, variant)
        for variant in ("Fortran", "sorted", "uncentred")
        for p in HEADLINE
    ),
]
# These take over ten times jaxglm's time on the headline problems, and minutes on the largest.
SLOW = {fitters.statsmodels, fitters.glmax, "glm.fit"}


def compare(problem: Problem, peers: list) -> None:
    """Time everyone, and hold jaxglm's answer against NumPy's and the peers' against jaxglm's."""
    ours = measure(fitters.jaxglm, problem)
    verify(problem, ours)
    report_header(problem)
    report("jaxglm", ours, ours)
    times = {}
    for peer in peers:
        name, theirs = getattr(peer, "__name__", peer), measure(peer, problem)
        np.testing.assert_allclose(theirs.answer.deviance, ours.answer.deviance, rtol=1e-6)
        report(name, theirs, ours)
        times[name] = theirs.repeat
    fastest = min(times, key=times.get)
    print(f"=> {times[fastest] / ours.repeat:.1f} times as fast as {fastest}, the fastest peer")


def verify(problem: Problem | frames.Table, ours: Measurement) -> None:
    step, se = problem.scoring_step(*problem.generate(), ours.answer.coef)
    np.testing.assert_array_less(np.abs(step), 1e-6 * se)
    np.testing.assert_allclose(ours.answer.se, se, rtol=1e-6)


def report_header(problem: object, memory: str = "memory / X") -> None:
    print(f"\n{problem}\n{'':16}repeat ms  ratio  first s{memory:>12}  gap in se")


def report(name: str, result: Measurement, ours: Measurement) -> None:
    finite = np.isfinite(ours.answer.coef)
    gap = np.max(
        np.abs(result.answer.coef[finite] - ours.answer.coef[finite]) / ours.answer.se[finite]
    )
    print(
        f"{name:14}{result.repeat * 1e3:11.2f}{result.repeat / ours.repeat:7.1f}"
        f"{result.first:9.2f}{result.memory:12.2f}{gap:11.0e}",
        flush=True,
    )


def dense() -> None:
    for problem in HEADLINE:
        compare(problem, fitters.PEERS + r_fitters())
        read, gram = (measure(f, problem).repeat * 1e3 for f in (numpy_read, numpy_gram))
        print(f"BLAS alone takes {read:.1f} ms for X b and {gram:.1f} ms for X'X")


def numpy_read(problem: Problem, X: np.ndarray, y: np.ndarray) -> float:
    return (X @ X[0])[0]


def numpy_gram(problem: Problem, X: np.ndarray, y: np.ndarray) -> float:
    return (X.T @ X)[0, 0]


def shapes() -> None:
    for problem in SHAPES:
        compare(problem, [peer for peer in fitters.PEERS + r_fitters() if peer not in SLOW])


def small() -> None:
    compare(Problem("poisson", 500, 8), fitters.PEERS + r_fitters())


def theta() -> None:
    problem = Problem("unknown_theta", 1_000_000, 20)
    ours = measure(fitters.jaxglm, problem)
    report_header(problem)
    report("jaxglm", ours, ours)
    for peer in [fitters.rustystats_theta, fitters.statsmodels_theta] + ["glm.nb"] * bool(
        r_fitters()
    ):
        report(getattr(peer, "__name__", peer).removesuffix("_theta"), measure(peer, problem), ours)
    poisson = measure(fitters.jaxglm, HEADLINE[0])
    print(f"=> {ours.repeat / poisson.repeat:.1f} times as long as jaxglm's Poisson fit")


def diagnostics() -> None:
    problem = HEADLINE[0]
    ours, theirs = (
        measure(f, problem) for f in (fitters.jaxglm_influence, fitters.statsmodels_influence)
    )
    np.testing.assert_allclose(ours.answer, theirs.answer, rtol=1e-6, atol=1e-9)
    print(f"\nLeverage, Cook's distance and standardized residuals, {problem}")
    print(f"jaxglm {ours.repeat * 1e3:.0f} ms ({ours.first:.2f} s at first)", end=", ")
    print(f"statsmodels {theirs.repeat * 1e3:.0f} ms => {theirs.repeat / ours.repeat:.1f} times")
    for problem in (Problem("poisson", 10**7, 20), Problem("binomial", 10**7, 5)):
        fit, plot = (measure(f, problem) for f in (fitters.jaxglm, fitters.jaxglm_plot))
        print(
            f"\nResidual plot, {problem}: {plot.repeat:.2f} s ({plot.first:.2f} s at first)", end=""
        )
        print(
            f" => {plot.repeat / fit.repeat:.1f} times the fit, in a PDF of {plot.answer:,} bytes"
        )


def tables() -> None:
    for variant in ("", "skewed", "strings", "polars", "polars strings", "nested", "empty levels"):
        table = frames.Table(1_000_000, variant)
        ours = measure(frames.jaxglm, table)
        report_header(table, "GB")
        report("jaxglm", ours, ours)
        if variant in ("", "skewed"):
            verify(table, ours)
        if variant not in ("nested", "empty levels"):  # glum has no answer for these.
            theirs = measure(frames.glum, table)
            np.testing.assert_allclose(theirs.answer.deviance, ours.answer.deviance, rtol=1e-9)
            report("glum", theirs, ours)
    table = frames.Table(5_000_000, "", (5000, 8))
    ours = measure(frames.jaxglm, table)
    report_header(table, "GB")
    report("jaxglm", ours, ours)


def inference() -> None:
    table = frames.Table(1_000_000, "", (20, 8))
    peers = {
        "predict": ["glum", "statsmodels"],
        "intervals": ["statsmodels"],
        "clustered errors": ["glum"],
        "drop1": ["R"] * bool(r_fitters()),
        "profile": ["R"] * bool(r_fitters()),
    }
    print(f"\nAfter a fit to a {table}")
    for task, libraries in peers.items():
        ours = measure(frames.Task("jaxglm", task), table)
        print(
            f"{task}: jaxglm {ours.repeat * 1e3:.0f} ms ({ours.first:.2f} s at first)", flush=True
        )
        for library in libraries:
            in_r = library == "R"
            theirs = (
                measure_refits_in_r(task, table)
                if in_r
                else measure(frames.Task(library, task), table)
            )
            np.testing.assert_allclose(theirs.answer, ours.answer, rtol=1e-4)
            print(
                f"    {library} {theirs.repeat * 1e3:.0f} ms => {theirs.repeat / ours.repeat:.1f} "
                "times"
            )


def many() -> None:
    for problem in (
        batches.Many("poisson", 10_240, 500, 8),
        batches.Many("unknown_theta", 20_000, 12, 2),
        batches.Many("unknown_theta", 20_000, 500, 8),
        batches.Groups(2000, level=-2.3),  # So sparse that many are separated.
        batches.Groups(2000),
    ):
        ours, family = measure(batches.jaxglm, problem), getattr(problem, "family", "poisson")
        print(f"\n{problem}: jaxglm {ours.repeat * 1e3:.0f} ms ({ours.first:.2f} s at first)")
        for peer in batches.LOOPS[family]:
            theirs = measure(batches.Loop(peer, 2000), problem)
            gaps = np.abs(theirs.answer.coef - ours.answer.coef[:2000]) / ours.answer.se[:2000]
            report_loop(peer.__name__, theirs.repeat / 2000 * problem.models, ours)
            print(f"        its median gap is {np.nanmedian(gaps.max(axis=1)):.0e} se")
        if family == "poisson" and "fastglm" in r_fitters() and isinstance(problem, batches.Many):
            seconds = measure_loop_in_r(problem.generate(), 2000)
            report_loop("fastglm", seconds / 2000 * problem.models, ours)
    for peer in (batches.rustystats_groups, batches.glum_groups, batches.statsmodels_groups):
        theirs, name = measure(peer, problem), peer.__name__.replace("_groups", ", from the table,")
        report_loop(name, theirs.repeat / theirs.answer * problem.models, ours)
    problem = batches.Many("poisson", 10_000, 500, 8)
    ours, theirs = (measure(f, problem) for f in (batches.jaxglm_check, batches.statsmodels_check))
    print(f"\ncheck() of {problem}: {ours.repeat * 1e3:.0f} ms ({ours.first:.2f} s at first)")
    report_loop("statsmodels", theirs.repeat / theirs.answer * problem.models, ours)


def report_loop(name: str, seconds: float, ours: Measurement) -> None:
    print(f"    {name} {seconds * 1e3:.0f} ms => {seconds / ours.repeat:.1f} times", flush=True)


def variance() -> None:
    for family in ("poisson", "binomial", "gamma", "negative_binomial", "tweedie"):
        problem = Problem(family, 1_000_000, 20)
        closed, derived = (
            measure(f, problem) for f in (fitters.jaxglm, fitters.jaxglm_from_variance)
        )
        np.testing.assert_allclose(derived.answer.deviance, closed.answer.deviance, rtol=1e-9)
        report_header(problem)
        report("closed forms", closed, closed)
        report("from V alone", derived, closed)


if __name__ == "__main__":
    fits = dense, shapes, variance, theta, tables, small, many
    suites = {suite.__name__: suite for suite in (*fits, diagnostics, inference, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=suites, help=f"any of: {', '.join(suites)}")
    for name in parser.parse_args().suites:
        suites[name]()
