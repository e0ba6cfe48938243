"""The single-view baselines of the VPCFormer paper."""

from dataclasses import dataclass

from fvtoolkit.deep.embedding import EmbeddingMethod


@dataclass(frozen=True)
class ResNet18(EmbeddingMethod):
    name = "resnet18"
    summary = "ResNet-18 (He 2016)"
    network = "fvtoolkit.deep.networks.backbones:Stock"

    backbone: str = "resnet18"
    pretrained: bool = True
