"""The report of `fvtool match`, drawn only if it would differ from the one that is there."""

import functools
import zlib
from pathlib import Path

import fvtoolkit
from fvtoolkit.evaluation.results import Evaluation
from fvtoolkit.store import Store, key_of
from fvtoolkit.workspace import Workspace, exclusive


@exclusive
def report(workspace: Workspace, evaluation: Evaluation) -> Path:
    """Write the report in the workspace's `results/`. Returns the page's path."""
    folder, best = workspace.folder / "results", evaluation.results[0]
    drawn = [[r.det.tolist(), r.histogram.tolist()] for r in evaluation.results]
    examples = repr([best.worst_mated, best.worst_non_mated])
    inputs = key_of(fvtoolkit.__version__, workspace.keys, evaluation.figures(), drawn, examples)

    def key() -> str:
        files = sorted([*folder.glob("*.*"), *folder.glob("figures/*")])
        return key_of(inputs, {f.name: zlib.crc32(f.read_bytes()) for f in files if f.is_file()})

    record = Store(folder / "cache" / "report.db")
    if record.keys().get("report") != key():
        # Importing these takes most of the time of a rerun.
        from fvtoolkit.evaluation.report import write_report
        from fvtoolkit.pipeline.overlays import draw_example

        draw = functools.partial(draw_example, workspace, best.view.split(" + "))
        write_report(evaluation, folder, draw)
        record.put([("report", key(), b"")])
    return folder / "report.html"
