"""What the trainer expects of a network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fvtoolkit.deep.embedding import EmbeddingMethod
from fvtoolkit.deep.networks.losses import make_criterion
from fvtoolkit.evaluation.metrics import evaluate


class Network(nn.Module):
    """Built from its method's settings and the number of classes, which is 0 outside training.

    Images are [samples, views, channels, rows, columns]. The first channel is grey, with mean 0
    and deviation 1; any others are masks, from 0 to 1.
    """

    def __init__(self, method: Any, classes: int) -> None:
        super().__init__()
        self.scaffold = nn.ModuleDict()  # the parts that only training needs, which are not stored

    def loss(self, images: Tensor, labels: Tensor, progress: float) -> Tensor:
        """The loss of a batch, when `progress`, from 0 to 1, of the training is done."""
        raise NotImplementedError

    def scores(self, outputs: Tensor) -> Tensor:
        """How alike every two outputs are."""
        raise NotImplementedError

    def validate(self, outputs: Tensor, images: Tensor, labels: Tensor) -> dict[str, Any]:
        """The `error` on held-out samples, and any other measures for the model to keep."""
        first, second = np.triu_indices(len(labels), 1)
        scores = self.scores(outputs).cpu().numpy()[first, second]
        mated = (labels[first] == labels[second]).cpu().numpy()
        error = evaluate(scores[mated], scores[~mated]).eer if mated.any() else np.nan
        return {"error": error, "non_mated": (scores[~mated].mean(), scores[~mated].std() + 1e-6)}


class Embedder(Network):
    """A network whose `forward` gives a vector for each sample, trained by the method's `loss`."""

    def __init__(self, method: EmbeddingMethod, classes: int) -> None:
        super().__init__(method, classes)
        if classes:
            self.scaffold["criterion"] = make_criterion(method, classes)

    def criterion(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(embeddings.device.type, enabled=False):
            return self.scaffold["criterion"](embeddings.float(), labels)

    def loss(self, images: Tensor, labels: Tensor, progress: float) -> Tensor:
        return self.criterion(self(images), labels)

    def scores(self, outputs: Tensor) -> Tensor:
        units = functional.normalize(outputs)
        return units @ units.T


def each_view(images: Tensor) -> Tensor:
    """The grey images of all views as one batch, [samples x views, 1, rows, columns]."""
    # With one channel, only these strides tell convolutions to keep channels last, which is faster.
    return images[:, :, 0].flatten(0, 1).contiguous()[..., None].permute(0, 3, 1, 2)


def projection(features: int, dimensions: int) -> nn.Sequential:
    """The last layers of an embedder. Centring the output keeps unrelated cosines near 0."""
    return nn.Sequential(nn.Linear(features, dimensions, bias=False), nn.BatchNorm1d(dimensions))


class Pointwise(nn.Conv2d):
    """Skips pixels by itself. With a stride and channels that do not fill a vector, the backward
    pass of torch's 1 x 1 convolution on a CPU writes outside its memory."""

    def forward(self, images: Tensor) -> Tensor:
        kept = images[..., :: self.stride[0], :: self.stride[1]]
        return nn.functional.conv2d(kept, self.weight, self.bias, groups=self.groups)


def convolution(inputs: int, outputs: int, size: int = 3, **options: Any) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU. Inference folds the first two into one."""
    options.setdefault("padding", options.get("dilation", 1) * (size // 2))
    kind = Pointwise if size == 1 < options.get("stride", 1) and inputs % 32 else nn.Conv2d
    return nn.Sequential(
        kind(inputs, outputs, size, bias=False, **options),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
