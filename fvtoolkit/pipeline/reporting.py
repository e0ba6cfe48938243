"""The report of `fvtool match`, drawn only if it would differ from the one that is there."""

import functools
import json
import zlib
from pathlib import Path

import fvtoolkit
from fvtoolkit.evaluation.results import Evaluation
from fvtoolkit.outputs import report_files
from fvtoolkit.store import Store, key_of
from fvtoolkit.workspace import Workspace, exclusive


@exclusive
def report(workspace: Workspace, evaluation: Evaluation, folder: Path | None = None) -> Path:
    """Write the report, by default in the workspace's `results/`. Returns the page's path."""
    folder, best = Path(folder or workspace.folder / "results"), evaluation.results[0]
    drawn = [[r.det.tolist(), r.histogram.tolist()] for r in evaluation.results]
    examples = repr([best.worst_mated, best.worst_non_mated])
    inputs = key_of(fvtoolkit.__version__, workspace.keys, evaluation.figures(), drawn, examples)

    def key() -> str:
        files = report_files(folder)
        return key_of(inputs, {f.name: zlib.crc32(f.read_bytes()) for f in files if f.is_file()})

    record = Store(workspace.folder / "results" / "cache" / "report.db")
    if record.keys().get("report") != key():
        # Importing these takes most of the time of a rerun.
        from fvtoolkit.evaluation.report import write_report
        from fvtoolkit.pipeline.overlays import draw_example

        draw = functools.partial(draw_example, workspace, best.view.split(" + "))
        write_report(evaluation, folder, draw)
        record.put([("report", key(), b"")])
    return folder / "report.html"


def reports_more(folder: Path, evaluation: Evaluation) -> bool:
    """Whether the report in a folder has a row that this evaluation lacks."""
    try:
        rows = json.loads((folder / "results.json").read_bytes())["results"]
    except (OSError, ValueError):
        return False
    own = {(result.method, result.view) for result in evaluation.results}
    return any((row["method"], row["view"]) not in own for row in rows)
