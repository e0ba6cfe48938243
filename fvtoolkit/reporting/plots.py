"""Plot error rates, score distributions and learning curves as SVG figures."""

import io
import zlib
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fvtoolkit.evaluation.results import CURVE_FMRS, FUSED, RANKS, REJECTED, Result
from fvtoolkit.registry import BUILT_IN_NAMES, DEFAULT_METHODS
from fvtoolkit.reporting.escaping import printable

_RATES = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
_FINE_RATES = np.outer([1e-5, 1e-4, 1e-3, 0.01, 0.1], [1, 2, 5]).ravel()
MOST_CURVES = 10
# Text is kept as text, which is editable and much faster to draw than outlines. The fixed salt
# makes equal results give identical files.
_SVG: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "fvtoolkit"}
_COLUMN_INCHES = 3.5
# The three lists have lengths without a common factor, so that their combinations repeat late.
_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#000000",
    "#e69f00",
    "#56b4e9",
    "#7f3fbf",
    "#8c564b",
    "#7f7f7f",
    "#b2182b",
)
_DASHES: list[Any] = ["-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1))]
_MARKERS = "os^Dvx*"
_deviate = np.vectorize(NormalDist().inv_cdf, [float])


def as_pdf(figure: Figure) -> bytes:
    pdf = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": "fvtoolkit"})
    return pdf.getvalue()


def for_print(figure: Figure) -> Figure:
    """Fit a figure to a journal's column, with 8-point text and the legend below the axes."""
    (axes,) = figure.axes
    legend = axes.get_legend()
    labels = [text.get_text() for text in legend.get_texts()] if legend else []
    columns = 2 if max(map(len, labels), default=0) < 22 else 1
    below = 0.5 + 0.16 * -(-len(labels) // columns)  # inches
    height = 2.4 + below
    figure.set_size_inches(_COLUMN_INCHES, height)
    axes.set_position((0.16, below / height, 0.81, 2.33 / height))
    axes.tick_params(labelsize=8)
    for label in axes.xaxis.label, axes.yaxis.label:
        label.set_fontsize(8)
    if legend:
        handles = [each for each in legend.legend_handles if each]
        legend.remove()
        options = {"fontsize": 8, "frameon": False, "borderpad": 0, "handlelength": 3}
        figure.legend(
            handles, labels, loc="lower center", ncols=columns, labelspacing=0.3, **options
        )
    return figure


def as_svg(figure: Figure) -> bytes:
    svg = io.StringIO()
    with matplotlib.rc_context(_SVG):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue().encode()


def learning_curves(epochs: np.ndarray, losses: np.ndarray, errors: np.ndarray) -> Figure:
    """Plot the training loss and, if it was measured, the validation error of each epoch."""
    figure, axes = _new_figure("Epoch", "Training loss")
    axes.plot(epochs, losses, ".-", color="C0")
    axes.yaxis.label.set_color("C0")
    if np.isfinite(errors).any():
        other = axes.twinx()
        other.plot(epochs, 100 * errors, ".-", color="C1")
        other.set_ylabel("Validation error (%)", color="C1")
        other.set_ylim(bottom=0)
    return figure


def draw_figures(results: Sequence[Result]) -> Iterator[tuple[str, Figure]]:
    """Yield the name and figure of each plot that has data. `results` are sorted best first."""
    # Each method's best result comes first, so that one method's views cannot crowd out another.
    best = {result.method: result for result in reversed(results)}
    shown = sorted(results, key=lambda result: best[result.method] is not result)[:MOST_CURVES]
    yield "det", draw_det(shown)
    yield "roc", _roc(shown)
    if any(result.cmc is not None for result in shown):
        yield "cmc", draw_cmc(shown)
    yield "scores", _histogram(results[0])
    if results[0].error_versus_reject is not None:
        curves = [result.error_versus_reject for result in shown]
        labels = "Mated pairs discarded, lowest quality first (%)", "False non-match rate (%)"
        yield "error-versus-reject", _percent_curves(shown, 100 * REJECTED, curves, *labels)


def draw_det(results: Sequence[Result]) -> Figure:
    """Plot DET curves on normal-deviate axes. An FNMR of zero is drawn along the bottom."""
    figure, axes = _new_figure("False match rate (%)", "False non-match rate (%)")
    least = _least_fmr(results), 0.5 / max(result.mated_pairs for result in results)
    seen = (least[0] <= CURVE_FMRS) & (CURVE_FMRS < 1)
    curves = [_deviate(np.clip(result.det[seen], least[1], 0.999)) for result in results]
    _plot(axes, results, _deviate(CURVE_FMRS[seen]), curves)
    highest = max(curve.max(initial=_deviate(least[1])) for curve in curves)
    finer = (
        _FINE_RATES if highest - _deviate(least[1]) < 2.2 else _RATES
    )  # a short axis needs more ticks
    for axis, rates, lowest in zip((axes.xaxis, axes.yaxis), (_RATES, finer), least, strict=True):
        ticks = rates[lowest <= rates]
        axis.set_ticks(_deviate(ticks), [f"{100 * rate:g}" for rate in ticks])
    axes.set_xlim(_deviate(min(least[0], 0.2)), 0.1)
    axes.set_ylim(_deviate(least[1]) - 0.05, max(highest + 0.15, _deviate(least[1]) + 1))
    return figure


def draw_cmc(results: Sequence[Result]) -> Figure:
    """Plot cumulative match characteristic (CMC) curves."""
    curves = [result.cmc for result in results]
    figure = _percent_curves(results, RANKS, curves, "Rank", "Identification rate (%)")
    figure.axes[0].set_xticks([1, 5, 10, 15, 20])
    return figure


def _roc(results: Sequence[Result]) -> Figure:
    seen = _least_fmr(results) <= CURVE_FMRS
    curves = [1 - result.det[seen] for result in results]
    labels = "False match rate (%)", "True match rate (%)"
    figure = _percent_curves(results, np.log10(CURVE_FMRS[seen]), curves, *labels)
    powers = np.arange(np.ceil(np.log10(CURVE_FMRS[seen][0])), 1)
    figure.axes[0].set_xticks(powers, [f"{100 * 10**power:g}" for power in powers])
    return figure


def _histogram(result: Result) -> Figure:
    figure, axes = _new_figure(f"Score of {_literal(result.label)}", "Share of pairs (%)")
    starts, *shares = result.histogram
    edges = np.r_[starts, 2 * starts[-1] - starts[-2]]
    for each, label in zip(shares, ("mated", "non-mated"), strict=True):
        axes.stairs(100 * each, edges, fill=True, alpha=0.6, label=label)
    if edges[0] <= result.eer_threshold <= edges[-1]:  # it lies outside if most pairs failed
        axes.axvline(result.eer_threshold, color="black", linewidth=0.8, label="EER threshold")
    axes.legend(fontsize="small", loc="upper right")
    return figure


def _percent_curves(
    results: Sequence[Result], x: np.ndarray, curves: Sequence[np.ndarray | None], *labels: str
) -> Figure:
    figure, axes = _new_figure(*labels)
    _plot(axes, results, x, [None if curve is None else 100 * curve for curve in curves])
    low, high = axes.get_ylim()
    axes.set_ylim(low, min(high, 100 + (100 - low) / 20))
    return figure


def _plot(
    axes: Axes, results: Sequence[Result], x: np.ndarray, curves: Sequence[np.ndarray | None]
) -> None:
    lines: list[Line2D] = []
    labels: list[str] = []
    earlier: list[str] = []
    for result, curve in zip(results, curves, strict=True):
        if curve is not None:
            style = _style(result.method, earlier.count(result.method))
            marked = (
                len(lines) % 5 / 30,
                0.17,
            )  # staggered, so that markers do not hide each other
            lines += axes.plot(
                x, curve, linewidth=1.2, markersize=4, markevery=marked, fillstyle="none", **style
            )
            labels.append(_literal(result.label))
            earlier.append(result.method)
    axes.legend(
        lines, labels, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )


def _style(method: str, repeat: int) -> dict[str, Any]:
    """Style a method alike in every figure. Its further views differ only in their marker."""
    known = list(dict.fromkeys([*DEFAULT_METHODS[::-1], "majority", FUSED, *BUILT_IN_NAMES]))
    number = known.index(method) if method in known else zlib.crc32(method.encode(errors="replace"))
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[(number + repeat) % len(_MARKERS)],
    }


def _new_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.6, 3.9))
    axes = figure.add_axes((0.11, 0.13, 0.62, 0.84), xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    return figure, axes


def _least_fmr(results: Sequence[Result]) -> float:
    return min(max(len(result.fold_eers), 1) / result.non_mated_pairs for result in results)


def _literal(text: str) -> str:
    """Escape a label. Matplotlib would read any text between dollar signs as a formula."""
    return printable(text).replace("$", r"\$")
