"""VPCFormer and RSAFVNet against their papers' equations and ablations."""

import math

import numpy as np
import pytest
import slow_attention
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import SEModule
from timm.layers.cbam import CbamModule
from torch import nn
from torch.nn import functional

from fvtoolkit.deep.engine.batches import as_floats
from fvtoolkit.deep.inputs import mask_input
from fvtoolkit.deep.networks import scale_attention
from fvtoolkit.deep.networks.rsafvnet import Block
from fvtoolkit.deep.networks.vpam import Vpam, select_keys
from fvtoolkit.deep.networks.vpcformer import Npm
from fvtoolkit.fusion import patch_mask
from fvtoolkit.fusion.majority import Majority


def assert_same_with_gradients(fast, slow, inputs):
    torch.testing.assert_close(fast, slow, atol=1e-10, rtol=1e-8)
    direction = torch.randn_like(fast)
    gradients = (torch.autograd.grad(output, inputs, direction) for output in (fast, slow))
    torch.testing.assert_close(*gradients, atol=1e-10, rtol=1e-8)


@given(
    shares=st.lists(st.sampled_from([0, 0.2, 0.6, 1]), min_size=8, max_size=8),
    views=st.integers(1, 4),
    count=st.integers(1, 12),
    view_tokens=st.integers(0, 1),
    inter_view=st.sampled_from([True, True, False]),
    seed=st.integers(0, 999),
)
def test_vpam_is_the_papers(shares, views, count, view_tokens, inter_view, seed):
    torch.manual_seed(seed)
    module = Vpam(10, 3, 4, inter_view).double()
    tokens = (2 * torch.randn(2, views, view_tokens + count, 10).double()).requires_grad_()
    mask = torch.rand(2, views, count) < torch.tensor(shares).view(2, 4, 1)[:, :views]
    assert_same_with_gradients(
        module(tokens, select_keys(mask, view_tokens)),
        slow_attention.vpam(module, tokens, mask, view_tokens),
        [tokens, *module.parameters()],
    )


def test_vpam_keeps_memory_linear_in_the_tokens():
    def kept_for_the_gradient(count):
        torch.manual_seed(0)
        sizes, mask = [], (torch.arange(count) % 2 == 0).expand(1, 3, -1)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            Vpam(8, 2, 4)(torch.randn(1, 3, count, 8), select_keys(mask))
        return sum(sizes)

    assert 3 < kept_for_the_gradient(512) / kept_for_the_gradient(128) <= 4


@given(st.sampled_from([16, 48]), st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_scale_attention_is_the_papers(channels, rows, columns, channels_last):
    torch.manual_seed(0)
    module = scale_attention.ScaleAttention(channels, channels // 4).double()
    nn.init.constant_(module.gain, 0.7)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    maps = torch.randn(2, channels, rows, columns).double().contiguous(memory_format=layout)
    maps.requires_grad_()
    assert_same_with_gradients(
        module(maps), slow_attention.scale_attention(module, maps), [maps, *module.parameters()]
    )


@pytest.mark.parametrize("patch", [4, 8, 16])
@pytest.mark.parametrize("share", [0.2, 0.25])
def test_vein_tokens_are_the_patch_mask(patch, share):
    veins = np.random.default_rng(0).random((128, 256)) < share
    inputs = np.stack([np.zeros(veins.shape, np.uint8), mask_input(veins, veins.shape)])
    network = tiny.network("vpcformer", size=veins.shape, patch=patch, vein_share=share)
    found = network.vein_tokens(as_floats(inputs[None, None], torch.device("cpu")))
    expected = patch_mask(veins, patch, math.ceil(share * patch**2))
    assert 0.2 < expected.mean() < 0.8
    assert np.array_equal(found[0, 0], expected.ravel())


def test_the_mask_that_vpcformer_sees_is_the_vote(fingers):
    method = tiny.method("vpcformer", surface="flat")
    veins = Majority(surface="flat", voters=method.voters).veins(fingers[0][0])
    assert np.array_equal(method.channels(fingers[0][0])[1], mask_input(veins, method.size))


VPCFORMER = [
    {},
    *({switch: False} for switch in ("npm", "inter_view", "iffn", "vein_mask")),
    {"npm": False, "inter_view": False, "iffn": False, "vein_mask": False},
    {"patch": 4},
    {"patch": 16},
    {"depth": 1, "width": 12, "heads": 3, "head_width": 8},
    {"view_tokens": True},
    {"class_token": True},
    {"view_tokens": True, "class_token": True},
    {"positions": "each-view"},
    {"positions": "across-views"},
    {"views": ["0"]},
]
RSAFVNET = [
    *({"attention": name} for name in ("sa", "none", "pa", "se", "cbam", "ja")),
    *({"loss": name} for name in ("softmax", "centre", "softmax+centre")),
    {"centre_weight": 5},
    {"pyramidal": False},
    {"blocks": 2},
]


@pytest.mark.parametrize(
    ("name", "changes"),
    [*(("vpcformer", each) for each in VPCFORMER), *(("rsafvnet", each) for each in RSAFVNET)],
    ids=str,
)
def test_every_ablation_trains_and_is_stored(name, changes):
    method = tiny.method(name, **changes)
    network, (images, labels) = tiny.build(method), tiny.batch(len(method.joint_views) or 1)
    images[0, 0, 1] = 0  # a view without veins
    network.loss(images, labels, 0.5).backward()
    for key, parameter in network.named_parameters():
        # A class token is read before the last IFFN has mixed the other tokens.
        if not (changes.get("class_token") and key.startswith("encoders.1.depthwise")):
            assert parameter.grad.isfinite().all(), key
    before = network.eval()(images)
    torch.optim.SGD(network.parameters(), 0.01).step()
    after = network(images)
    assert after.shape == (8, 16)
    assert not torch.allclose(before, after)
    torch.testing.assert_close(tiny.stored_and_loaded(method, network)(images), after)


def tokens_of(images, at=-1, **changes):
    """The tokens that leave the last encoder, or that enter the one numbered `at`."""
    network, seen = tiny.network("vpcformer", **changes).eval(), []
    network.encoders[at].register_forward_hook(lambda _, ins, outs: seen.append((ins, outs)))
    network(images)
    return seen[0][at < 0][0].detach()


@pytest.mark.parametrize("inter_view", [False, True])
def test_views_meet_only_in_inter_view_attention(inter_view):
    images, _ = tiny.batch()
    other = images.clone()
    other[:, 0, 0] *= -1
    one, two = (tokens_of(each, inter_view=inter_view)[:, 1:] for each in (images, other))
    assert torch.equal(one, two) != inter_view


@pytest.mark.parametrize("vein_mask", [False, True])
def test_the_mask_counts_only_when_it_is_switched_on(vein_mask):
    images, _ = tiny.batch()
    other = images.clone()
    other[:, :, 1] = 1
    one, two = (tokens_of(each, vein_mask=vein_mask) for each in (images, other))
    assert torch.equal(one, two) != vein_mask


def reach(function, tokens, at):
    """Which of a view's 4 x 8 tokens the one numbered `at` depends on."""
    (gradient,) = torch.autograd.grad(function(tokens.requires_grad_())[0, 0, at, 0], tokens)
    return gradient[0, 0].any(dim=1).view(4, 8)


@pytest.mark.parametrize("iffn", [False, True])
def test_iffn_mixes_a_token_with_its_eight_neighbours(iffn):
    encoder = tiny.network("vpcformer", iffn=iffn).encoders[0]
    nn.init.zeros_(encoder.vpam.output.weight)
    keys = select_keys(torch.ones(1, 3, 32, dtype=torch.bool))
    found = reach(lambda tokens: encoder(tokens, keys, None)[0], torch.randn(1, 3, 32, 16), 11)
    assert found.sum() == (9 if iffn else 1)
    assert found[:3, 2:5].sum() == found.sum()


def test_npms_stand_between_the_encoders_and_see_five_by_five():
    on, off = (tiny.network("vpcformer", depth=3, npm=npm).eval() for npm in (True, False))
    assert [sum(isinstance(m, Npm) for m in each.modules()) for each in (on, off)] == [2, 0]
    found = reach(on.npms[0], torch.randn(1, 3, 32, 16), 11)
    assert found.sum() == found[:, 1:6].sum() == 20


@pytest.mark.parametrize("patch", [4, 8, 16])
def test_each_patch_is_a_token(patch):
    assert tokens_of(tiny.batch()[0], patch=patch).shape == (8, 3, 32 * 64 // patch**2, 16)


@pytest.mark.parametrize(("positions", "period"), [("each-view", 32), ("across-views", 96)])
def test_positions_repeat_in_each_view_or_run_across_them(positions, period):
    images, _ = tiny.batch()
    added = tokens_of(images, 0, positions=positions) - tokens_of(images, 0, positions="none")
    angles = (torch.arange(96) % period)[:, None] / 10000 ** (torch.arange(0, 16, 2) / 16)
    torch.testing.assert_close(added[0].flatten(0, 1)[:, ::2], angles.sin(), atol=1e-4, rtol=0)
    torch.testing.assert_close(added[0].flatten(0, 1)[:, 1::2], angles.cos(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("view_tokens", [False, True])
@pytest.mark.parametrize("class_token", [False, True])
def test_the_embedding_is_made_of_the_global_tokens(view_tokens, class_token):
    network = tiny.network(
        "vpcformer", view_tokens=view_tokens, class_token=class_token, grid=(1, 1)
    ).eval()
    seen = []
    network.encoders[-1].register_forward_hook(lambda _, ins, outs: seen.extend(outs))
    embeddings, (tokens, head) = network(tiny.batch()[0]), seen
    assert tokens.shape[2] == 32 + view_tokens
    tokens = network.norm(tokens)
    views = tokens[:, :, 0] if view_tokens else tokens.mean(dim=2)  # Eq. 11
    expected = network.head(
        (network.norm(head) if class_token else views).flatten(1)[:, None]
    )  # Eq. 12
    torch.testing.assert_close(embeddings, expected)


@pytest.mark.parametrize("view_tokens", [False, True])
def test_the_class_token_reads_the_view_tokens_or_all_and_changes_none(view_tokens):
    encoder = tiny.network("vpcformer", view_tokens=view_tokens, class_token=True).encoders[0]
    nn.init.zeros_(encoder.vpam.output.weight)
    tokens = torch.randn(1, 3, 32 + view_tokens, 16, requires_grad=True)
    keys = select_keys(torch.ones(1, 3, 32, dtype=torch.bool), int(view_tokens))
    after, head = encoder(tokens, keys, torch.randn(1, 1, 16))
    assert torch.equal(after, encoder(tokens, keys, None)[0])
    read = torch.autograd.grad(head[0, 0, 0], tokens)[0][0].any(dim=2)
    assert read[:, 0].all()
    assert read.sum() == (3 if view_tokens else 96)


@pytest.mark.parametrize(
    ("pyramidal", "expected"),
    [(True, [(3, 1, 16), (5, 4, 16), (7, 8, 16), (9, 16, 16)]), (False, [(3, 1, 64)])],
)
def test_pyramidal_convolution_has_four_kernels(pyramidal, expected):
    blocks = [
        m
        for m in tiny.network("rsafvnet", pyramidal=pyramidal, stages=4).modules()
        if type(m) is Block
    ]
    assert len(blocks) == 4
    for block in blocks:
        layers = [m for m in block.layers[0].modules() if isinstance(m, nn.Conv2d)]
        assert [(m.kernel_size[0], m.groups, m.out_channels) for m in layers] == expected


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("none", nn.Identity),
        ("sa", scale_attention.ScaleAttention),
        ("pa", scale_attention.PositionAttention),
        ("se", SEModule),
        ("cbam", CbamModule),
        ("ja", scale_attention.JointAttention),
    ],
)
def test_each_attention_lets_a_pixel_depend_on_far_ones(name, kind):
    block = tiny.network("rsafvnet", attention=name).layers[2].eval()
    narrowing, attention, widening = block.layers[1:]
    assert (narrowing[0].out_channels, widening[0].in_channels, type(attention)) == (16, 16, kind)
    if hasattr(attention, "gain"):
        nn.init.ones_(attention.gain)
    if name == "cbam":  # its few hidden units may all start out dead
        attention.channel.fc1.weight.data.abs_()
    maps = torch.randn(1, 64, 4, 16, requires_grad=True)
    (gradient,) = torch.autograd.grad(block(maps)[..., 0, 0].sum(), maps)
    assert gradient[..., 10:].any() == (name != "none")


@pytest.mark.parametrize("loss", ["softmax", "centre", "softmax+centre"])
@pytest.mark.parametrize("weight", [0.1, 2])
def test_the_joint_loss_is_softmax_plus_lambda_times_the_centre_loss(loss, weight):
    network = tiny.network("rsafvnet", loss=loss, centre_weight=weight)
    joint, embeddings, labels = network.scaffold["criterion"], torch.randn(8, 16), tiny.batch()[1]
    expected = 0
    if "softmax" in loss:
        expected += functional.cross_entropy(joint.classifier(embeddings), labels)
    if "centre" in loss:
        expected += weight * sum(map(math.dist, embeddings, joint.centres[labels])) / 8 / 2  # Eq. 5
    torch.testing.assert_close(
        network.criterion(embeddings, labels).item(),
        torch.as_tensor(expected).item(),
        rtol=1e-5,
        atol=0,
    )
