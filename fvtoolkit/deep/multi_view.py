"""The multi-view networks with which the VPCFormer paper compares its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from fvtoolkit.core.settings import within
from fvtoolkit.deep.embedding import PAPER_BACKBONE, FirstStage, Grid, MultiViewMethod, Stages


@dataclass(frozen=True)
class _SharedBackboneMethod(MultiViewMethod):
    """A multi-view method that passes every view through the same backbone."""

    has_pretrained = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER_BACKBONE}

    backbone: str = "resnet18"
    stages: Stages = 2
    grid: Grid = (1, 4)
    pretrained: bool = True
    epochs: int = 5
    batch: tuple[int, int] = (16, 2)


@dataclass(frozen=True)
class Mvcnn(_SharedBackboneMethod):
    """The multi-view convolutional network (MVCNN), which pools features over the views.

    The embedding is made from the maximum of each feature over the views. The network follows the
    paper. `MultiViewMethod` describes the inherited settings.

    Attributes
    ----------
    backbone : str
        The name of the timm network that extracts the features of each view.
    stages, grid
        As for `ResNet18`.
    first_stage : float
        The fraction of the training steps, at the start, that train on each view separately.

    References
    ----------
    H. Su, S. Maji, E. Kalogerakis and E. Learned-Miller, "Multi-view convolutional neural networks
    for 3D shape recognition", IEEE International Conference on Computer Vision (ICCV), pp. 945-953,
    2015. doi:10.1109/ICCV.2015.114
    """

    name = "mvcnn"
    summary = "MVCNN: the maximum over the views' features"
    network = "fvtoolkit.deep.networks.mvcnn:MvcnnNet"

    first_stage: FirstStage = 0.2


@dataclass(frozen=True)
class RotationNet(_SharedBackboneMethod):
    """RotationNet, which learns to predict the viewpoint of each image together with its class.

    The embedding is made from the views' features, concatenated in the order of their viewpoints.
    The method is adapted: the paper estimates the viewpoints, whereas here they are taken as known
    unless `ring` is set. `MultiViewMethod` describes the inherited settings.

    Attributes
    ----------
    backbone : str
        The name of the timm network that extracts the features of each view.
    stages, grid
        As for `ResNet18`.
    ring : bool
        Whether the cameras go all round the finger. The network then chooses the cyclic shift of
        the views that fits best.

    References
    ----------
    A. Kanezaki, Y. Matsushita and Y. Nishida, "RotationNet: Joint object categorization and pose
    estimation using multiviews from unsupervised viewpoints", IEEE/CVF Conference on Computer
    Vision and Pattern Recognition (CVPR), pp. 5010-5019, 2018.
    """

    name = "rotationnet"
    summary = "RotationNet: learns each image's viewpoint together with its class"
    network = "fvtoolkit.deep.networks.rotationnet:ViewpointNet"

    ring: bool = False


@dataclass(frozen=True)
class ViewGcn(_SharedBackboneMethod):
    """View-GCN, a graph convolutional network whose nodes are the views.

    The graph is coarsened twice, keeping the views that a classifier is most confident about. The
    method is adapted to any number of views. If their names are numbers, these are read as camera
    angles in degrees; otherwise the cameras are taken to be evenly spaced on a circle.
    `MultiViewMethod` describes the inherited settings.

    Attributes
    ----------
    backbone : str
        The name of the timm network that extracts the features of each view.
    stages, grid
        As for `ResNet18`.

    References
    ----------
    X. Wei, R. Yu and J. Sun, "View-GCN: View-based graph convolutional network for 3D shape
    analysis", IEEE/CVF Conference on Computer Vision and Pattern Recognition (CVPR), pp. 1850-1859,
    2020.
    """

    name = "view-gcn"
    summary = "view-GCN: graph convolution over the cameras"
    network = "fvtoolkit.deep.networks.view_gcn:ViewGraphNet"

    whitening: bool = True
    learning_rate: float = 2e-3


@dataclass(frozen=True)
class Cvr(_SharedBackboneMethod):
    """The canonical view representation (CVR), which maps the views onto eight learnt ones.

    The mapping is found by optimal transport. The network follows Wei et al. The VPCFormer paper
    uses the name CVR but cites a different network, that of Xu et al., which is not implemented
    here. `MultiViewMethod` describes the inherited settings.

    Attributes
    ----------
    backbone : str
        The name of the timm network that extracts the features of each view.
    stages, grid
        As for `ResNet18`.

    References
    ----------
    - X. Wei, Y. Gong, F. Wang, X. Sun and J. Sun, "Learning canonical view representation for 3D
      shape recognition with arbitrary views", IEEE/CVF International Conference on Computer Vision
      (ICCV), pp. 407-416, 2021.
    - Y. Xu, C. Zheng, R. Xu, Y. Quan and H. Ling, "Multi-view 3D shape recognition via
      correspondence-aware deep learning", IEEE Transactions on Image Processing, vol. 30,
      pp. 5299-5312, 2021.
    """

    name = "cvr"
    summary = "CVR: views mapped onto canonical ones by optimal transport"
    network = "fvtoolkit.deep.networks.cvr:CanonicalViewNet"

    learning_rate: float = 1e-3


@dataclass(frozen=True)
class Hcan(_SharedBackboneMethod):
    """The hierarchical content-aware network (HCAN), which joins a global and a local feature.

    The global feature comes from a recurrent network that reads the views in order. The local
    feature is a weighted mean of the views' features, with weights that are trained to follow each
    view's grey-level entropy. This is a reconstruction. `MultiViewMethod` describes the inherited
    settings.

    Attributes
    ----------
    backbone : str
        The name of the timm network that extracts the features of each view.
    stages, grid
        As for `ResNet18`.

    References
    ----------
    P. Zhao, S. Zhao, L. Chen, W. Yang and Q. Liao, "Exploiting multi-perspective driven
    hierarchical content-aware network for finger vein verification", IEEE Transactions on Circuits
    and Systems for Video Technology, vol. 32, no. 11, pp. 7938-7950, 2022.
    """

    name = "hcan"
    summary = "HCAN: a recurrent network over the views, and weights guided by entropy"
    network = "fvtoolkit.deep.networks.hcan:HcanNet"


@dataclass(frozen=True)
class Ovpt(_SharedBackboneMethod):
    """The optimal viewset pooling transformer (OVPT), whose tokens are the views' features.

    The embedding is made from the class token plus the maximum over the view tokens. The network
    follows the paper, but keeps all views unless `kept_views` is set. `MultiViewMethod` describes
    the inherited settings.

    Attributes
    ----------
    backbone : str
        The name of the timm network that extracts the features of each view.
    stages, grid
        As for `ResNet18`.
    kept_views : int
        The number of views to use, or 0 for all. Those whose training images have the highest
        entropy are kept.

    References
    ----------
    W. Wang, G. Chen, H. Zhou and X. Wang, "OVPT: Optimal viewset pooling transformer for 3D object
    recognition", Asian Conference on Computer Vision (ACCV 2022), pp. 486-503, 2023.
    doi:10.1007/978-3-031-26319-4_29
    """

    name = "ovpt"
    summary = "OVPT: a pooling transformer over the most informative views"
    network = "fvtoolkit.deep.networks.ovpt:PoolingTransformer"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER_BACKBONE | {"backbone": "densenet121"}
    }

    kept_views: Annotated[int, within(0, 1000)] = 0
    learning_rate: float = 2e-3
