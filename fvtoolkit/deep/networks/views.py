"""What the multi-view baselines share."""

from typing import Any

import torch
from torch import Tensor, nn

from fvtoolkit.deep.networks.backbones import make_backbone
from fvtoolkit.deep.networks.base import Embedder, each_view

LEVELS = 32


class OverViews(Embedder):
    """One backbone describes each view, and `combine` makes the embedding of them."""

    def __init__(self, method: Any, classes: int) -> None:
        super().__init__(method, classes)
        self.backbone = make_backbone(method, classes)

    def features(self, images: Tensor) -> Tensor:
        """[samples, views, the backbone's width]."""
        return self.backbone(each_view(images)).unflatten(0, images.shape[:2])

    def combine(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.combine(self.features(images))


class Classifier(nn.Linear):
    """A classifier that outlives training. It takes the number of classes from its weights."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(features, max(classes, 1), bias=False)

    def _load_from_state_dict(self, state: Any, prefix: str, *others: Any) -> None:
        if (stored := state.get(f"{prefix}weight")) is not None:
            self.weight.data = self.weight.new_empty(len(stored), self.in_features)
        super()._load_from_state_dict(state, prefix, *others)


def grey_levels(grey: Tensor) -> Tensor:
    """Whole numbers below `LEVELS`, which span four deviations either way."""
    return ((grey.float() / 8 + 0.5) * LEVELS).long().clamp(0, LEVELS - 1)


def entropy(codes: Tensor, count: int) -> Tensor:
    """The entropy, in nats, of each image of [..., rows, columns] whole numbers below `count`."""
    codes = codes.flatten(-2)
    counts = torch.zeros(*codes.shape[:-1], count, device=codes.device)
    counts.scatter_add_(-1, codes, torch.ones_like(codes, dtype=counts.dtype))
    return torch.special.entr(counts / codes.shape[-1]).sum(dim=-1)
