"""`fvtool train`: fit a method to the training side of a protocol."""

from collections.abc import Sequence
from typing import Any

from fvtoolkit.evaluation.protocols import make_folds, middle_view
from fvtoolkit.method import Method
from fvtoolkit.records import samples_of, views_of
from fvtoolkit.workspace import Outcome, Workspace


def train(
    workspace: Workspace,
    method: Method,
    *,
    protocol: str | None = None,
    fold: int = 1,
    by_subject: bool = False,
    seed: int = 0,
) -> Method:
    """The method with a model. One model serves all views; a class is a finger in one view."""
    samples = samples_of(workspace.captures)
    (chosen,) = make_folds(samples, protocol, fold=fold, by_subject=by_subject, seed=seed)
    views = views_of(workspace.captures)
    if chosen.protocol == "cross-view":
        views = [middle_view(views)]
    outcomes, training = workspace.outcomes(), set(chosen.training)
    captures = [
        capture
        for capture in workspace.captures
        if capture.sample in training and capture.view in views and outcomes[capture.path].shaft
    ]
    fingers = _Fingers(workspace, [(c.path, outcomes[c.path]) for c in captures])
    labels = [(capture.identity, capture.view) for capture in captures]
    return method.train(fingers, labels, [outcomes[capture.path].digest for capture in captures])


class _Fingers(Sequence[Any]):
    """Fingers that are loaded when they are asked for."""

    def __init__(self, workspace: Workspace, captures: list[tuple[str, Outcome]]) -> None:
        self.workspace, self.captures = workspace, captures

    def __len__(self) -> int:
        return len(self.captures)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Fingers(self.workspace, self.captures[index])
        path, outcome = self.captures[index]
        return outcome.finger(self.workspace.picture("roi1", path))
