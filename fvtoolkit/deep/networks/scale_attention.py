"""RSAFVNet's attention across scales, and the modules that its paper compares it with."""

from collections.abc import Callable

import torch
from timm.layers import SEModule
from timm.layers.cbam import CbamModule
from torch import Tensor, nn
from torch.nn import functional

SCALES = 4
_MOST_KEYS = 14  # along each side


class ScaleAttention(nn.Module):
    """The scale descriptor (Eq. 1), and the attention that applies it to each scale's features."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.omega = nn.Conv2d(channels, channels // SCALES, 1, groups=SCALES)
        self.theta = nn.Conv2d(channels, channels // SCALES, 1, groups=SCALES)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        omega, theta = self.omega(maps).flatten(2), self.theta(maps).flatten(2)
        # Without the root, the sums over all pixels would saturate the softmax.
        descriptor = (omega @ theta.mT / omega.shape[2] ** 0.5).softmax(dim=2)
        # With channels last, the scales of all pixels are the rows of one matrix.
        pixels = maps.permute(0, 2, 3, 1)
        rows = pixels.reshape(len(maps), -1, descriptor.shape[1])
        mixed = torch.baddbmm(rows, rows, self.gain * descriptor.mT)
        return mixed.view(pixels.shape).permute(0, 3, 1, 2)


class PositionAttention(nn.Module):
    """DANet's attention between pixels. Keys and values are pooled, to bound its memory."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 8, 1)
        self.key = nn.Conv2d(channels, channels // 8, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = (min(side, _MOST_KEYS) for side in maps.shape[2:])
        pooled = functional.adaptive_avg_pool2d(maps, (rows, columns))
        weights = (self.query(maps).flatten(2).mT @ self.key(pooled).flatten(2)).softmax(dim=2)
        return maps + self.gain * (self.value(pooled).flatten(2) @ weights.mT).view_as(maps)


class JointAttention(nn.Module):
    """Huang 2021: gates for rows and columns in four groups that share weights, then a shuffle."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        group, hidden = channels // SCALES, max(8, channels // 32)
        self.squeeze = nn.Sequential(
            nn.Conv1d(group, hidden, 1), nn.BatchNorm1d(hidden), nn.Hardswish()
        )
        self.rows, self.columns = nn.Conv1d(hidden, group, 1), nn.Conv1d(hidden, group, 1)

    def forward(self, maps: Tensor) -> Tensor:
        groups = maps.unflatten(1, (SCALES, -1)).flatten(0, 1)
        profiles = self.squeeze(torch.cat([groups.mean(dim=3), groups.mean(dim=2)], dim=2))
        rows, columns = profiles.split(maps.shape[2:], dim=2)
        gates = self.rows(rows).sigmoid()[..., None] * self.columns(columns).sigmoid()[:, :, None]
        return (groups * gates).unflatten(0, (-1, SCALES)).transpose(1, 2).flatten(1, 2)


ATTENTIONS: dict[str, Callable[[int], nn.Module]] = {
    "sa": ScaleAttention,
    "none": nn.Identity,
    "pa": PositionAttention,
    "se": SEModule,
    "cbam": CbamModule,
    "ja": JointAttention,
}
