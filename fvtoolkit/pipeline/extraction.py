"""`fvtool templates`: every good capture of a workspace gets a template from each method."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.files import write_bytes
from fvtoolkit.images import encode_png
from fvtoolkit.method import Method
from fvtoolkit.pipeline.parallel import Runner, batches
from fvtoolkit.template import Template
from fvtoolkit.workspace import Outcome, Workspace


def extract_templates(
    workspace: Workspace, methods: Sequence[Method], *, runner: Runner = Runner()
) -> dict[str, tuple[int, int]]:
    """Bring the methods' templates up to date. Returns how many each has, and how many are new."""
    if len({method.name for method in methods}) < len(methods):
        raise InputError("A workspace holds one set of templates per method. Name each once.")
    outcomes = workspace.outcomes()
    good = [path for path, outcome in outcomes.items() if outcome.shaft]
    if not good:
        raise InputError(f"No capture in {workspace.folder} holds a finger. See its samples.csv.")
    keys = {method: workspace.template_keys(method) for method in methods}
    stores = {method: workspace.template_store(method.name) for method in methods}

    # A setting that cannot work must fail before it has cost the templates made with a good one.
    for method in methods:
        if stores[method].keys() != keys[method]:
            trial = method.extract(workspace.finger(good[0]))
            method.score([trial], [trial])
    stale = {method: set(stores[method].keep_current(keys[method])) for method in methods}

    for method in methods:
        if method.model:
            method.model.save(workspace.model_path(method.name))
        if stale[method]:  # exported pictures would no longer show these templates
            shutil.rmtree(workspace.folder / "templates" / method.name, ignore_errors=True)

    todo = {path: [method for method in methods if path in stale[method]] for path in good}
    groups = batches([path for path in good if todo[path]])
    tasks = (
        [[(outcomes[p], workspace.picture("roi1", p).absolute(), todo[p]) for p in group]]
        for group in groups
    )
    results = runner.run("Extracting", _extract_batch, tasks, len(groups))
    for group, made in zip(groups, results, strict=True):
        for method in methods:
            stores[method].put(
                (path, keys[method][path], templates[method.name])
                for path, templates in zip(group, made, strict=True)
                if method.name in templates
            )
    return {method.name: (len(good), len(stale[method])) for method in methods}


def _extract_batch(
    captures: Sequence[tuple[Outcome, Path, Sequence[Method]]],
) -> list[dict[str, bytes]]:
    made = []
    for outcome, roi1, methods in captures:
        finger = outcome.finger(roi1)
        made.append({method.name: method.extract(finger).to_bytes() for method in methods})
    return made


def export_pictures(workspace: Workspace, name: str) -> None:
    """Write each map in a method's templates as `templates/METHOD/ARRAY/PATH.png`."""
    store = workspace.template_store(name)
    for group in batches(list(store.keys())):
        for path, content in zip(group, store.values(group), strict=True):
            for label, array in Template.from_bytes(content).arrays.items():
                if array.dtype == np.bool_:
                    picture = encode_png(array.reshape(-1, array.shape[-1]))
                    write_bytes(workspace.picture(f"templates/{name}/{label}", path), picture)
