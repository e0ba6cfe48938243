"""One self-contained HTML page, and the same figures for programs."""

import base64
import io
import json
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

import fvtoolkit
from fvtoolkit.evaluation.plots import det_figure, histogram_figure
from fvtoolkit.evaluation.results import Evaluation
from fvtoolkit.files import write_bytes
from fvtoolkit.tables import write_table

_MOST_CURVES = 8


def write_report(evaluation: Evaluation, folder: Path) -> Path:
    """Write `report.html`, `results.csv` and `results.json`. Returns the first's path."""
    header, rows = evaluation.table()
    write_table(folder / "results.csv", header, rows)
    write_bytes(folder / "results.json", json.dumps(evaluation.figures(), indent=2).encode())

    # Each method's best row first, so that no method is crowded out by the views of another.
    best = {result.method: result for result in reversed(evaluation.results)}
    curves = sorted(evaluation.results, key=lambda result: best[result.method] is not result)
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = pages.get_template("report.html").render(
        evaluation=evaluation,
        header=header,
        rows=rows,
        det=_data_uri(det_figure(curves[:_MOST_CURVES])),
        histogram=_data_uri(histogram_figure(evaluation.results[0])),
        version=fvtoolkit.__version__,
    )
    write_bytes(folder / "report.html", page.encode(errors="backslashreplace"))
    return folder / "report.html"


def _data_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
