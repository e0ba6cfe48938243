"""The vein pattern attention module (VPCFormer, Eq. 3 to 10).

The paper masks whole attention matrices. Here only vein tokens become keys and values, only vein
tokens ask other views, and no matrix is ever formed, so memory is linear in the tokens.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fvtoolkit.deep.networks.attention import attend


class Keys(NamedTuple):
    """The tokens of each view that may be attended to, padded to one number."""

    rows: Tensor  # where they are among all the tokens of the batch, as [samples x views x keys]
    own: Tensor  # [samples, views, keys]: those that their own view attends to
    veins: Tensor  # [samples, views, keys]: those that take part between views


def select_keys(veins: Tensor, view_tokens: int = 0) -> Keys:
    """From a mask of [samples, views, tokens], before which stand `view_tokens` more.

    A view without veins attends to all its tokens, and takes no part between views.
    """
    own = nn.functional.pad(veins | ~veins.any(dim=2, keepdim=True), (view_tokens, 0), value=True)
    veins = nn.functional.pad(veins, (view_tokens, 0))
    order = own.argsort(dim=2, descending=True, stable=True)[..., : int(own.sum(dim=2).max())]
    rows = torch.arange(own.numel(), device=own.device).view_as(own).gather(2, order)
    return Keys(rows.flatten(), own.gather(2, order), veins.gather(2, order))


class Vpam(nn.Module):
    def __init__(self, width: int, heads: int, head_width: int, inter_view: bool = True) -> None:
        super().__init__()
        self.heads, self.inter_view = heads, inter_view
        self.query = nn.Linear(width, heads * head_width, bias=False)
        self.key = nn.Linear(width, heads * head_width, bias=False)
        self.value = nn.Linear(width, heads * head_width, bias=False)
        self.output = nn.Linear(heads * head_width, width)

    def forward(self, tokens: Tensor, keys: Keys) -> Tensor:
        """Tokens are [samples, views, tokens, width]."""

        def chosen(values: Tensor) -> Tensor:
            return values.flatten(0, 2).index_select(0, keys.rows).unflatten(0, keys.own.shape)

        queries, packed = self.query(tokens), chosen(tokens)
        memory = self.key(packed), self.value(packed)
        mixed = attend(queries, *memory, self.heads, keys.own)

        if self.inter_view and (views := tokens.shape[1]) > 1:
            asking, has_veins = chosen(queries), keys.veins.any(dim=2, keepdim=True)
            allowed = keys.veins | ~has_veins  # a softmax over nothing would be NaN
            between = torch.zeros_like(asking)
            for step in range(1, views):
                answers = attend(asking.roll(step, 1), *memory, self.heads, allowed)
                counts = keys.veins & has_veins.roll(-step, 1)
                between = between.addcmul(
                    answers.roll(-step, 1), counts[..., None].to(asking.dtype)
                )
            between = between.flatten(0, 2).to(mixed.dtype)
            mixed = mixed.flatten(0, 2).index_add(0, keys.rows, between).view_as(mixed)
        return self.output(mixed)
