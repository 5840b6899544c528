# SPDX-License-Identifier: MIT
"""Every private name of PyTorch's that this package uses. private_cases.py has a test for each."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.nn.parallel import DistributedDataParallel

if TYPE_CHECKING:
    from typing_extensions import Self

Conversion = Callable[[torch.Tensor], torch.Tensor]


class Loading(NamedTuple):
    """One module's part in load_state_dict(). The lists collect what the caller will be told."""

    tensors: dict[str, Any]
    prefix: str
    metadata: dict[str, Any]
    strict: bool
    missing: list[str]
    unexpected: list[str]
    errors: list[str]

    @property
    def assigns(self) -> bool:
        """Whether the caller gave assign=True."""
        return bool(self.metadata.get("assign_to_params_buffers"))


class Module(torch.nn.Module):
    """Hands a subclass the three steps that a parent module takes on each of its children."""

    def _convert(self, conversion: Conversion, as_usual: Callable[[Conversion], Any]) -> None:
        """For to(), cuda() and their like."""
        raise NotImplementedError

    def _save(self, tensors: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
        """For state_dict(). It takes and returns the module's tensors, without a prefix."""
        raise NotImplementedError

    def _load(self, loading: Loading, as_usual: Callable[[Loading], Any]) -> None:
        """For load_state_dict()."""
        raise NotImplementedError

    def _apply(self, fn: Conversion, recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        apply = super()._apply
        self._convert(fn, lambda conversion: apply(conversion, False))
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        tensors: dict[str, Any] = OrderedDict()
        super()._save_to_state_dict(tensors, "", keep_vars)
        metadata = getattr(destination, "_metadata", {}).get(prefix[:-1], {})
        destination.update({prefix + name: t for name, t in self._save(tensors, metadata).items()})

    def _load_from_state_dict(self, *arguments: Any) -> None:
        load = super()._load_from_state_dict
        self._load(Loading(*arguments), lambda loading: load(*loading))


class UnscalingOptimizer(torch.optim.Optimizer):
    """GradScaler leaves the gradients to its step(), and sets `grad_scale` and `found_inf` on it."""

    _step_supports_amp_scaling = True


class AnySize(torch.Tensor):
    """torch.distributed.checkpoint stores it as one value, and so can load another size over it.

    It is pickled as a plain tensor.
    """

    def __create_write_items__(self, name: str, _: Any) -> list[Any]:
        from torch.distributed.checkpoint import metadata, planner

        return [planner.WriteItem(metadata.MetadataIndex(name), planner.WriteItemType.BYTE_IO)]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)


def tensors_of(module: torch.nn.Module) -> tuple[dict[str, Any], dict[str, Any]]:
    """The very dicts in which a module keeps its parameters and its buffers."""
    return module._parameters, module._buffers


def unsaved_buffers(module: torch.nn.Module) -> set[str]:
    """The names of the buffers that are no part of its state_dict()."""
    return set(module._non_persistent_buffers_set)


def entries(sparse: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Indices and values. The public calls would sort and sum them first."""
    return sparse._indices(), sparse._values()


def changes_of(tensor: torch.Tensor) -> int:
    """A count that rises whenever it, or another view of its memory, is changed in place."""
    return tensor._version


def assert_without_waiting(condition: torch.Tensor, message: str) -> None:
    """An exported program keeps it."""
    torch._assert_async(condition, message)


def was_written(tensor: torch.Tensor) -> bool:
    """Whether it was changed in place since it was taken from another tensor's `data`."""
    return bool(tensor._version)


def call_plainly(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Calls it as if no argument had __torch_function__."""
    if not torch.compiler.is_compiling():
        return torch.nn.Parameter.__torch_function__(function, (), arguments, options)
    with torch._C.DisableTorchFunctionSubclass():  # The compiler can trace only this way.
        return function(*arguments, **options)


def gradient_hooks(parameter: torch.Tensor) -> list[Any]:
    """Those of register_hook()."""
    return list((parameter._backward_hooks or {}).values())


def has_accumulation_hooks(parameter: torch.Tensor) -> bool:
    """Whether it has any from register_post_accumulate_grad_hook()."""
    return bool(parameter._post_accumulate_grad_hooks)


def in_backward() -> bool:
    """Whether this thread is within a backward pass, as a checkpoint's recomputation is."""
    return bool(torch._C._current_graph_task_id() != -1)


def nodes_made() -> int:
    """A count of this thread's nodes of autograd, which serves as a clock."""
    return int(torch.autograd._get_sequence_nr())


def recomputes_from_before(count: int) -> bool:
    """Whether a reentrant checkpoint is computing again, and was made before that count of nodes."""
    node = torch._C._current_autograd_node()
    return bool(node and "Checkpoint" in node.name() and node._sequence_nr() < count)


def backward_is_partial(parameter: torch.Tensor) -> bool:
    """Within a hook of the parameter: whether autograd.grad() or backward(inputs=) has called it."""
    try:
        torch._C._will_engine_execute_node(torch.autograd.graph.get_gradient_edge(parameter).node)
    except RuntimeError:  # It has no answer within autograd.grad().
        return True
    return not torch.autograd._is_checkpoint_valid()


def running_wrapper() -> DistributedDataParallel | None:
    """The one whose forward pass is under way."""
    return DistributedDataParallel._get_active_ddp_module()


def wrapped_parameters(wrapper: DistributedDataParallel) -> list[torch.Tensor]:
    """Those whose gradients it shares between the ranks."""
    return list(getattr(wrapper, "_module_parameters", ()))


def replace_start_of_forward(wrapper: DistributedDataParallel, function: Any) -> None:
    """A forward hook would miss calls of forward() itself, and those of replicate()."""
    wrapper._pre_forward = function


def is_flattened(parameter: torch.Tensor) -> bool:
    """Whether FullyShardedDataParallel has made it a part of one long parameter."""
    return bool(getattr(parameter, "_fsdp_flattened", False))
