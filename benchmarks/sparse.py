"""The lasso solver beside scikit-learn's, on one thread, on dictionaries of simulated fingers.

python benchmarks/sparse.py

scikit-learn gets the fastest of its settings, each at the loosest tolerance that comes within
0.001% of our objective. Neither side is charged for a Gram matrix, which all probes can share, and
scikit-learn is not charged for scaling the atoms by each probe's weights.
"""

import itertools
import time
import warnings
from typing import Any, NamedTuple

import cv2
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from threadpoolctl import threadpool_limits
from timing import print_table, seconds_each

import fvtoolkit as fv
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.subspace import Dictionary
from fvtoolkit.subspace.wsrc import Wsrc

GALLERIES = (40, 400)  # fingers, each of which gives eleven atoms
PENALTIES = (Wsrc.penalty, 0.01)  # the default, and the papers'
PROBES = 5
SAME_OBJECTIVE = 1e-5
TOLERANCES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)


class Problem(NamedTuple):
    dictionary: Dictionary
    probe: np.ndarray
    penalty: float
    weights: np.ndarray

    def solve(self) -> np.ndarray:
        return self.dictionary.solve(self.probe, self.penalty * self.weights)

    def objective(self, coefficients: np.ndarray) -> float:
        residual = self.probe - coefficients.astype(np.float64) @ self.dictionary.atoms
        return residual @ residual / 2 + self.penalty * self.weights @ np.abs(coefficients)


class Peer:
    """A problem in the form that scikit-learn solves fastest, with its checks left out."""

    def __init__(self, problem: Problem, dtype: type, gram: bool) -> None:
        self.problem = problem
        self.columns = (problem.dictionary.atoms / problem.weights[:, None]).astype(dtype).T
        self.target = problem.probe.astype(dtype)
        self.gram = self.columns.T @ self.columns if gram else False

    def solve(self, **options: Any) -> np.ndarray:
        alpha = self.problem.penalty / len(self.target)
        lasso = Lasso(alpha, fit_intercept=False, precompute=self.gram, copy_X=False, **options)
        return lasso.fit(self.columns, self.target, check_input=False).coef_ / self.problem.weights


def fastest_peer(problems: list[Problem], goal: float) -> tuple[float, float, str]:
    """scikit-learn's seconds for each probe, its mean objective and its settings."""
    best = (np.inf, np.nan, "none")
    for dtype, gram in itertools.product((np.float32, np.float64), (True, False)):
        peers = [Peer(problem, dtype, gram) for problem in problems]
        for selection in ("cyclic", "random"):
            for tol in TOLERANCES:
                options = {
                    "selection": selection,
                    "tol": tol,
                    "max_iter": 20_000,
                    "random_state": 0,
                }
                start = time.process_time()
                solutions = [peer.solve(**options) for peer in peers]
                if (time.process_time() - start) / len(peers) > 1.5 * best[0]:
                    break
                reached = mean_objective(problems, solutions)
                if reached <= goal * (1 + SAME_OBJECTIVE):
                    seconds = seconds_each(lambda peer, o=options: peer.solve(**o), peers, rounds=3)
                    label = f"{dtype.__name__}, {'Gram, ' * gram}{selection}, tol {tol:g}"
                    best = min(best, (seconds, reached, label))
                    break
    return best


def mean_objective(problems: list[Problem], solutions: list[np.ndarray]) -> float:
    return np.mean([each.objective(x) for each, x in zip(problems, solutions, strict=True)])


def compare(problems: list[Problem]) -> list[str]:
    objective = mean_objective(problems, [problem.solve() for problem in problems])
    ours = seconds_each(Problem.solve, problems)
    theirs, reached, settings = fastest_peer(problems, objective)
    times = f"{1e3 * ours:.2f}", f"{1e3 * theirs:.2f}", f"{theirs / ours:.1f}"
    return [*times, f"{objective:.7f}", f"{reached:.7f}", settings]


def simulated(count: int, session: int) -> list[fv.Finger]:
    sessions = (simulate_finger(n, seed=9, captures=1, views=[0]) for n in range(count))
    return [fv.preprocess(next(itertools.islice(each, session, None)).image) for each in sessions]


def main() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    gallery = simulated(max(GALLERIES), 0)
    method = Wsrc().train(gallery, range(len(gallery)))
    rolls = np.array([method.describe(finger)["rolls"] for finger in gallery], np.float32)
    probes = [
        method.describe(finger)["rolls"][rolls.shape[1] // 2].astype(np.float32)
        for finger in simulated(PROBES, 1)
    ]

    rows = []
    for size, penalty, kind in itertools.product(GALLERIES, PENALTIES, ("plain", "weighted")):
        atoms = np.concatenate(rolls[:size])
        present = np.ones(len(atoms), np.bool_)
        weights = [
            method.atom_weights(atoms, probe, present) if kind == "weighted" else 1.0 * present
            for probe in probes
        ]
        dictionary = Dictionary(atoms)
        problems = [
            Problem(dictionary, p, penalty, w) for p, w in zip(probes, weights, strict=True)
        ]
        rows.append([f"{atoms.shape[1]} x {len(atoms)}", penalty, kind, *compare(problems)])
    header = ["Dictionary", "Penalty", "Problem", "Ours, ms", "scikit-learn, ms", "Times as fast"]
    print_table([*header, "Our objective", "Theirs", "Their settings"], rows)


if __name__ == "__main__":
    main()
