# SPDX-License-Identifier: MIT
"""The ranks that hold a collection, and how they stay in step.

Every call that all ranks make begins with a meeting, at which each gives the others a message of
one fixed size. So ranks that have met an error, or that are in different calls, still meet, and
all of them raise. Work that may fail on one rank is always followed by a meeting.
"""

from __future__ import annotations

import contextlib
import pickle
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import torch
from torch import distributed

from ..._core._errors import Error
from .tables import Tables

_STAGE_BYTES = 8 << 20  # of the device, for rows on their way from one host to the others
_PATIENCE = 10.0  # seconds


class Alone:
    """Stands in for a group where one process has all rows."""

    tables: Tables  # this rank's
    rank, size = 0, 1
    members: list[int] | None = None  # unless they are the whole job

    def owns(self, keys: torch.Tensor) -> torch.Tensor | None:
        """A mask, or None for all of them."""
        return None

    def settled(self) -> Tables:
        """The tables, for a call that a rank may make by itself."""
        return self.tables

    def guard(self) -> contextlib.AbstractContextManager[None]:
        """An error within the block is raised on the other ranks too, by their next meeting."""
        return contextlib.nullcontext()

    def begin(self, call: str) -> None:
        """Raises on all ranks what any rank's kernels have to report."""

    def together(self, call: str) -> contextlib.AbstractContextManager[None]:
        """No rank goes past the block unless it succeeds on all."""
        return contextlib.nullcontext()

    def gather(self, value: Any) -> list[Any]:
        """Each rank's. It follows a meeting."""
        return [value]

    def agree(self, what: str, values: Mapping[str, Any]) -> None:
        """Refuses values that differ between the ranks. It follows a meeting."""
        first, *others = self.gather(dict(values))
        for rank, theirs in enumerate(others, 1):
            for name in (name for name in first if theirs.get(name) != first[name]):
                raise ValueError(
                    f"every rank must give {what} the same {name}, and rank 0 has "
                    f"{first[name]!r:.200} where rank {rank} has {theirs.get(name)!r:.200}"
                )


class Message(NamedTuple):
    call: int
    history: int
    troubled: int
    number: int
    counts: list[int]  # of the keys for each rank
    mishap: int

    @classmethod
    def of(cls, words: list[int]) -> Message:
        return cls(*words[:4], words[4:-1], words[-1])  # type: ignore[call-arg,arg-type]


class Group(Alone):
    def __init__(self, handle: Any) -> None:
        if not (distributed.is_available() and isinstance(handle, distributed.ProcessGroup)):
            raise TypeError(f"the group is a process group that has this rank, and not {handle!r}")
        self.handle, self.rank, self.size = handle, handle.rank(), handle.size()
        self._ranks = distributed.get_process_group_ranks(handle)
        self._serves_cpu = "cpu" in distributed.get_backend_config(handle)
        if distributed.get_world_size() > self.size:
            self.members = self._ranks
        self.history = 0  # of what the ranks do between meetings
        self._trouble: bytes | None = None  # an error, without the frames that it would keep alive
        self._mail = torch.empty(0, device="meta")  # kept, so that a full card can be reported

    @property
    def device(self) -> torch.device:
        """Where messages lie. NCCL cannot send from the host's memory."""
        device = self.tables.device if hasattr(self, "tables") else torch.device("cpu")
        if device.type == "cpu" and not self._serves_cpu:
            return torch.device("cuda", torch.cuda.current_device())
        return device

    def owns(self, keys: torch.Tensor) -> torch.Tensor | None:
        return self.tables.owners(keys, self.size) == self.rank

    def note(self, error: Exception, effect: str = "") -> None:
        """Keeps an error for the next meeting."""
        told = pickle.loads(pickle.dumps(error))
        told.args = (f"on rank {self.rank}{effect}: {error}",)
        self._trouble = self._trouble or pickle.dumps(error if isinstance(error, OSError) else told)

    def persist(self, effect: str, call: Callable[..., Any], *arguments: Any) -> bool:
        """Makes a call twice if need be, since the first may only report a kernel's mishap."""
        try:
            call(*arguments)
        except Error as first:
            try:
                call(*arguments)
            except Error as error:
                self.note(error, effect)
                return False
            self.note(first)
        return True

    def settled(self) -> Tables:
        self.persist("", len, self.tables)
        return self.tables

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self.note(error)
            self.meet("")

    def begin(self, call: str) -> None:
        self.settled()
        with self.awaiting(call):
            self.meet(call)

    @contextlib.contextmanager
    def awaiting(self, call: str) -> Iterator[None]:
        """For the first meeting of a call that a program might make on one rank alone.

        Ranks that wait at the program's own barrier look just like slow ones, so it cannot raise.
        """
        text = (
            f"rank {self.rank} has waited {_PATIENCE:g} s for the other ranks in {call} of an "
            "EmbeddingCollection; all ranks must make that call, even if only one needs its result"
        )
        reminder = threading.Timer(_PATIENCE, warnings.warn, (text, RuntimeWarning))
        reminder.start()
        try:
            yield
        finally:
            reminder.cancel()

    @contextlib.contextmanager
    def together(self, call: str) -> Iterator[None]:
        with self.guard():
            yield
        self.meet(call)

    def total(self, call: str, number: int) -> int:
        return sum(message.number for message in self.meet(call, number))

    def meet(
        self, call: str, number: int = 0, count: Callable[[torch.Tensor], None] | None = None
    ) -> list[Message]:
        """Waits once for the device, on which `count` may fill in the rest of the message."""
        words = [zlib.crc32(call.encode()), self.history, self._trouble is not None, number]
        words += [0] * (self.size + 1)
        if self._mail.device != self.device:
            shape = (1 + self.size, len(words))
            with torch.inference_mode(False):
                self._mail = torch.empty(shape, dtype=torch.int64, device=self.device)
        own, everyone = self._mail[0], self._mail[1:]
        own.copy_(torch.tensor(words, device="cpu"), non_blocking=True)
        if count and not self._trouble:
            try:
                count(own[4:])
            except Exception as error:  # noqa: BLE001
                self.note(error)
                return self.meet(call)
        try:
            distributed.all_gather_into_tensor(everyone.view(-1), own, group=self.handle)
        except RuntimeError as error:  # It keeps its type, which a program may catch to restart.
            text = (
                f"rank {self.rank} did not meet the other ranks in {call or 'a failed call'} of an "
                f"EmbeddingCollection, which all ranks must make together: {error}"
            )
            error.args = (text,)
            raise
        messages = [Message.of(words) for words in everyone.tolist()]
        if any(m.troubled or m.mishap or m[:2] != messages[0][:2] for m in messages):
            self._fail(call, messages[self.rank].mishap)
        return messages

    def _fail(self, call: str, has_mishap: int) -> NoReturn:
        if has_mishap:
            self.settled()
        calls, troubles = zip(*self.gather((call, self._trouble)))
        trouble, self._trouble, self.history = self._trouble, None, 0
        if any(troubles):
            raise pickle.loads(trouble or next(filter(None, troubles)))
        for rank in (rank for rank in range(self.size) if calls[rank] != calls[0]):
            raise RuntimeError(
                "all ranks must make this call of an EmbeddingCollection together, but rank 0 is "
                f"in {calls[0]}, and rank {rank} in {calls[rank]}"
            )
        raise RuntimeError(
            "the ranks have stepped on the gradients of different lookups, so the tables are "
            "spoilt; every rank must call backward() through the same lookups"
        )

    def gather(self, value: Any) -> list[Any]:
        values, device = [None] * self.size, self.device
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            distributed.all_gather_object(values, value, group=self.handle)
        return values

    def parts(
        self, call: str, keys: torch.Tensor, vectors: torch.Tensor
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Every rank's rows on the host, rank by rank. Each rank must take them to the end."""
        width = 4 + vectors.shape[1]  # in words of 32 bits
        with self.guard():
            most = _STAGE_BYTES // (4 * width)
            stage = torch.empty((most, width), dtype=torch.int32, device=self.device)
        with self.awaiting(call):
            messages = self.meet(call, len(keys))
        for rank, message in enumerate(messages):
            for first in range(0, message.number, most):
                part = stage[: message.number - first]
                if rank == self.rank:
                    part[:, :4] = keys[first : first + most].contiguous().view(torch.int32)
                    part[:, 4:] = vectors[first : first + most].float().view(torch.int32)
                distributed.broadcast(part, self._ranks[rank], group=self.handle)
                words = part.to("cpu", copy=True)  # The next part overwrites the stage.
                key_words = words[:, :4].flatten()
                yield key_words.view(torch.int64).view(-1, 2), words[:, 4:].view(torch.float32)
