# SPDX-License-Identifier: MIT
"""Makes the state of optimizers follow a module's rows, and stops those whose state cannot.

One global hook shows each module the optimizers that step its parameters. From then on, the state
of each changes with the rows. State that comes from elsewhere is checked before it is first used.
"""

from __future__ import annotations

import functools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import optim
from torch.optim.optimizer import register_optimizer_step_pre_hook

from . import _private
from ._gradients import Graphs
from ._lock import Lock
from ._storage import Column, Snapshots, resized

# Each keeps single numbers, and tensors that have a number for each of the parameter's.
_ROW_BY_ROW = (
    optim.Adadelta,
    optim.Adagrad,
    optim.Adam,
    optim.Adamax,
    optim.AdamW,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.SGD,
    optim.SparseAdam,
)

# All by id(), as tensors compare by value.
_owners: weakref.WeakValueDictionary[int, Followers] = (
    weakref.WeakValueDictionary()
)  # of parameters
_outdated: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # did not follow
_saved: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by state_dict()
_hooked: weakref.WeakSet[Any] = weakref.WeakSet()


class Followers:
    """The optimizers of one module.

    `label(count)` is a number that tells the module's first `count` rows from any others, or None if
    the module cannot tell. Saved state carries it, so that it is never used for other rows.
    """

    def __init__(
        self, lock: Lock, graphs: Graphs, snapshots: Snapshots, label: Callable[[int], int | None]
    ) -> None:
        _install_global_hook()
        self.lock, self.graphs, self._snapshots = lock, graphs, snapshots
        self._label: Any = weakref.WeakMethod(label)
        self.parameters: list[torch.Tensor] = []
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        # The rows after the last load, unless some have gone since. State without a label is theirs.
        self.loaded_rows: int | None = None
        # The optimizers whose state came from elsewhere and is not checked yet, with its label.
        self.unchecked: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()

    def claim(self, parameters: list[torch.Tensor]) -> None:
        """Says which the module's parameters are now."""
        self.parameters = parameters
        _owners.update({id(parameter): self for parameter in parameters})

    def track(self, optimizer: Any) -> None:
        """For the module's track()."""
        while isinstance(getattr(optimizer, "optimizer", None), optim.Optimizer):
            optimizer = optimizer.optimizer  # as accelerate and Lightning wrap it
        if not follows(optimizer):
            raise TypeError(_cannot_follow(optimizer))
        if self not in _owners_of(optimizer):
            raise ValueError("the optimizer has none of this module's parameters")
        if optimizer not in self.optimizers:
            self.unchecked[optimizer] = None
            self.add(optimizer)

    def add(self, optimizer: Any) -> None:
        """From now on its state follows the rows, or is outdated by their changes."""
        if optimizer not in _hooked:
            optimizer.register_step_post_hook(_after_step)
            optimizer.register_state_dict_post_hook(_after_saving)
            optimizer.register_load_state_dict_pre_hook(_before_loading)
            _hooked.add(optimizer)
        self.optimizers.add(optimizer)

    def columns(self, optimizer: Any) -> list[Column]:
        """The parts of its state that follow the rows."""
        return [column for column, in_rows in self.parts(optimizer) if in_rows]

    def parts(self, optimizer: Any) -> Iterator[tuple[Column, bool]]:
        """Each tensor of its state, but for single numbers, and whether it follows the rows."""
        flat = isinstance(optimizer, optim.LBFGS)  # Its first parameter has the state of all.
        for parameter in list(optimizer.state) if flat else self.parameters:
            state = optimizer.state.get(parameter, {})
            for key in [key for key, part in state.items() if _has_rows(part)]:
                column = Column(
                    f"the optimizer's {key}",
                    functools.partial(state.__getitem__, key),
                    functools.partial(state.__setitem__, key),
                    _first_sum(optimizer, parameter) if key == "sum" else 0,
                )
                yield column, follows(optimizer) and state[key].shape[1:] == parameter.shape[1:]

    def outdate(self, optimizers: list[Any]) -> None:
        """To be called when the rows change: marks the state that cannot follow them."""
        for optimizer in optimizers:
            left = [column.get() for column, in_rows in self.parts(optimizer) if not in_rows]
            _outdated.update({id(tensor): tensor for tensor in left})

    def belongs(self, optimizer: Any) -> bool:
        """Whether its state is that of the module's first rows."""
        if not any(self.parts(optimizer)) or _untouched(optimizer, self.parameters):
            return True
        count = len(self.parameters[0])
        counts = self._counts(optimizer) or {count}
        if len(counts) > 1 or (rows := counts.pop()) > count:
            return False
        if optimizer not in self.optimizers:  # It may have loaded its state at any time.
            return rows == self.loaded_rows
        label = self.unchecked.get(optimizer)
        own = None if label is None else self._label()(rows)
        return rows in (count, self.loaded_rows) if own is None else own == label

    def awaits(self, optimizer: Any, count: int, label: int | None) -> bool:
        """Whether it has loaded the state of those rows, which the module is about to load."""
        if optimizer not in self.unchecked or self._counts(optimizer) - {count}:
            return False
        return None in (label, self.unchecked[optimizer]) or label == self.unchecked[optimizer]

    def settle(self, optimizer: Any) -> list[Column]:
        """Brings its state up to the module's rows, and returns its columns; or raises an error."""
        columns = self.columns(optimizer)
        count = self.parameters[0].size(0) if self.parameters else 0
        behind = [column for column in columns if column.get().size(0) != count]
        followed = optimizer in self.optimizers and optimizer not in self.unchecked
        if (behind or not followed) and not self.belongs(optimizer):
            raise RuntimeError(
                f"the state of {type(optimizer).__name__} is not known to belong to this module's "
                f"{count} rows; load the module's and the optimizer's state from one checkpoint, "
                "and if rows are removed before the first step, give the optimizer to track() first"
            )
        for column in behind:
            column.put(resized(column.get(), count, column.start))
        self.unchecked.pop(optimizer, None)
        return columns

    def before_step(self, optimizer: Any) -> None:
        """Raises an error unless all of its state is that of the present rows."""
        left = [column.get() for column, in_rows in self.parts(optimizer) if not in_rows]
        unseen = optimizer not in self.optimizers and self.loaded_rows != len(self.parameters[0])
        if left and (unseen or any(id(tensor) in _outdated for tensor in left)):
            raise RuntimeError(
                f"the rows have changed, and {_cannot_follow(optimizer)}; make a new optimizer"
            )
        self.settle(optimizer)
        self.add(optimizer)

    def save(self, optimizer: Any, state: dict[str, Any]) -> dict[str, Any]:
        """One parameter's state for a state_dict(). An attribute has the label, as keys are fixed."""
        saved: Any = OrderedDict(state)
        for key in [key for key, part in state.items() if _has_rows(part)]:
            tensor = saved[key] = state[key].data
            _saved[id(tensor)] = tensor
            self._snapshots.add(tensor)
            if id(state[key]) in _outdated:
                _outdated[id(tensor)] = tensor
        unchecked, count = optimizer in self.unchecked, len(self.parameters[0])
        saved.gpuvec_rows = self.unchecked[optimizer] if unchecked else self._label()(count)
        return dict(saved) if saved.gpuvec_rows is None else saved

    def converted(self, parameters: dict[int, torch.Tensor]) -> list[tuple[Any, str, torch.Tensor]]:
        """Each dict of state, key and new tensor, for what the parameters, by id, are to become."""
        found = []
        for optimizer in filter(follows, self.optimizers):
            # These keep their counts of steps beside the parameter.
            beside = any(g.get("fused") or g.get("capturable") for g in optimizer.param_groups)
            for parameter in self.parameters:
                state, like = optimizer.state.get(parameter, {}), parameters[id(parameter)]
                for key, part in state.items():
                    if _has_rows(part) or (beside and torch.is_tensor(part)):
                        found.append((state, key, part.to(like if part.dim() else like.device)))
        return found

    def _counts(self, optimizer: Any) -> set[int]:
        return {len(column.get()) for column in self.columns(optimizer)}


def follows(optimizer: Any) -> bool:
    """Whether its state can follow rows that come and go."""
    return isinstance(optimizer, _ROW_BY_ROW)


def _cannot_follow(optimizer: Any) -> str:
    known = ", ".join(kind.__name__ for kind in _ROW_BY_ROW)
    return (
        f"the state of {type(optimizer).__name__} cannot follow rows that come and go (that of "
        f"{known} and their subclasses can)"
    )


def _has_rows(part: Any) -> bool:
    return isinstance(part, torch.Tensor) and part.dim() > 0


def _first_sum(optimizer: Any, parameter: torch.Tensor) -> complex:
    """What Adagrad's sum of squares starts as."""
    groups = [g for g in optimizer.param_groups if any(p is parameter for p in g["params"])]
    start = groups[0].get("initial_accumulator_value", 0) if groups else 0
    return complex(start, start) if parameter.is_complex() else start


def _untouched(optimizer: Any, parameters: list[torch.Tensor]) -> bool:
    """Adagrad makes its state before its first step. All rows of that are alike."""
    if not isinstance(optimizer, optim.Adagrad):
        return False
    return not any(optimizer.state.get(parameter, {}).get("step") for parameter in parameters)


def _owner_of(parameter: torch.Tensor) -> Followers | None:
    owner = _owners.get(id(parameter))
    return owner if owner and any(own is parameter for own in owner.parameters) else None


def _owners_of(optimizer: Any) -> list[Followers]:
    found = (_owner_of(each) for group in optimizer.param_groups for each in group["params"])
    return list(dict.fromkeys(filter(None, found)))


def _saved_states(optimizer: Any, saved: dict[str, Any]) -> Iterator[tuple[Followers, Any]]:
    """The owner of each growing parameter in an optimizer's state_dict(), and its key there."""
    for group, saved_group in zip(optimizer.param_groups, saved.get("param_groups", ())):
        for parameter, key in zip(group["params"], saved_group["params"]):
            if (owner := _owner_of(parameter)) and key in saved["state"]:
                yield owner, key


@functools.cache
def _install_global_hook() -> None:
    register_optimizer_step_pre_hook(_before_step)


@torch.compiler.disable
def _before_step(optimizer: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """A closure may change the rows, so the step is taken to end before it and to begin after it."""
    wraps = isinstance(getattr(optimizer, "optimizer", None), optim.Optimizer)
    if wraps or not _begin_step(optimizer):  # An optimizer that is wrapped comes here too.
        return None
    closure = arguments[1] if len(arguments) > 1 else options.get("closure")
    if not callable(closure):
        return None

    def between_steps(*its_arguments: Any, **its_options: Any) -> Any:
        _after_step(optimizer)
        loss = closure(*its_arguments, **its_options)
        _begin_step(optimizer)
        return loss

    if len(arguments) > 1:
        return (optimizer, between_steps, *arguments[2:]), options
    return arguments, {**options, "closure": between_steps}


@torch.compiler.disable
def _begin_step(optimizer: Any) -> bool:
    """Says whether it has any parameter that grows."""
    owners = _owners_of(optimizer)
    for owner in owners:
        with owner.lock.held:
            owner.before_step(optimizer)
    for owner in owners:
        with owner.lock.held:
            owner.lock.begin_visit()
            owner.graphs.show_classes(False)
    return bool(owners)


@torch.compiler.disable
def _after_step(optimizer: Any, *_: object) -> None:
    for owner in _owners_of(optimizer):
        owner.graphs.show_classes(True)
        owner.lock.end_visit()


def _after_saving(optimizer: Any, saved: dict[str, Any]) -> None:
    for owner, key in _saved_states(optimizer, saved):
        with owner.lock.held:
            saved["state"][key] = owner.save(optimizer, saved["state"][key])


def _before_loading(optimizer: Any, saved: dict[str, Any]) -> None:
    for owner, key in _saved_states(optimizer, saved):
        state = saved["state"][key]
        # torch.distributed.checkpoint fills a state_dict() in place, which leaves a wrong label.
        refilled = any(id(part) in _saved and _private.was_written(part) for part in state.values())
        owner.unchecked[optimizer] = None if refilled else getattr(state, "gpuvec_rows", None)
