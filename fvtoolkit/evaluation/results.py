"""What is kept of each row of scores: its figures, and enough to draw it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fvtoolkit.evaluation.identification import rank_one
from fvtoolkit.evaluation.metrics import OperatingPoint, evaluate
from fvtoolkit.evaluation.protocols import Pairing

FMRS = (0.01, 0.001, 0.0001)
_CURVE_POINTS = 200
_BINS = 60


@dataclass(frozen=True, eq=False)
class Result:
    """One row of the table. Rates are fractions; None where the pairs cannot tell."""

    method: str
    view: str
    eer: float
    eer_threshold: float
    at_fmr: Mapping[float, OperatingPoint | None]
    rank1: float | None
    failure_to_acquire: float
    mated_pairs: int
    non_mated_pairs: int
    curve: np.ndarray = field(repr=False)  # FMR and FNMR at rising thresholds
    bin_edges: np.ndarray = field(repr=False)
    histograms: np.ndarray = field(repr=False)  # shares of the mated and the non-mated scores

    @property
    def label(self) -> str:
        return f"{self.method} ({self.view})" if self.view else self.method

    def figures(self) -> dict[str, Any]:
        """The plain values, for JSON."""
        plain = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        points = {f"{fmr:g}": point and point._asdict() for fmr, point in self.at_fmr.items()}
        return plain | {"at_fmr": points}


@dataclass(frozen=True)
class Evaluation:
    """Results, best first, with what is needed to understand and repeat them."""

    results: list[Result]
    settings: Mapping[str, Any]
    methods: Mapping[str, Mapping[str, Any]]
    fingers: int
    samples: int
    failures: Mapping[str, str]

    def figures(self) -> dict[str, Any]:
        return vars(self) | {"results": [result.figures() for result in self.results]}

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, as people read them."""
        header = ["Method", "View", "EER %", "Threshold"]
        header += [f"FNMR % at FMR {100 * fmr:g}%" for fmr in FMRS] + ["Rank-1 %", "FTA %"]
        rows = [
            [result.method, result.view, _percent(result.eer), f"{result.eer_threshold:.4f}"]
            + [_percent(point.fnmr if point else None) for point in result.at_fmr.values()]
            + [_percent(result.rank1), _percent(result.failure_to_acquire)]
            for result in self.results
        ]
        if not any(result.view for result in self.results):
            for row in (header, *rows):
                del row[1]
        return header, rows


def summarise(
    method: str, view: str, pairing: Pairing, scores: np.ndarray, failure_to_acquire: float
) -> Result:
    performance = evaluate(scores[pairing.mated], scores[~pairing.mated])
    sets = performance.mated, performance.non_mated
    # Ranks crowd towards the lowest mated and the highest non-mated scores, where errors are.
    thresholds = [
        ordered[np.geomspace(1, len(ordered), _CURVE_POINTS).astype(int) - 1]
        for ordered in (sets[0], sets[1][::-1])
        if len(ordered)
    ]
    marks = np.unique(np.concatenate([*thresholds, [-np.inf, np.inf]]))
    edges = np.histogram_bin_edges(np.r_[marks[1:-1], sets[0][-1:]], _BINS)
    fmr, fnmr = performance.rates(np.r_[edges[:-1], np.inf])
    return Result(
        method,
        view,
        performance.eer,
        performance.eer_threshold,
        {
            fmr: performance.at_fmr(fmr) if fmr * performance.non_mated_count >= 1 else None
            for fmr in FMRS
        },
        rank_one(pairing, scores),
        failure_to_acquire,
        performance.mated_count,
        performance.non_mated_count,
        np.array(performance.rates(marks)),
        edges,
        np.array([np.diff(fnmr), -np.diff(fmr)]),
    )


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}"
