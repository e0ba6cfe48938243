"""RSAFVNet: residual blocks of pyramidal convolution with attention across their scales."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from fvtoolkit.deep.embedding import PAPER, EmbeddingMethod
from fvtoolkit.errors import InputError


@dataclass(frozen=True)
class RsafvNet(EmbeddingMethod):
    name = "rsafvnet"
    summary = "RSAFVNet: pyramidal convolution with attention across scales"
    network = "fvtoolkit.deep.networks.rsafvnet:PyramidNet"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER
        | {"widths": (64, 128, 256, 512), "blocks": 2, "loss": "softmax+centre"}
        | {"batch": (32, 4), "learning_rate": 1e-3, "weight_decay": 0, "schedule": "plateau"}
        | {"flips": "same", "shift": (0.05, 0.05)}
    }
    choices: ClassVar[dict[str, Collection[object]]] = {
        "attention": ("sa", "none", "pa", "se", "cbam", "ja")
    }
    least: ClassVar[dict[str, float]] = {"widths": 64, "blocks": 1}

    widths: tuple[int, int, int, int] = (64, 128, 256, 512)
    blocks: int = 1  # in each of the four stages
    pyramidal: bool = True
    attention: str = "sa"

    loss: str = "softmax+centre"
    epochs: int = 50
    learning_rate: float = 2e-3
    flips: str = "new"

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(width % 64 for width in self.widths):
            raise InputError("rsafvnet needs widths that are multiples of 64.")
