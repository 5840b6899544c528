"""gpuvec.torch.Parameters beside the plain PyTorch program, on the CPU or a GPU."""

import copy
import functools
import io
import itertools
import pickle

import gpuvec
import pytest
import safetensors.torch
import torch
from gpuvec.torch import Parameters
from support import DEVICE, MIB, interrupted_at, on_gpu
from torch import optim
from torch.utils.checkpoint import checkpoint

SHAPES = {"xyz": (3,), "opacity": (), "rest": (2, 2)}
OPTIMIZERS = {
    "SGD": functools.partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True),
    "Adam": functools.partial(optim.Adam, amsgrad=True, foreach=False),
    "foreach Adam": functools.partial(optim.Adam, foreach=True),
    "fused Adam": functools.partial(optim.Adam, fused=True),
    "fused AdamW": functools.partial(optim.AdamW, fused=True),
    "Adagrad": functools.partial(optim.Adagrad, initial_accumulator_value=0.3),
    "RMSprop": functools.partial(optim.RMSprop, momentum=0.5, centered=True),
    **{name: getattr(optim, name) for name in ["Adadelta", "Adamax", "AdamW", "NAdam", "RAdam"]},
}


def rows(count, seed=0):
    chance = torch.Generator().manual_seed(seed)
    return {n: torch.randn(count, *s, generator=chance).to(DEVICE) for n, s in SHAPES.items()}


def loss_of(p):
    return (p["xyz"].square().sum(1) * p["opacity"].sigmoid() + p["rest"].sin().sum((1, 2))).sum()


def train(p, optimizers, steps=2):
    for _ in range(steps):
        loss = loss_of(p)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return loss  # with its graph, as a training loop keeps it


def new(count=5, make=optim.Adam):
    p = Parameters(rows(count))
    optimizer = p.track(make(p.parameters()))
    train(p, [optimizer])
    return p, optimizer


def contents(p, optimizer):
    return copy.deepcopy((p.state_dict(), optimizer.state_dict()["state"]))


class Plain(dict):
    """With torch.cat and masks, and a new parameter each time."""

    def __init__(self, tensors, make):
        super().__init__({name: torch.nn.Parameter(t.clone()) for name, t in tensors.items()})
        self.optimizers = {name: make([p]) for name, p in self.items()}

    def change(self, more, mask):
        for name, optimizer in self.optimizers.items():
            old, group = self[name], optimizer.param_groups[0]
            self[name] = group["params"][0] = torch.nn.Parameter(torch.cat([old, more[name]])[mask])
            start = torch.full_like(more[name], group.get("initial_accumulator_value", 0))
            optimizer.state[self[name]] = {
                key: torch.cat([value, start])[mask] if value.dim() else value
                for key, value in optimizer.state.pop(old).items()
            }


@pytest.mark.parametrize("each_its_own", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_is_that_of_the_plain_program(name, each_its_own):
    make, ours = OPTIMIZERS[name], Parameters(rows(5))
    groups = [[p] for p in ours.parameters()] if each_its_own else [ours.parameters()]
    optimizers, theirs = [ours.track(make(group)) for group in groups], Plain(rows(5), make)
    xyz = ours["xyz"]
    address = xyz.data_ptr()
    for step in range(1, 5):
        losses = train(ours, optimizers), train(theirs, theirs.optimizers.values())
        torch.testing.assert_close(*losses)
        more = rows(7 * step, step)
        ours.append(more)
        mask = torch.arange(len(ours), device=DEVICE) % 4 != step
        ours.keep(mask)
        theirs.change(more, mask)
    torch.testing.assert_close(dict(ours), dict(theirs))
    assert ours["xyz"] is xyz and xyz.data_ptr() == address


def test_buffers_ride_along_and_it_may_be_empty():
    counts = torch.arange(3, device=DEVICE)
    p = Parameters({"x": counts.float(), "id": counts}, buffers={"seen": counts + 0.5})
    assert [name for name, _ in p.named_parameters()] == ["x"]
    p.append({"x": counts[:1].float(), "id": counts[:1] + 7})
    p.keep([False, True, False, True])
    assert (p["id"].tolist(), p["seen"].tolist()) == ([1, 7], [1.5, 0])
    p.keep([False, False])
    p.keep([])
    p.append({"x": counts.float()})
    assert (len(p), p["id"].tolist()) == (3, [0, 0, 0])


def test_the_mask_may_be_one_of_its_own_buffers():
    x = torch.arange(4.0, device=DEVICE)
    p = Parameters({"x": x}, buffers={"odd": x % 2 == 1, "twice": 2 * x})
    p.keep(p["odd"])
    assert (p["x"].tolist(), p["twice"].tolist()) == ([1, 3], [2, 6])


def test_rows_may_have_no_numbers():
    """Splats whose colour is the same from every side have no higher harmonics."""
    x = torch.arange(4.0, device=DEVICE)
    p = Parameters({"harmonics": x.new_empty(4, 0, 3), "x": x})
    optimizer = p.track(optim.Adam(p.parameters()))
    for change, count in [
        (lambda: p.append({"harmonics": x.new_empty(4, 0, 3), "x": x}), 8),
        (lambda: p.keep(p["x"] > 0.5), 6),
        (lambda: p.load_state_dict({name: t[:2].clone() for name, t in p.items()}), 2),
    ]:
        (p["harmonics"].sum() + p["x"].sum()).backward()
        optimizer.step()
        change()
        harmonics = p["harmonics"]
        for tensor in [harmonics, harmonics.grad, optimizer.state[harmonics]["exp_avg"]]:
            assert (len(p["x"]), tensor.shape) == (count, (count, 0, 3))


def test_bad_input_changes_nothing():
    p, optimizer = new()
    before, good = contents(p, optimizer), rows(2)
    for call, kind, words in [
        (lambda: p.append({"xyz": good["xyz"]}), ValueError, "opacity"),
        (lambda: p.append(good | {"other": good["xyz"]}), ValueError, "other"),
        (lambda: p.append(good | {"rest": rows(3)["rest"]}), ValueError, "number of rows"),
        (lambda: p.append(good | {"rest": good["rest"].double()}), TypeError, "float64"),
        (lambda: p.keep([True]), ValueError, "5 bools"),
        (lambda: p.keep(torch.arange(5)), ValueError, "5 bools"),
        (lambda: p.track(optim.LBFGS(p.parameters())), TypeError, "LBFGS"),
        (lambda: p.track(new()[1]), ValueError, "none of"),
        (lambda: Parameters(good | {"rest": rows(3)["rest"]}), ValueError, "rest has 3 rows"),
        (lambda: Parameters({"xyz": good["xyz"][:, :0]}), ValueError, "hold no numbers"),
    ]:
        with pytest.raises(kind, match=words):
            call()
        torch.testing.assert_close(contents(p, optimizer), before)
    p.append(good)
    train(p, [optimizer])


@on_gpu
def test_alone_a_full_card_changes_nothing():
    p, optimizer = new(MIB)
    more, ballast = rows(4 * MIB), gpuvec.Array("u1", device=DEVICE)
    p.append(rows(1))
    before, mask = contents(p, optimizer), p["opacity"] > 0
    torch.cuda.empty_cache()
    gpuvec.empty_cache()
    ballast.reserve(torch.cuda.mem_get_info()[0] - 200 * MIB)
    with pytest.raises(gpuvec.OutOfMemoryError):
        p.append(more)
    ballast.reserve(ballast.capacity + torch.cuda.mem_get_info()[0] - 4 * MIB)
    p.keep(mask)
    ballast.close()
    assert torch.equal(p["rest"], before[0]["rest"][mask])
    assert torch.equal(optimizer.state[p["xyz"]]["exp_avg"], before[1][0]["exp_avg"][mask])


@pytest.mark.parametrize("change", ["append", "keep"])
def test_ctrl_c_changes_all_or_nothing(change):
    argument = {"xyz": rows(2)["xyz"]} if change == "append" else [True, False] * 2 + [True]
    outcomes = []
    for nth in itertools.count():
        p = Parameters({"xyz": rows(4)["xyz"]})
        optimizer = OPTIMIZERS["SGD"](p.parameters())
        (loss := p["xyz"].square().sum()).backward()
        optimizer.step()
        optimizer.zero_grad()
        p.append({"xyz": rows(1)["xyz"]})
        loss = p["xyz"].sum()
        interrupted = interrupted_at(nth, getattr(p, change), argument)
        p.append({"xyz": rows(1)["xyz"]})
        (loss := p["xyz"].square().sum()).backward()
        optimizer.step()
        del loss
        outcomes.append(contents(p, optimizer))
        if not interrupted:
            break
    for outcome in outcomes:
        same = outcomes[-1 if len(outcome[0]["xyz"]) != 6 else 0]
        torch.testing.assert_close(outcome, same)


def test_gradients_accumulate_across_changes():
    p = Parameters({"x": torch.ones(2, device=DEVICE)})
    for change in [lambda: p.append({"x": p["x"][:1]}), lambda: p.keep([False, True, True]), list]:
        loss = p["x"].square().sum()
        loss.backward()
        change()
    assert p["x"].grad.tolist() == [6, 4]


def test_growth_between_two_uses():
    p = Parameters({"x": torch.ones(1, device=DEVICE)})
    first = p["x"][[0, 0]].sum()
    saved = p["x"].square().sum()
    p.append({"x": torch.ones(2, device=DEVICE)})
    loss = first + (3 * p["x"]).sum()
    assert torch.autograd.grad(loss, p["x"], retain_graph=True)[0].tolist() == [5, 3, 3]
    loss.backward()
    assert p["x"].grad.tolist() == [5, 3, 3]
    with pytest.raises(RuntimeError, match="inplace"):
        saved.backward()
    del first, saved, loss
    assert type(p["x"]) is torch.nn.Parameter


def test_autocast_sees_each_change():
    ones = torch.ones(1, 1, device=DEVICE)
    p = Parameters({"x": ones})
    with torch.autocast(ones.device.type):
        assert (p["x"] @ ones).tolist() == [[1]]
        p.append({"x": 2 * ones})
        assert (p["x"] @ ones).tolist() == [[1], [2]]
        p.keep([False, True])
        product = p["x"] @ ones
    product.backward()
    assert (product.tolist(), p["x"].grad.tolist()) == ([[2]], [[1]])


def test_a_keep_before_backward_raises():
    p = Parameters({"x": torch.ones(2, device=DEVICE)})
    loss = p["x"].sum()
    p.append({"x": p["x"][:1]})
    p.keep([False, True, True])
    with pytest.raises(RuntimeError, match="removed"):
        loss.backward()


def through_torch(state):
    file = io.BytesIO()
    torch.save(state, file)
    assert file.tell() < 20_000
    return torch.load(io.BytesIO(file.getvalue()), map_location="cpu")


def load_into(count, optimizer_first, p, optimizer):
    other = new(count)
    saved = [safetensors.torch.load(safetensors.torch.save(p.state_dict()))]
    steps = list(zip(other, [*saved, through_torch(optimizer.state_dict())]))
    for target, state in steps[::-1] if optimizer_first else steps:
        target.load_state_dict(state)
    return other


WAYS = {
    "into a smaller": functools.partial(load_into, 2, False),
    "into a larger": functools.partial(load_into, 40, False),
    "the optimizer first": functools.partial(load_into, 2, True),
    "deepcopy": lambda *both: copy.deepcopy(both),
    "pickle": lambda *both: pickle.loads(pickle.dumps(both)),
    "to": lambda p, optimizer: (p.to("cpu", torch.float64).to(DEVICE, torch.float32), optimizer),
}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_everything_stays_joined(way, fused):
    results = []
    for carry in [WAYS[way], lambda *both: both]:
        p, optimizer = new(make=functools.partial(optim.Adam, fused=fused))
        p.append(rows(4, 1))
        p, optimizer = carry(p, optimizer)
        p.append(rows(3, 2))
        p.keep(p["opacity"] > -0.5)
        train(p, [optimizer])
        results.append(contents(p, optimizer))
    torch.testing.assert_close(*results)


def test_the_state_dict_is_a_plain_tensor_for_each_name():
    stored = {"splats.x": torch.tensor([[1.0], [2.0]]), "splats.n": torch.tensor([3, 4])}
    empty = {"x": torch.empty(0, 1, device=DEVICE), "n": torch.empty(0, device=DEVICE).long()}
    model = torch.nn.ModuleDict({"splats": Parameters(empty)})
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(stored | {"splats.n": torch.tensor([3])})
    assert len(model["splats"]) == 0
    model.load_state_dict(stored)
    torch.testing.assert_close(dict(through_torch(model.state_dict())), stored)


def test_a_compiled_model_is_not_compiled_again():
    torch.compiler.reset()
    graphs, (p, _) = [], new()

    def count(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(lambda p: loss_of(p) / len(p), backend=count, fullgraph=True)
    for step in range(4):
        losses = [compiled(p), loss_of(p) / len(p)]
        torch.testing.assert_close(
            *(torch.autograd.grad(loss, list(p.parameters())) for loss in losses)
        )
        del losses
        p.append(rows(3 + step, step))
    assert len(graphs) == 1


def test_a_compiled_model_with_an_older_graph():
    """A training loop keeps its last loss while the rows change."""
    torch.compiler.reset()
    graphs, (p, _) = [], new()
    compiled = torch.compile(loss_of, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    for step in range(5):
        loss = compiled(p)
        loss.backward()
        p.append(rows(2, step))
    # PyTorch 2.11 does not compile again for the parameter's subclass.
    assert len(graphs) == (1 if torch.__version__.startswith("2.11.") else 2)


def test_backward_with_inputs_reaches_a_compiled_use_from_before_a_growth():
    torch.compiler.reset()
    p = Parameters({"x": torch.ones(2, device=DEVICE)})
    loss = torch.compile(lambda p: (2 * p["x"]).sum(), backend="aot_eager")(p)
    p.append({"x": torch.ones(1)})
    loss.backward(inputs=[p["x"]])
    assert p["x"].grad.tolist() == [2, 2, 0]


def test_a_reentrant_checkpoint_never_reads_rows_that_have_other_numbers():
    p = Parameters({"x": torch.arange(4.0, device=DEVICE)})
    scale = torch.ones(1, device=DEVICE, requires_grad=True)

    def loss():
        return checkpoint(lambda scale: (p["x"][:2] * scale).sum(), scale, use_reentrant=True)

    before = loss()
    p.keep([False, True, True, True])
    with pytest.raises(RuntimeError, match="were removed"):
        before.backward()
    loss().backward()
    assert (p["x"].grad.tolist(), scale.grad.item()) == ([1, 1, 0], 3)


def test_export_leaves_the_model_as_it_was():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.p = Parameters(rows(3))

        def forward(self, factor):
            return self.p["opacity"].sum() * factor

    model, two = Model(), torch.tensor(2.0, device=DEVICE)
    assert torch.export.export(model, (two,)).module()(two) == model(two)
    model.p.append(rows(1))
    model(two).backward()
    assert model.p.opacity.grad.tolist() == [2] * 4


def test_it_has_values_unless_a_tensor_has_that_name():
    p = Parameters(rows(2))
    assert [id(tensor) for tensor in p.values()] == [id(p[name]) for name in SHAPES]
    p = Parameters({"values": rows(2)["xyz"]})
    assert p.values is p["values"]


def test_a_pickle_of_a_later_format_is_refused():
    state = Parameters(rows(1)).__getstate__()
    with pytest.raises(pickle.UnpicklingError, match="later release"):
        Parameters.__new__(Parameters).__setstate__({**state, "_format": state["_format"] + 1})


def test_a_mask_may_be_a_column():
    p = Parameters({"x": torch.arange(3.0, device=DEVICE)[:, None]})
    p.keep(p["x"] > 0)
    assert p["x"].tolist() == [[1], [2]]


def test_a_frozen_parameter_remembers_its_graphs():
    p = Parameters({"x": torch.ones(2, device=DEVICE)})
    loss = p["x"].sum()
    p.requires_grad_(False).keep([False, True])
    p.append({"x": p["x"]})
    p.requires_grad_()
    with pytest.raises(RuntimeError, match="removed"):
        loss.backward()


def test_a_gradient_keeps_its_history():
    p = Parameters({"x": torch.ones(2, device=DEVICE)})
    (p["x"].grad,) = torch.autograd.grad((3 * p["x"].clone() ** 2).sum(), p["x"], create_graph=True)
    p.append({"x": p["x"][:1]})
    assert torch.autograd.grad(p["x"].grad.sum(), p["x"])[0].tolist() == [6, 6, 0]
