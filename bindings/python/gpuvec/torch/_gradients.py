# SPDX-License-Identifier: MIT
"""Keeps autograd right for a parameter whose rows change while graphs that use it are alive.

A graph ends in the parameter's accumulator, a node that has the parameter's shape for good. So a
change retires that node, and later graphs get a new one. A gradient that reaches a retired node is
padded for the rows that have come since, or is an error if the rows have been renumbered.

autograd.grad() and backward(inputs=) look only for the newest node. So while a retired one is
alive, the parameter has a subclass through which those two calls learn of the others.
"""

from __future__ import annotations

import threading
import weakref
from typing import Any

import torch
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn import Parameter

from . import _private
from ._lock import Lock
from ._storage import resized

_RECEIVER = "gpuvec"  # its key in a node's metadata
_calls: list[Any] = []  # those of the two that are under way, and know of the retired nodes


class Graphs:
    """What one module knows of the graphs that use its parameters."""

    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self._numbering = _Numbering()
        self._older: weakref.WeakValueDictionary[int, _Older] = weakref.WeakValueDictionary()
        # One thread's counts of nodes: at its last lookup with no graph, and at the last before end().
        self._thread: threading.Thread | None = None
        self._latest = self._ended = 0

    def retire(self, parameter: torch.Tensor) -> None:
        """To be called just before the parameter's shape, type or numbering changes."""
        # Whatever has saved the tensor itself would see other rows.
        torch.autograd.graph.increment_version(parameter)
        if type(parameter) not in (Parameter, ChangedParameter) or parameter.is_inference():
            return
        if not (parameter.is_floating_point() or parameter.is_complex()):
            return
        torch.clear_autocast_cache()  # It has a copy of the old rows.
        if not _has_accumulator(parameter):
            return
        receiver = self.watch(parameter, _accumulator(parameter))
        older = self._older.get(id(parameter)) or _Older(parameter, self._lock)
        receiver.older = self._older[id(parameter)] = older
        self.show_classes(True)
        # PyTorch lets go of an accumulator only when the parameter's type changes.
        data = parameter.data
        other = torch.float32 if data.dtype == torch.float64 else torch.float64
        try:
            parameter.data = data.new_empty(0, dtype=other)
        finally:
            parameter.data = data

    def end(self) -> None:
        """Makes a gradient an error for all graphs that are retired: their rows are others now."""
        self._numbering.ended = True
        self._numbering, self._ended = _Numbering(), self._latest

    def note_lookup(self) -> None:
        """The first pass of a reentrant checkpoint leaves no graph, so end() reaches it by its age."""
        if self._ended and _private.recomputes_from_before(self._ended):
            raise RuntimeError(
                "rows were removed or loaded between a checkpoint and its backward()"
            )
        if not torch.is_grad_enabled():
            if self._thread is not threading.current_thread():
                self._thread, self._ended = threading.current_thread(), 0
            self._latest = _private.nodes_made()

    def watch(self, parameter: torch.Tensor, node: Any) -> _Receiver:
        """Gives the parameter's accumulator its hook, which lives as long as a graph ends there."""
        if _RECEIVER not in node.metadata:
            receiver = _Receiver(parameter, self._numbering, self._lock)
            node.register_prehook(receiver)
            node.register_hook(self._lock.end_visit)
            node.metadata[_RECEIVER] = receiver
        receiver = node.metadata[_RECEIVER]
        receiver.numbering = self._numbering
        return receiver

    def show_classes(self, shown: bool) -> None:
        """Hides the subclass for an optimizer's step, which would take its slowest way for it."""
        kind = ChangedParameter if shown else Parameter
        for older in list(self._older.values()) if self._older else ():
            _give_class(older.parameter, kind)


def _accumulator(parameter: torch.Tensor) -> Any:
    """It is made if there is none. A frozen parameter may still have one from before."""
    if parameter.requires_grad:
        return get_gradient_edge(parameter).node
    try:
        return get_gradient_edge(parameter.requires_grad_()).node
    finally:
        parameter.requires_grad = False


def _has_accumulator(parameter: torch.Tensor) -> bool:
    """Only graphs keep one alive, and with it what is put into its metadata."""
    mark = weakref.ref(_accumulator(parameter).metadata.setdefault("gpuvec mark", set()))
    return mark() is not None


class _Numbering:
    """Lasts for as long as a module's rows keep their numbers."""

    ended = False


class _Receiver:
    """An accumulator's hook, which does its work in its place once it is retired."""

    older: _Older | None = None  # once the accumulator is retired

    def __init__(self, parameter: torch.Tensor, numbering: _Numbering, lock: Lock) -> None:
        self.parameter, self.numbering, self._lock = parameter, numbering, lock

    def __call__(self, gradients: tuple[Any, ...]) -> tuple[None] | None:
        parameter = self.parameter
        with self._lock.held:
            if self.older is None:
                self._lock.begin_visit()
                return None
            self._lock.wait_for_visits()
            if gradients[0] is not None and parameter.requires_grad:
                parameter.grad = _sum(parameter.grad, self.padded(gradients[0]))
        return (None,)

    def padded(self, gradient: torch.Tensor) -> torch.Tensor:
        """The gradient for the rows that there are now."""
        hooks = [h for h in _private.gradient_hooks(self.parameter) if not isinstance(h, _Guard)]
        if self.numbering.ended:
            raise RuntimeError(
                "rows of a parameter were removed, loaded or left behind by "
                "DistributedDataParallel between the forward pass and this gradient"
            )
        if hooks or _private.has_accumulation_hooks(self.parameter):
            raise RuntimeError(
                "a parameter has grown since a use of it in this graph, so its hooks would see the "
                "gradient in parts; add all rows before the first use, or work on `grad` afterwards"
            )
        whole = resized(gradient, len(self.parameter))
        return whole.to(self.parameter, copy=whole.is_sparse)  # Other nodes may have its values.


def _sum(one: torch.Tensor | None, other: torch.Tensor) -> torch.Tensor:
    if one is None:
        return other
    return other + one if one.is_sparse else one + other  # PyTorch adds sparse to dense, not back


class _Older:
    """Lives as long as any of a parameter's retired accumulators, and marks the parameter."""

    def __init__(self, parameter: torch.Tensor, lock: Lock) -> None:
        self.parameter = parameter
        weakref.finalize(self, _give_class, parameter, Parameter)
        if parameter.requires_grad:
            weakref.finalize(self, parameter.register_hook(_Guard(parameter, lock)).remove)


def _give_class(parameter: torch.Tensor, kind: type) -> None:
    if type(parameter) in (Parameter, ChangedParameter):
        parameter.__class__ = kind


class _Guard:
    """A hook that stops those two calls if they have not come by way of the subclass."""

    def __init__(self, parameter: torch.Tensor, lock: Lock) -> None:
        self._parameter: Any = weakref.ref(parameter)
        self._lock = lock

    def __call__(self, _: torch.Tensor) -> None:
        with self._lock.held:
            missed = not _calls and _private.backward_is_partial(self._parameter())
        if missed:
            raise RuntimeError(
                "autograd.grad() and backward(inputs=) cannot follow this parameter, whose rows have "
                "changed while a graph of it is alive; use backward(), or drop the older graph"
            )


class ChangedParameter(Parameter):
    """A parameter has this class while a graph is alive that used it before its rows changed."""

    def __new__(cls, *arguments: Any) -> Any:
        return Parameter(*arguments)  # No graph has used a copy.

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is not torch.autograd.grad and function is not torch.autograd.backward:
            return _private.call_plainly(function, arguments, options or {})
        _calls.append(function)
        try:
            return (_grad if function is torch.autograd.grad else _backward)(*arguments, **options)
        finally:
            _calls.pop()


def _backward(outputs: Any, inputs: Any, **options: Any) -> None:
    """autograd.backward(), which also runs the retired accumulators of its inputs."""
    if inputs is not None:
        inputs = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
        inputs += tuple(_retired_edges(outputs, inputs))
    _private.call_plainly(torch.autograd.backward, (outputs,), {**options, "inputs": inputs})


def _retired_edges(outputs: Any, inputs: Any) -> list[GradientEdge]:
    """The retired accumulators of those inputs in the graph of those outputs."""
    wanted = {id(tensor) for tensor in inputs}
    waiting = [out.node if isinstance(out, GradientEdge) else out.grad_fn for out in outputs]
    seen, found = set(), []
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        waiting += [following for following, _ in node.next_functions]
        receiver = None if node.next_functions else node.metadata.get(_RECEIVER)
        if receiver and receiver.older and id(receiver.parameter) in wanted:
            found.append(GradientEdge(node, 0))
    return found


def _grad(outputs: Any, inputs: Any, **options: Any) -> tuple[Any, ...]:
    """autograd.grad(), with the parts that reach retired accumulators added in."""
    edges = _retired_edges(outputs, inputs)
    if not edges:
        return tuple(_private.call_plainly(torch.autograd.grad, (outputs, inputs), options))
    if options["is_grads_batched"]:
        raise RuntimeError(
            "is_grads_batched cannot follow a parameter that has grown since its use"
        )
    lenient = {**options, "allow_unused": True, "materialize_grads": False}
    parts = _private.call_plainly(torch.autograd.grad, (outputs, (*inputs, *edges)), lenient)
    gradients = list(parts[: len(inputs)])
    for edge, part in zip(edges, parts[len(inputs) :]):
        receiver = edge.node.metadata[_RECEIVER]
        for place, tensor in enumerate(inputs):
            if part is not None and tensor is receiver.parameter:
                gradients[place] = _sum(gradients[place], receiver.padded(part))
    for place, tensor in enumerate(inputs):
        if gradients[place] is None and options["materialize_grads"]:
            gradients[place] = torch.zeros_like(tensor, requires_grad=options["create_graph"])
        elif gradients[place] is None and not options["allow_unused"]:
            raise RuntimeError(f"input {place} was not used in the graph; set allow_unused=True")
    return tuple(gradients)
