"""RotationNet (Kanezaki 2018): for each viewpoint, an image names its class or "wrong view"."""

import torch
from torch import Tensor
from torch.nn import functional

from fvtoolkit.deep.multi_view import RotationNet
from fvtoolkit.deep.networks.base import projection
from fvtoolkit.deep.networks.views import Classifier, OverViews


class ViewpointNet(OverViews):
    def __init__(self, method: RotationNet, classes: int) -> None:
        super().__init__(method, classes)
        views, self.ring = len(method.views), method.ring
        self.viewpoints = Classifier(self.backbone.width, views * (classes + 1))
        self.head = projection(views * self.backbone.width, method.dimensions)

    def opinions(self, features: Tensor) -> Tensor:
        """Log probabilities as [samples, images, viewpoints, classes and "wrong view"]."""
        logits = self.viewpoints(features).unflatten(2, (features.shape[1], -1))
        return logits.float().log_softmax(dim=3)

    def place(self, features: Tensor, labels: Tensor | None = None) -> Tensor:
        """The images in the order of their viewpoints, in the pose that suits a class best."""
        if not self.ring:
            return features
        opinions, views = self.opinions(features), features.shape[1]
        evidence = opinions[..., :-1] - opinions[..., -1:]
        poses = torch.stack(
            [evidence.roll(-turn, 1).diagonal(0, 1, 2).sum(dim=2) for turn in range(views)], dim=2
        )
        samples = torch.arange(len(features), device=features.device)
        turns = (poses.amax(dim=1) if labels is None else poses[samples, labels]).argmax(dim=1)
        order = (turns[:, None] + torch.arange(views, device=features.device)) % views
        return features[samples[:, None], order]

    def combine(self, features: Tensor) -> Tensor:
        return self.head(self.place(features).flatten(1))

    def loss(self, images: Tensor, labels: Tensor, progress: float) -> Tensor:
        placed = self.place(self.features(images), labels)
        opinions = self.opinions(placed)
        own = torch.eye(images.shape[1], dtype=torch.bool, device=images.device)
        targets = torch.where(own, labels[:, None, None], opinions.shape[3] - 1)
        viewpoint_loss = functional.nll_loss(opinions.flatten(0, 2), targets.flatten())
        return self.criterion(self.head(placed.flatten(1)), labels) + viewpoint_loss
