# SPDX-License-Identifier: MIT
"""gsplat's two strategies, made to grow gpuvec.torch.Parameters in place.

Copy this file beside a trainer of gsplat's. Two of its lines change, and its loop stays as it is:

    from gsplat_strategies import DefaultStrategy, MCMCStrategy, Splats
    splats = Splats({name: tensor for name, tensor, _ in params})   # was torch.nn.ParameterDict

The Gaussians, their gradients and Adam's moments are then those that gsplat's own strategies give.
"""

from typing import Any

import gsplat.strategy
import torch
from gpuvec.torch import Parameters
from gsplat.strategy import ops

Tensors = dict[str, torch.Tensor]


class Splats(Parameters):
    """gsplat assigns a parameter, with as many rows, when it resets opacities or moves Gaussians."""

    def __setitem__(self, name: str, parameter: torch.nn.Parameter) -> None:
        setattr(self, name, parameter)


def rows_of(params: Splats, chosen: torch.Tensor) -> Tensors:
    """Copies, on which gsplat's own operations can work."""
    return {name: tensor.detach()[chosen] for name, tensor in params.items()}


def per_splat(state: dict[str, Any]) -> Tensors:
    """The statistics that a strategy keeps for each Gaussian."""
    return {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}


class DefaultStrategy(gsplat.strategy.DefaultStrategy):
    """Clones small Gaussians, splits large ones and prunes faint ones."""

    @torch.no_grad()
    def _grow_gs(self, params: Splats, optimizers: Any, state: Any, step: int) -> Any:
        moving = state["grad2d"] / state["count"].clamp_min(1) > self.grow_grad2d
        small = params["scales"].exp().amax(-1) <= self.grow_scale3d * state["scene_scale"]
        cloned, split = moving & small, moving & ~small
        if step < self.refine_scale2d_stop_iter:
            split |= state["radii"] > self.grow_scale2d
        clones, halves = rows_of(params, cloned), rows_of(params, split)
        if split.any():
            ops.split(halves, {}, {}, split[split], self.revised_opacity)
        params.keep(~split)
        params.append({name: torch.cat([clones[name], halves[name]]) for name in params})
        for name, old in per_splat(state).items():
            state[name] = torch.cat([old[~split], old[cloned], old[split], old[split]])
        return int(cloned.sum()), int(split.sum())

    @torch.no_grad()
    def _prune_gs(self, params: Splats, optimizers: Any, state: Any, step: int) -> int:
        pruned = params["opacities"].flatten().sigmoid() < self.prune_opa
        if step > self.reset_every:
            pruned |= params["scales"].exp().amax(-1) > self.prune_scale3d * state["scene_scale"]
            if step < self.refine_scale2d_stop_iter:
                pruned |= state["radii"] > self.prune_scale2d
        params.keep(~pruned)
        state.update({name: old[~pruned] for name, old in per_splat(state).items()})
        return int(pruned.sum())


class MCMCStrategy(gsplat.strategy.MCMCStrategy):
    """Adds a twentieth more Gaussians each time, as fainter copies of strong ones."""

    @torch.no_grad()
    def _add_new_gs(self, params: Splats, optimizers: Any, binoms: torch.Tensor) -> int:
        before = len(params)
        count = max(0, min(self.cap_max, int(1.05 * before)) - before)
        if count:
            # gsplat draws from these two alone. The third tells which Gaussians it has drawn.
            drawn = {name: params[name].detach() for name in ("opacities", "scales")}
            drawn["row"] = torch.arange(before, device=binoms.device)
            ops.sample_add(drawn, {}, {}, count, binoms, self.min_opacity)
            params.append(rows_of(params, drawn["row"][before:]))
        return count
