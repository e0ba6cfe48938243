"""Running jobs, and keeping each model and result, so that no finished work is repeated."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from fvtoolkit.benchmark.plan import Job, Plan
from fvtoolkit.data.labels import WORKSPACE_MARKER
from fvtoolkit.deep.method import NetworkMethod, Run
from fvtoolkit.evaluation.metrics import OperatingPoint
from fvtoolkit.evaluation.results import FMRS, Result
from fvtoolkit.files import write_bytes
from fvtoolkit.method import Method
from fvtoolkit.pipeline import extraction, matching, training
from fvtoolkit.pipeline.parallel import Runner
from fvtoolkit.records import views_of
from fvtoolkit.registry import load_model
from fvtoolkit.store import Store, key_of
from fvtoolkit.workspace import Workspace


class _Annex(Workspace):
    """A workspace's captures, with templates elsewhere, so that its own are left as they are."""

    def __init__(self, source: Workspace, folder: Path) -> None:
        write_bytes(folder / WORKSPACE_MARKER, (source.folder / WORKSPACE_MARKER).read_bytes())
        super().__init__(folder)
        self.source, self.index = source, source.index

    def picture(self, kind: str, path: str) -> Path:
        return self.source.picture(kind, path)


class Jobs:
    """The work of a plan, kept in `folder`."""

    def __init__(self, plan: Plan, folder: Path, runner: Runner, run: Run) -> None:
        self.plan, self.folder, self.runner, self.network_run = plan, folder, runner, run
        self.store = Store(folder / "results.db")
        self._test, self._training = (
            _contents(plan.test),
            plan.training and _contents(plan.training),
        )

    def results(self, job: Job) -> list[Result] | None:
        """A row for each view and fusion, if the job is done."""
        key = self._key(job)
        if key not in self.store.keys():  # noqa: SIM118
            return None
        return [_restore(plain) for plain in json.loads(self.store.values([key])[0])]

    def model_path(self, job: Job) -> Path:
        learnt = self._training or [self._test, *self._split(job).values()]
        return (
            self.folder / "models" / f"{job.method.name}-{key_of(_recipe(job), learnt)}.safetensors"
        )

    def run(self, job: Job) -> None:
        method = self._trained(job) if job.learns else job.method
        if isinstance(method, NetworkMethod):
            method = replace(method, run=self.network_run)
        annex = _Annex(self.plan.test, self.folder / "workspace")
        extraction.extract_templates(annex, [method], runner=self.runner)
        results = matching.match(
            annex,
            [method.name],
            **self._split(job),
            fusion="sum" if len(views_of(annex.captures)) > 1 else None,
            view_subsets=job.subsets,
            runner=self.runner,
        ).results
        plain = json.dumps([_plain(each) for each in results], default=np.ndarray.tolist)
        self.store.put([(self._key(job), "", plain.encode())])

    def _trained(self, job: Job) -> Method:
        path, method = self.model_path(job), job.method
        if path.exists():
            return load_model(path)
        checkpoint = path.with_suffix(".checkpoint")
        if isinstance(method, NetworkMethod):
            run = replace(self.network_run, checkpoint=checkpoint, resume=True)
            method = replace(method, run=run)
        if self.plan.training:
            protocol = "cross-view" if job.protocol == "cross-view" else "all"
            method = training.train(self.plan.training, method, protocol=protocol)
        else:
            method = training.train(self.plan.test, method, **self._split(job))
        assert method.model is not None
        method.model.save(path)
        checkpoint.unlink(missing_ok=True)
        return method

    def _split(self, job: Job) -> dict[str, Any]:
        split = {"protocol": job.protocol, "fold": job.fold}
        return split | {"by_subject": self.plan.by_subject, "seed": self.plan.seed}

    def _key(self, job: Job) -> str:
        learnt = job.learns and self.model_path(job).name
        return key_of(_recipe(job), learnt, self._test, self._split(job), job.subsets)


def _recipe(job: Job) -> list[Any]:
    method = job.method
    return [method.name, method.revision, method.settings, job.protocol == "cross-view"]


def _contents(workspace: Workspace) -> str:
    return key_of(workspace.keys, [vars(capture) for capture in workspace.captures])


def _plain(result: Result) -> dict[str, Any]:
    names = (each.name for each in fields(Result) if not each.name.startswith("worst"))
    return {name: getattr(result, name) for name in names} | {"at_fmr": [*result.at_fmr.values()]}


def _restore(plain: dict[str, Any]) -> Result:
    points = [point and OperatingPoint(*point) for point in plain["at_fmr"]]
    curves = "det", "histogram", "cmc", "error_versus_reject"
    plain |= {name: np.array(plain[name]) for name in curves if plain[name] is not None}
    plain["at_fmr"] = dict(zip(FMRS, points, strict=True))
    return Result(**plain)
