"""The single-view networks with which the VPCFormer paper compares its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from fvtoolkit.deep.embedding import (
    PAPER,
    PAPER_BACKBONE,
    EmbeddingMethod,
    FirstStage,
    Grid,
    Stages,
)


@dataclass(frozen=True)
class ResNet18(EmbeddingMethod):
    """The residual network ResNet-18, as timm implements it, trained to give embeddings.

    Its classifier is replaced by a linear layer with batch normalisation. By default, training
    starts from ImageNet weights. `EmbeddingMethod` describes the inherited settings.

    Attributes
    ----------
    backbone : str
        The name of the network in timm. Other timm networks may be named instead.
    stages : int
        How many of a ResNet's four stages are kept, or how many quarters of a vision transformer's
        blocks. Other networks are always whole.
    grid : tuple of int
        The rows and columns of the cells over which the features are pooled. Each cell gives its
        own part of the embedding. `(1, 1)` pools over the whole image, as the paper does.

    References
    ----------
    K. He, X. Zhang, S. Ren and J. Sun, "Deep residual learning for image recognition", IEEE
    Conference on Computer Vision and Pattern Recognition (CVPR), pp. 770-778, 2016.
    doi:10.1109/CVPR.2016.90
    """

    name = "resnet18"
    summary = "ResNet-18"
    network = "fvtoolkit.deep.networks.backbones:Stock"
    has_pretrained = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER_BACKBONE}

    backbone: str = "resnet18"
    stages: Stages = 2
    grid: Grid = (1, 4)
    pretrained: bool = True
    epochs: int = 10


@dataclass(frozen=True)
class ResNet50(ResNet18):
    """The residual network ResNet-50, as timm implements it. It has the settings of `ResNet18`.

    References
    ----------
    K. He, X. Zhang, S. Ren and J. Sun, "Deep residual learning for image recognition", IEEE
    Conference on Computer Vision and Pattern Recognition (CVPR), pp. 770-778, 2016.
    doi:10.1109/CVPR.2016.90
    """

    name = "resnet50"
    summary = "ResNet-50"

    backbone: str = "resnet50"
    epochs: int = 5
    learning_rate: float = 3e-3


@dataclass(frozen=True)
class SeNet(ResNet18):
    """A ResNet with squeeze-and-excitation blocks, which weight its channels.

    The network is timm's, and the settings are those of `ResNet18`. The VPCFormer paper names no
    depth, so the default of 18 layers is this project's choice.

    References
    ----------
    J. Hu, L. Shen and G. Sun, "Squeeze-and-excitation networks", IEEE/CVF Conference on Computer
    Vision and Pattern Recognition (CVPR), pp. 7132-7141, 2018. doi:10.1109/CVPR.2018.00745
    """

    name = "senet"
    summary = "ResNet-18 with squeeze and excitation"

    backbone: str = "legacy_seresnet18"


@dataclass(frozen=True)
class SkNet(ResNet18):
    """A ResNet with selective kernels, which weight branches with different receptive fields.

    The network is timm's, and the settings are those of `ResNet18`. The VPCFormer paper names no
    depth, so the default of 18 layers is this project's choice.

    References
    ----------
    X. Li, W. Wang, X. Hu and J. Yang, "Selective kernel networks", IEEE/CVF Conference on Computer
    Vision and Pattern Recognition (CVPR), pp. 510-519, 2019. doi:10.1109/CVPR.2019.00060
    """

    name = "sknet"
    summary = "ResNet-18 with selective kernels"

    backbone: str = "skresnet18"


@dataclass(frozen=True)
class EcaNet(ResNet18):
    """A ResNet with efficient channel attention (ECA).

    The network is timm's, and the settings are those of `ResNet18`. The VPCFormer paper names no
    depth, so this project chose 26 layers by default and 50 for the preset `paper`.

    References
    ----------
    Q. Wang, B. Wu, P. Zhu, P. Li, W. Zuo and Q. Hu, "ECA-Net: Efficient channel attention for deep
    convolutional neural networks", IEEE/CVF Conference on Computer Vision and Pattern Recognition
    (CVPR), pp. 11531-11539, 2020. doi:10.1109/CVPR42600.2020.01155
    """

    name = "ecanet"
    summary = "ResNet-26 or -50 with efficient channel attention"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER_BACKBONE | {"backbone": "ecaresnet50d"}
    }

    backbone: str = "ecaresnet26t"
    epochs: int = 6


@dataclass(frozen=True)
class Vit(ResNet18):
    """The vision transformer (ViT), which treats an image as a sequence of patches.

    The network is timm's ViT-Small with patches of 16 x 16 pixels, and the settings are those of
    `ResNet18`.

    References
    ----------
    A. Dosovitskiy, L. Beyer, A. Kolesnikov, D. Weissenborn, X. Zhai, T. Unterthiner, M. Dehghani,
    M. Minderer, G. Heigold, S. Gelly, J. Uszkoreit and N. Houlsby, "An image is worth 16x16 words:
    Transformers for image recognition at scale", International Conference on Learning
    Representations (ICLR), 2021.
    """

    name = "vit"
    summary = "The vision transformer ViT-Small"

    backbone: str = "vit_small_patch16_224"
    stages: Stages = 1
    size: tuple[int, int] = (64, 128)
    epochs: int = 6
    learning_rate: float = 6e-4


@dataclass(frozen=True)
class Hong(EmbeddingMethod):
    """The fine-tuned VGG-16 of Hong et al., adapted to give embeddings.

    The paper classifies the difference of two images, whereas this network embeds a single image.
    `EmbeddingMethod` describes the inherited settings.

    Attributes
    ----------
    dense_layers : bool
        Whether to keep VGG's two fully connected layers of 4,096 units, which hold about nine
        tenths of its weights.
    stages : int
        How many of the four blocks after the first are kept, if there are no `dense_layers`.
    grid : tuple of int
        The rows and columns of the cells over which the features are pooled. Each cell gives its
        own part of the embedding. `(1, 1)` pools over the whole image, as the paper does.

    References
    ----------
    H. Hong, M. Lee and K. Park, "Convolutional neural network-based finger-vein recognition using
    NIR image sensors", Sensors, vol. 17, no. 6, article 1297, 2017. doi:10.3390/s17061297
    """

    name = "hong"
    summary = "Hong's fine-tuned VGG-16, as an embedder"
    network = "fvtoolkit.deep.networks.hong:HongNet"
    has_pretrained = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER_BACKBONE | {"dense_layers": True}
    }

    dense_layers: bool = False
    stages: Stages = 1
    grid: Grid = (1, 4)
    pretrained: bool = True
    size: tuple[int, int] = (32, 64)
    epochs: int = 5
    learning_rate: float = 1e-3


@dataclass(frozen=True)
class Fvcae(EmbeddingMethod):
    """FVCAE, a convolutional autoencoder whose code is the embedding.

    The network first learns to reproduce its input, and its encoder is then trained for
    recognition. The method is a reconstruction, as the paper's details were not available.
    `EmbeddingMethod` describes the inherited settings.

    Attributes
    ----------
    first_stage : float
        The fraction of the training steps, at the start, that only learn to reproduce the input.
    dense_code : bool
        Whether one fully connected layer makes the code, instead of each cell of `grid` its part.
    grid : tuple of int
        As for `ResNet18`.

    References
    ----------
    B. Hou and R. Yan, "Convolutional autoencoder model for finger-vein verification", IEEE
    Transactions on Instrumentation and Measurement, vol. 69, no. 5, pp. 2067-2074, 2020.
    doi:10.1109/TIM.2019.2921135
    """

    name = "fvcae"
    summary = "FVCAE: the code of a convolutional autoencoder"
    network = "fvtoolkit.deep.networks.fvcae:Autoencoder"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER | {"dense_code": True, "first_stage": 0.2}
    }

    first_stage: FirstStage = 0.05
    dense_code: bool = False
    grid: Grid = (1, 4)
    whitening: bool = True
    learning_rate: float = 3e-3
    noise: float = 0.5
    epochs: int = 24


@dataclass(frozen=True)
class ArcVein(EmbeddingMethod):
    """ArcVein, a residual network with channel attention, trained with an arccosine centre loss.

    That `loss`, `"softmax+angle"`, adds the angle between an embedding and the centre of its class
    to the cross-entropy. It is not the default, and the preset `paper` uses the circle loss, as the
    VPCFormer paper does. This is a reconstruction. `EmbeddingMethod` describes the other settings.

    Attributes
    ----------
    stages : int
        How many of the four blocks after the first are kept.
    grid : tuple of int
        The rows and columns of the cells over which the features are pooled. Each cell gives its
        own part of the embedding. `(1, 1)` pools over the whole image, as the paper does.

    References
    ----------
    B. Hou and R. Yan, "ArcVein: Arccosine center loss for finger vein verification", IEEE
    Transactions on Instrumentation and Measurement, vol. 70, pp. 1-11, 2021.
    """

    name = "arcvein"
    summary = "ArcVein: residual blocks with channel attention, and a loss on angles"
    network = "fvtoolkit.deep.networks.arcvein:ArcVeinNet"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER_BACKBONE}

    stages: Stages = 2
    grid: Grid = (1, 4)
    centre_weight: float = 1.0
    whitening: bool = True
    epochs: int = 36
    learning_rate: float = 4e-3
    noise: float = 0.5


@dataclass(frozen=True)
class Mrfbcnn(EmbeddingMethod):
    """The multi-receptive-field bilinear convolutional network (MRFBCNN).

    Two branches with different dilations are combined by bilinear pooling. This is a
    reconstruction. `EmbeddingMethod` describes the inherited settings.

    Attributes
    ----------
    stages : int
        How many of each branch's four convolutions are kept.
    grid : tuple of int
        The rows and columns of the cells over which the features are pooled. Each cell gives its
        own part of the embedding. `(1, 1)` pools over the whole image, as the paper does.

    References
    ----------
    K. Wang, G. Chen and H. Chu, "Finger vein recognition based on multi-receptive field bilinear
    convolutional neural network", IEEE Signal Processing Letters, vol. 28, pp. 1590-1594, 2021.
    """

    name = "mrfbcnn"
    summary = "MRFBCNN: bilinear pooling of two receptive fields"
    network = "fvtoolkit.deep.networks.mrfbcnn:BilinearNet"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER_BACKBONE}

    stages: Stages = 3
    grid: Grid = (1, 4)
    whitening: bool = True
    epochs: int = 10
    learning_rate: float = 4e-3
    noise: float = 0.5
