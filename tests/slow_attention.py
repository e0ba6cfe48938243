"""The papers' attention modules, written as their equations stand."""

import math

import torch

EPSILON = 2.0**32 - 1


def vpam(module, tokens, mask, view_tokens=0):
    """VPCFormer's Eq. 3 to 10 with the weights of a `Vpam`, forming every attention matrix.

    Tokens are [samples, views, tokens, width]. The boolean `mask` covers all but the first
    `view_tokens` of each view, which take part only within their view (section 6.5.4). The paper
    leaves two things open: Eq. 10 is summed over the other views, and a view without veins attends
    to all its tokens and takes no part between views.
    """
    q, k, v = (  # Eq. 3, as [samples, views, heads, tokens, head width]
        (tokens @ layer.weight.T).unflatten(3, (module.heads, -1)).transpose(2, 3)
        for layer in (module.query, module.key, module.value)
    )
    root = math.sqrt(k.shape[-1])
    has_veins = mask.any(dim=2, keepdim=True)
    extra = mask.new_ones(*mask.shape[:2], view_tokens)
    own = torch.cat([extra, mask | ~has_veins], dim=2).to(q.dtype)
    m = torch.cat([~extra, mask], dim=2).to(q.dtype)

    outputs, views = [], range(tokens.shape[1])
    for i in views:
        s = -EPSILON * (1 - own[:, i, None, None]) + q[:, i] @ k[:, i].mT  # Eq. 4
        p = torch.softmax(s / root, dim=-1)  # Eq. 5
        output = p @ v[:, i]  # Eq. 6
        for j in views:
            if j != i and module.inter_view:
                s = -EPSILON * (1 - m[:, j, None, None]) + q[:, i] @ k[:, j].mT  # Eq. 7
                rows = m[:, i] * has_veins[:, j]
                p = rows[:, None, :, None] * torch.softmax(s / root, dim=-1)  # Eq. 8
                output = output + p @ v[:, j]  # Eq. 9 and 10
        outputs.append(output)
    heads = torch.stack(outputs, dim=1).transpose(2, 3).flatten(3)
    return heads @ module.output.weight.T + module.output.bias


def scale_attention(module, maps):
    """RSAFVNet's SDM (Eq. 1) and SAM with the weights of a `ScaleAttention`.

    Maps are [samples, 4 C, rows, columns]. The root and the gain are this project's additions.
    """
    scales = maps.flatten(2).chunk(4, dim=1)  # F_i, each C x N

    def reduced(layer):
        parts = zip(layer.weight[:, :, 0, 0].chunk(4), layer.bias.chunk(4), scales, strict=True)
        return [weight @ scale + bias[:, None] for weight, bias, scale in parts]

    omega, theta = reduced(module.omega), [part.mT for part in reduced(module.theta)]
    blocks = torch.cat([torch.cat([o @ t for t in theta], dim=2) for o in omega], dim=1)
    phi = torch.softmax(blocks / math.sqrt(scales[0].shape[2]), dim=2)
    return torch.cat([f + module.gain * (phi @ f) for f in scales], dim=1).reshape(maps.shape)
