"""examples/gsplat_strategies.py beside gsplat's own strategies, in the loop of its trainer."""

import functools
import importlib.util
import os
from pathlib import Path

import pytest
import torch
from support import on_cpu

pytestmark = on_cpu
SHAPES = {"means": (3,), "scales": (3,), "quats": (4,), "opacities": (), "sh0": (1, 3)}
SIDE = 16


@pytest.fixture
def gsplat(monkeypatch):
    """Two of its operations have only CUDA kernels. Both runs get the same stand-ins."""
    gsplat = pytest.importorskip("gsplat")
    from gsplat.cuda._torch_impl import _quat_scale_to_covar_preci
    from gsplat.strategy import ops

    def relocation(opacities, scales, ratios, binoms):
        return 1 - (1 - opacities) ** (1 / ratios), scales / ratios[:, None].sqrt()

    monkeypatch.setattr(ops, "quat_scale_to_covar_preci", _quat_scale_to_covar_preci)
    monkeypatch.setattr(ops, "compute_relocation", relocation)
    return gsplat


@pytest.fixture
def example(gsplat):
    file = Path(os.environ["GPUVEC_SRCDIR"], "examples", "gsplat_strategies.py")
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def render(splats):
    """A picture from one camera, and what gsplat's rasterization() tells a strategy."""
    means2d, sizes = splats["means"][None, :, :2] * 1, splats["scales"][:, :2].exp()
    along = (
        -(((torch.linspace(0, 1, SIDE) - means2d[0, ..., None]) / sizes[..., None]) ** 2)
    ).exp()
    colours = splats["sh0"][:, 0] * (splats["opacities"].sigmoid() * splats["quats"][:, 0])[:, None]
    info = {"means2d": means2d, "radii": SIDE * sizes.detach()[None], "gaussian_ids": None}
    picture = torch.einsum("ny,nx,nc->yxc", along[:, 0], along[:, 1], colours)
    return picture, {**info, "width": SIDE, "height": SIDE, "n_cameras": 1}


def train(gsplat, container, strategy, **options):
    torch.manual_seed(0)
    start = {name: torch.rand(60, *shape) for name, shape in SHAPES.items()}
    start |= {"scales": -2 - 2 * start["scales"], "opacities": 8 * start["opacities"] - 6}
    splats, target = container(start), torch.rand(SIDE, SIDE, 3)
    optimizers = {name: torch.optim.Adam([splats[name]], lr=0.02) for name in SHAPES}
    strategy.check_sanity(splats, optimizers)
    state, counts = strategy.initialize_state(), []
    for step in range(30):
        picture, info = render(splats)
        strategy.step_pre_backward(splats, optimizers, state, step, info)
        (picture - target).abs().mean().backward()
        for optimizer in optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        strategy.step_post_backward(splats, optimizers, state, step, info, **options)
        if step == 12:
            gsplat.strategy.ops.reset_opa(splats, optimizers, state, 0.3)
        counts.append((len(splats["means"]), splats["means"].data_ptr()))
    tensors = {name: (splats[name], optimizers[name].state[splats[name]]) for name in SHAPES}
    return tensors, *zip(*counts)


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("DefaultStrategy", {"grow_scale3d": 0.08, "grow_grad2d": 0.005}, {}),
        (
            "DefaultStrategy",
            {"revised_opacity": True, "refine_scale2d_stop_iter": 12, "reset_every": 17},
            {},
        ),
        ("MCMCStrategy", {"cap_max": 70, "noise_lr": 10, "min_opacity": 0.02}, {"lr": 0.02}),
    ],
)
def test_it_trains_as_gsplat_does(gsplat, example, name, settings, options):
    run = functools.partial(train, gsplat, **options)
    settings = {**settings, "refine_start_iter": 2, "refine_every": 5}
    ours, counts, addresses = run(example.Splats, getattr(example, name)(**settings))
    theirs, *_ = run(torch.nn.ParameterDict, getattr(gsplat.strategy, name)(**settings))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert max(counts) > 60 and len(set(counts)) > 3 and len(set(addresses)) == 1
