"""The report's figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from fvtoolkit.evaluation.results import Result

_RATES = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5])


def det_figure(results: Sequence[Result]) -> Figure:
    """FNMR against FMR on normal-deviate axes, down to the least rates that the pairs can show."""
    figure, axes = _new_figure("False-match rate (%)", "False non-match rate (%)")
    least = 0.5 / results[0].non_mated_pairs, 0.5 / results[0].mated_pairs
    for result in results:
        fmr, fnmr = np.clip(result.curve, np.array(least)[:, None], 0.999)
        axes.plot(ndtri(fmr), ndtri(fnmr), label=_literal(result.label), linewidth=1.4)
    for axis, lowest in zip((axes.xaxis, axes.yaxis), least, strict=True):
        ticks = _RATES[lowest <= _RATES]
        axis.set_ticks(ndtri(ticks), [f"{100 * rate:g}" for rate in ticks])
    axes.set_xlim(ndtri(least[0]) - 0.05, 0.1)
    axes.set_ylim(ndtri(least[1]) - 0.05, 0.1)
    axes.legend(fontsize="small", loc="upper right")
    return figure


def histogram_figure(result: Result) -> Figure:
    figure, axes = _new_figure(f"Score of {_literal(result.label)}", "Share of pairs (%)")
    for shares, label in zip(result.histograms, ("mated", "non-mated"), strict=True):
        axes.stairs(100 * shares, result.bin_edges, fill=True, alpha=0.6, label=label)
    axes.axvline(result.eer_threshold, color="black", linewidth=0.8, label="EER threshold")
    axes.legend(fontsize="small", loc="upper right")
    return figure


def _new_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 4.2))
    axes = figure.add_axes((0.13, 0.13, 0.84, 0.84), xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    return figure, axes


def _literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return text.replace("$", r"\$")
