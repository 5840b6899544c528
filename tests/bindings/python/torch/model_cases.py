"""Random programs on Parameters and Embedding, beside plain PyTorch.

After each operation the values, the gradients and the optimizer's state are the oracle's. An error
is taken only where the manual allows one. GPUVEC_TEST_PROGRAMS is the number of programs for each
module, and GPUVEC_TEST_SEED that of the first.
"""

import contextlib
import copy
import dataclasses
import functools
import io
import itertools
import os
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import shortages
import torch
from oracles import IDS, WIDTH, EmbeddingOracle, ParametersOracle, random_rows
from support import DEVICE
from torch import optim
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.checkpoint import checkpoint

FIRST = int(os.environ.get("GPUVEC_TEST_SEED", "0"))
PROGRAMS = int(os.environ.get("GPUVEC_TEST_PROGRAMS", "24"))
KIND = torch.device(DEVICE).type

# A large eps keeps a gradient that is zero but for rounding from being a whole step.
FOR_ANY = [
    functools.partial(optim.SGD, lr=0.1, momentum=0.9),
    functools.partial(optim.Adagrad, lr=0.1, initial_accumulator_value=0.3),
]
FOR_SPARSE = [*FOR_ANY, functools.partial(optim.SparseAdam, lr=0.1, eps=0.01)]
FOR_DENSE = [
    *FOR_ANY,
    functools.partial(optim.Adam, lr=0.1, eps=0.01, amsgrad=True),
    functools.partial(optim.AdamW, lr=0.1, eps=0.01, fused=True),
    functools.partial(optim.RMSprop, eps=0.01, momentum=0.5, foreach=True),
]


def assert_same(ours, theirs):
    assert (ours is None) == (theirs is None)
    if ours is not None:
        ours, theirs = ours.detach().to_dense(), theirs.detach()
        assert ours.shape == theirs.shape and torch.allclose(ours, theirs, 1e-3, 1e-4), (
            ours,
            theirs,
        )


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), map_location="cpu")


def clamp(gradient):
    return gradient.clamp(-0.1, 0.1)


@torch.compile(backend="aot_eager")
def compiled(look_up, module, keys):
    return look_up(module, keys).tanh()


class Lookup(torch.nn.Module):
    def __init__(self, look_up, module):
        super().__init__()
        self.look_up, self.module = look_up, module

    def forward(self, keys):
        return self.look_up(self.module, keys)


@dataclasses.dataclass
class Loss:
    """One that waits for its gradient, and what has happened since."""

    ours: torch.Tensor
    theirs: torch.Tensor
    leaves: list
    way: str
    keys: list
    changed: bool = False
    renumbered: bool = False


class Program:
    def __init__(self, kind, seed):
        torch.manual_seed(seed)
        self.chance = random.Random(seed)
        self.oracle = oracle = kind(self.chance)
        self.is_table = kind is EmbeddingOracle
        self.make_optimizer = self.chance.choice(FOR_SPARSE if oracle.sparse else FOR_DENSE)
        oracle.optimizer = self.make_optimizer(list(oracle.tensors))
        self.compiles = seed % 8 == 7  # It is slow, and so is exporting.
        self.checkpoints = []
        self.knows_its_order = True  # Parameters does not after loading bare tensors.
        self.start(oracle.new_module())

    def start(self, module, optimizer=None):
        self.module, self.losses, self.hooks, self.averaged = module, [], [], None
        self.address = None
        self.renumbered_since_average = False
        if optimizer is None:
            optimizer, self.seen = self.make_optimizer(self.parameters), self.chance.random() < 0.5
            if self.seen:
                module.track(optimizer)
        self.optimizer = optimizer

    @property
    def parameters(self):
        return list(self.module.parameters())

    def check(self):
        oracle, in_rows = self.oracle, self.oracle.in_rows
        if self.is_table:
            assert self.module.ids.tolist() == IDS[oracle.keys].tolist()
        for place, (ours, theirs) in enumerate(zip(self.parameters, oracle.tensors)):
            assert_same(ours, in_rows(theirs))
            assert_same(ours.grad, None if theirs.grad is None else in_rows(theirs.grad))
            state = self.optimizer.state.get(ours, {})
            assert set(state) == set(oracle.state_of(place))
            for key, part in oracle.state_of(place).items() if self.seen else ():
                if torch.is_tensor(part) and part.dim():
                    assert_same(state[key], in_rows(part))
                else:
                    assert float(state[key]) == float(part)

    def note(self, *, renumbered=False, written=False):
        """Tells the waiting losses what has happened. Those that PyTorch would spoil are dropped."""
        self.renumbered_since_average |= renumbered
        for loss in self.losses:
            loss.renumbered |= renumbered or loss.keys != self.oracle.keys[: len(loss.keys)]
            loss.changed |= loss.renumbered or len(loss.keys) != len(self.oracle.keys)
        if written:
            self.checkpoints = [saved for saved in self.checkpoints if saved[0] != "shared"]
            self.losses = [loss for loss in self.losses if loss.way in ("plain", "evaluation")]
        if not self.is_table:  # A checkpoint would read the rows that have those numbers now.
            self.losses = [l for l in self.losses if not (l.renumbered and l.way == "checkpoint")]

    def perhaps_short(self, operation):
        """Sometimes each of its allocations fails in turn first, which must change nothing."""
        for number in itertools.count() if self.chance.random() < 0.15 else ():
            with contextlib.suppress(*shortages.ERRORS), shortages.Shortage(number):
                return operation()
            self.check()
        return operation()

    def grow(self):
        ours, theirs = self.oracle.growth(self.chance)
        with self.chance.choice([torch.enable_grad, torch.no_grad, torch.inference_mode])():
            self.perhaps_short(lambda: ours(self.module))
        before = len(self.oracle.keys)
        theirs(self.module)
        self.note()
        if len(self.oracle.keys) > before:
            assert self.address in (None, self.parameters[0].data_ptr())
            self.address = self.parameters[0].data_ptr()

    def keep(self):
        mask = [self.chance.random() < 0.75 for _ in self.oracle.keys]
        self.perhaps_short(lambda: self.module.keep(mask))
        self.oracle.keep(mask)
        self.note(renumbered=not all(mask))

    def replace_one(self):
        """Rows change, and their number stays, so no shape gives a mistake away."""
        count = len(self.oracle.keys)
        while len(self.oracle.keys) == count < len(IDS):
            self.grow()
        mask = [row >= len(self.oracle.keys) - count for row in range(len(self.oracle.keys))]
        self.module.keep(mask)
        self.oracle.keep(mask)
        self.note(renumbered=not all(mask))

    def shrink(self):
        self.module.shrink_to_fit()

    def forward(self, way=None):
        ways = ["plain", "plain", "evaluation", "whole", "autocast", "checkpoint", "old checkpoint"]
        way = way or self.chance.choice(ways + ["compiled"] * 3 * self.compiles)
        oracle, module, keys = self.oracle, self.module, self.oracle.choose(self.chance)
        mix, seed = random_rows(self.chance, WIDTH, WIDTH), self.chance.random()
        if way == "whole" and oracle.sparse or way == "compiled" and len(oracle.keys) < 2:
            way = "plain"

        def loss_of(look_up, table, scale=1):
            with torch.autocast(KIND, torch.bfloat16, enabled=way == "autocast"):
                rows = torch.nn.functional.dropout(look_up(keys, way != "evaluation"), 0.25)
                loss = (rows @ mix * scale).float().tanh().sum()
            return loss + table().sin().sum() if way == "whole" else loss

        look_up = functools.partial(oracle.look_up, module)
        if way == "compiled":

            def look_up(keys, _):
                return compiled(oracle.look_up, module, keys)

        ours = functools.partial(loss_of, look_up, lambda: self.parameters[0])
        torch.manual_seed(hash(seed))
        if "checkpoint" in way:
            one = torch.ones((), device=DEVICE, requires_grad=True)
            loss = checkpoint(ours, one, use_reentrant=way == "old checkpoint")
        else:
            loss = ours()
        oracle.admit(module, keys[: 0 if way == "evaluation" else None])
        self.note()
        torch.manual_seed(hash(seed))
        look_up = (lambda *k: oracle.expect(*k).tanh()) if way == "compiled" else oracle.expect
        expected = loss_of(look_up, lambda: oracle.in_rows(oracle.tensors[0]))
        assert_same(loss, expected)
        self.losses.append(Loss(loss, expected, list(oracle.tensors), way, oracle.keys))

    def expected_gradients(self, losses):
        sums = [None] * len(self.oracle.tensors)
        for loss in losses:
            parts = torch.autograd.grad(loss.theirs, loss.leaves, allow_unused=True)
            for place, part in enumerate(map(self.oracle.widened, parts)):
                sums[place] = part if sums[place] is None else sums[place] + part
        return [clamp(gradient) for gradient in sums] if self.hooks else sums

    def backward(self, way=None):
        losses = [loss for loss in self.losses if self.chance.random() < 0.7]
        way = way or self.chance.choice(["backward", "inputs", "grad", "lenient grad"])
        if self.hooks:  # Each of these has a backward pass of its own, and hooks see each.
            losses = [loss for loss in losses if loss.way != "old checkpoint"]
        if any(loss.way == "old checkpoint" for loss in losses):
            way = "backward"  # PyTorch has no other.
        if not losses:
            return
        self.losses = [loss for loss in self.losses if not any(loss is one for one in losses)]
        total = sum(loss.ours for loss in losses)
        try:
            if "grad" in way:
                found = torch.autograd.grad(total, self.parameters, allow_unused=way != "grad")
            else:
                total.backward(inputs=self.parameters if way == "inputs" else None)
        except RuntimeError as error:
            assert any(words in str(error) for words in self.excuses(losses)), error
            self.zero_grad(True)  # As in PyTorch, a backward pass that fails may have begun.
            return
        for place, gradient in enumerate(self.expected_gradients(losses)):
            theirs = self.oracle.tensors[place]
            if "grad" in way:
                assert_same(found[place], self.oracle.in_rows(gradient))
            else:
                theirs.grad = gradient if theirs.grad is None else theirs.grad + gradient

    def excuses(self, losses):
        """Words of the errors that the manual allows for the gradient of those."""
        for loss in losses:
            if loss.renumbered or not loss.keys:
                yield from ["were removed", "were evicted", "Recomputed values"]
            if loss.changed and self.hooks:
                yield "in parts"
            if loss.changed and loss.way in ("whole", "compiled"):
                yield "inplace operation"

    def zero_grad(self, to_none=None):
        to_none = self.chance.random() < 0.7 if to_none is None else to_none
        self.optimizer.zero_grad(to_none)
        self.oracle.optimizer.zero_grad(to_none)

    def step(self):
        self.optimizer.step()
        self.oracle.optimizer.step()
        self.seen = True
        self.note(written=True)

    def train(self):
        self.forward("plain")
        self.backward("backward")
        self.step()

    def scaled_step(self):
        self.zero_grad(True)
        self.forward("autocast")
        loss, scaler = self.losses.pop(), torch.amp.GradScaler(KIND)
        if self.hooks or not self.oracle.keys:
            return
        scaler.scale(loss.ours).backward()
        for theirs, gradient in zip(self.oracle.tensors, self.expected_gradients([loss])):
            theirs.grad = gradient
        ours, theirs = self.oracle.growth(self.chance)
        ours(self.module)
        theirs(self.module)
        scaler.step(self.optimizer)
        self.oracle.optimizer.step()
        self.seen = True
        self.zero_grad(True)
        self.note(written=True)

    def toggle_hooks(self):
        for hook in (hooks := self.hooks):
            hook.remove()
        wanted = [] if hooks or self.oracle.sparse else self.parameters
        self.hooks = [parameter.register_hook(clamp) for parameter in wanted]

    def roll_back(self):
        self.checkpoints = []
        self.save("shared")
        self.replace_one()
        self.chance.choice([self.load_module, self.resume])()

    def save(self, way=None):
        way = way or self.chance.choice(["shared", "copy", "file", "bare"])
        if not self.seen:
            self.step()
        states = self.module.state_dict(), self.optimizer.state_dict()
        if way != "shared":
            states = through_a_file(states) if way == "file" else copy.deepcopy(states)
        if way == "bare":  # as from safetensors
            states = dict(states[0]), states[1]
        self.checkpoints.append((way, *states, self.oracle.saved()))

    def load_module(self):
        whole = [saved for saved in self.checkpoints if saved[0] != "bare"]
        if whole and self.seen and self.knows_its_order:
            _, state, _, saved = self.chance.choice(whole)
            self.perhaps_short(lambda: self.module.load_state_dict(state))
            before = self.oracle.keys
            self.oracle.load(saved)
            self.note(renumbered=before != self.oracle.keys[: len(before)], written=True)
            self.averaged = None

    def resume(self):
        if not self.checkpoints:
            return
        way, state, optimizer_state, saved = self.chance.choice(self.checkpoints)
        optimizer_state = copy.deepcopy(optimizer_state)  # The optimizer would take it over.
        self.zero_grad(True)
        self.losses, self.averaged = [], None
        if self.chance.random() < 0.4:
            self.start(self.oracle.new_module())
        loads = [(self.module, state), (self.optimizer, optimizer_state)]
        for owner, its_state in self.chance.sample(loads, 2):
            owner.load_state_dict(its_state)
        vars(self.oracle).update(copy.deepcopy(saved))
        self.oracle.optimizer.zero_grad()
        self.knows_its_order &= way != "bare" or self.is_table
        self.checkpoints = self.checkpoints if self.knows_its_order else []
        self.note(written=True)
        if not self.seen:
            self.train()

    def load_optimizer_alone(self):
        """The state of other rows must be refused at the next step."""
        whole = [saved for saved in self.checkpoints if saved[0] != "shared"]
        if not whole or not self.seen or not self.knows_its_order:
            return
        _, _, state, saved = self.chance.choice(whole)
        other = type(self.oracle).__new__(type(self.oracle))
        vars(other).update(saved)
        has_rows = any(torch.is_tensor(part) and part.dim() for part in other.state_of(0).values())
        fits = other.keys == self.oracle.keys[: len(other.keys)]
        if has_rows and other.state_of(0).get("step", 1) and not fits:
            own = self.optimizer.state_dict()
            self.optimizer.load_state_dict(copy.deepcopy(state))
            with pytest.raises(RuntimeError, match="one checkpoint"):
                self.optimizer.step()
            self.optimizer.load_state_dict(own)

    def copy(self):
        way = self.chance.choice([copy.deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
        self.zero_grad(True)  # Neither takes the gradients along.
        self.start(*way((self.module, self.optimizer)))

    def move(self):
        self.perhaps_short(lambda: self.module.to(DEVICE))
        self.module.to("cpu", torch.float64)
        self.module.to(DEVICE, torch.float32)
        self.address = None
        self.note()
        for loss in self.losses:
            loss.changed = True
        self.losses = [loss for loss in self.losses if KIND == "cpu" or loss.way == "plain"]

    def export(self):
        keys = self.oracle.choose(self.chance)
        model = Lookup(self.oracle.look_up, self.module)
        if self.is_table:
            with pytest.raises(RuntimeError, match="cannot be exported"):
                torch.export.export(self.module, (IDS,))
        elif len(keys):
            assert_same(
                torch.export.export(model, (keys,)).module()(keys), self.oracle.expect(keys)
            )

    def average(self):
        now = [self.oracle.in_rows(tensor).detach().clone() for tensor in self.oracle.tensors]
        if self.averaged is None:
            model = AveragedModel(self.module, multi_avg_fn=get_ema_multi_avg_fn(0.5))
            self.averaged = model, self.oracle.keys, now
            self.renumbered_since_average = False
        model, keys, means = self.averaged
        try:
            model.update_parameters(self.module)
        except RuntimeError:
            assert keys != self.oracle.keys or self.renumbered_since_average
            self.averaged = None
            return
        assert keys == self.oracle.keys
        for ours, mean, tensor in zip(model.module.parameters(), means, now):
            assert_same(ours, mean.lerp_(tensor, 0.5))

    def two_threads(self):
        if self.hooks:
            return
        work = [[self.oracle.choose(self.chance) for _ in range(4)] for _ in range(2)]
        append, follow = self.oracle.growth(self.chance)

        def run(batches):
            for keys in batches:
                if self.is_table:
                    self.oracle.look_up(self.module, keys).tanh().sum().backward()
                else:
                    append(self.module)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(run, work))
        if self.is_table:
            self.oracle.admit(self.module, keys := torch.cat(work[0] + work[1]), in_order=False)
            self.oracle.expect(keys).tanh().sum().backward()
        for _ in range(0 if self.is_table else 8):
            follow(self.module)
        self.note()

    def operations(self):
        often = [self.forward] * 5 + [self.backward] * 4 + [self.train, self.grow] * 2
        changes = [self.keep, self.replace_one, self.shrink, self.move, self.two_threads]
        steps = [self.step, self.zero_grad, self.scaled_step, self.toggle_hooks]
        copies = [self.save, self.save, self.copy, self.average, self.average]
        loads = [self.load_module, self.resume, self.roll_back, self.load_optimizer_alone]
        return often + changes + steps + copies + loads + [self.export] * self.compiles


@pytest.fixture(autouse=True)
def restless_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + PROGRAMS))
@pytest.mark.parametrize("kind", [ParametersOracle, EmbeddingOracle])
def test_a_random_program(kind, seed):
    program = Program(kind, seed)
    for _ in range(60):
        operation = program.chance.choice(program.operations())
        print(operation.__name__, end=" ")  # which pytest shows after a failure
        operation()
        program.check()
