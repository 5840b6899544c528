"""An EmbeddingCollection, and PyTorch's own tables that go through the same program."""

import torch
from gpuvec.torch import EmbeddingCollection
from support import DEVICE
from torch.nn import functional

PADDING = -1
IDS = torch.tensor([-(2**63), PADDING, 0, 2**63 - 1, *range(1 << 40, (1 << 40) + 60)])
SETTINGS = {
    "sgd": {"lr": 0.1},
    "adagrad": {"lr": 0.1, "lr_decay": 0.05, "initial_accumulator_value": 0.1},
    "rowwise_adagrad": {"lr": 0.1, "eps": 1e-3},
    "adam": {"lr": 0.02, "betas": (0.8, 0.95), "eps": 1e-3},
}


class RowwiseAdagrad(torch.optim.Optimizer):
    """As FBGEMM documents it: one sum for a row, of the mean of its gradient's squares."""

    def __init__(self, parameters, lr, eps):
        super().__init__(parameters, {"lr": lr, "eps": eps})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for table in (table for table in group["params"] if table.grad is not None):
            gradient = table.grad.to_dense()
            sums = self.state[table].setdefault("sum", table.new_zeros(len(table), 1))
            sums += gradient.square().mean(1, keepdim=True)
            table -= group["lr"] * gradient / (sums.sqrt() + group["eps"])


THEIRS = {
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "rowwise_adagrad": RowwiseAdagrad,
    "adam": torch.optim.SparseAdam,
}


def close(found, expected, tolerance=2e-5):
    torch.testing.assert_close(
        found.detach().cpu().double(), expected.detach().double(), rtol=tolerance, atol=tolerance
    )


def same(one, other):
    """For two state_dicts."""
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)


def mixed(*words):
    """The hash that docs/python-collection.md gives."""
    word = 0x9E3779B97F4A7C15
    for more in words:
        word ^= more
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
            word = (word ^ word >> shift) * factor % 2**64
    return word


def on_device(*tensors):
    return [tensor.to(DEVICE) for tensor in tensors if tensor is not None]


class Twin:
    """PyTorch's side has a row for each of `ids` in each table, in float64 on the CPU.

    Its batches are made of places in `ids`. All its tables lie in one parameter.
    """

    def __init__(self, features, dim, kind, ids=IDS, max_norm=None, **options):
        self.ours = EmbeddingCollection(features, dim, seed=5, device=DEVICE, **options)
        self.ids, self.kind, self.max_norm, self.options = ids, kind, max_norm, options
        self.features = torch.tensor(self.ours.features)
        tables = max(self.ours.features) + 1
        fresh = EmbeddingCollection(tables, dim, seed=5).requires_grad_(False)
        self.first = fresh(ids[:, None].expand(-1, tables)).transpose(0, 1).flatten(0, 1).double()
        self.weight = torch.nn.Parameter(self.first.clone())
        self.changed = torch.zeros(len(self.first), dtype=torch.int64)  # 0 where there is no row
        self.steps = 0
        self.optimizer = self.ours.optimizer(kind, max_norm=max_norm, **SETTINGS[kind])
        self.theirs = THEIRS[kind]([self.weight], **SETTINGS[kind])

    def batch(self, samples, form):
        """The form is a length, None for no such axis, or "jagged". Low places are common."""
        shape, offsets = (samples, len(self.features)), None
        if form == "jagged":
            lengths = torch.randint(4, shape).flatten() ** 2
            offsets = functional.pad(lengths.cumsum(0), (1, 0))
            shape = (int(offsets[-1]),)
        elif form is not None:
            shape += (form,)
        return (torch.rand(shape) ** 3 * len(self.ids)).long(), offsets

    def arguments(self, places, offsets):
        return on_device(self.ids[places], offsets)

    def expected(self, places, offsets):
        count, pooling = len(self.features), self.ours.pooling
        if offsets is None:
            tables = self.features.view(-1, *[1] * (places.dim() - 2))
        else:
            samples = (len(offsets) - 1) // count
            tables = self.features.repeat_interleave(samples).repeat_interleave(offsets.diff())
        rows = places + tables * len(self.ids)
        padded = (self.ids[places] == PADDING) & (self.ours.padding_id is not None)
        if self.ours.training:
            new = rows[~padded & (self.changed[rows] == 0)]
            self.changed[new] = self.steps + 1
        # A row that is not there reads as zeros, as the one after the last does.
        table = torch.cat([self.weight * (self.changed > 0)[:, None], 0 * self.first[:1]])
        self.touched = rows[~padded & (self.changed[rows] > 0)]
        rows = rows.masked_fill(padded, len(self.first))
        if not pooling:
            return functional.embedding(rows, table)
        starts = offsets
        if offsets is None:
            length = places.shape[2] if places.dim() == 3 else 1
            starts = torch.arange(len(places) * count + 1) * length
        bags = functional.embedding_bag(
            rows.flatten(), table, starts, mode=pooling, include_last_offset=True, padding_idx=-1
        )
        if offsets is None:
            return bags.unflatten(0, (len(places), count))
        return bags.unflatten(0, (count, samples)).transpose(0, 1)

    def forward(self, places, offsets):
        """Returns both outputs, and the rows that a gradient of them would train."""
        found, expected = (
            self.ours(*self.arguments(places, offsets)),
            self.expected(places, offsets),
        )
        assert found.dtype == self.options.get("dtype", torch.float32)
        close(found, expected, 2e-5 if found.dtype == torch.float32 else 1e-2)
        return found, expected, self.touched

    def backward(self, *passes):
        gradients = [torch.randn(found.shape).to(found.dtype) for found, _, _ in passes]
        torch.autograd.backward([found for found, _, _ in passes], on_device(*gradients))
        torch.autograd.backward([both[1] for both in passes], [g.double() for g in gradients])
        self.note(*(touched for _, _, touched in passes))

    def note(self, *touched):
        self.pending = torch.cat([getattr(self, "pending", touched[0][:0]), *touched])

    def train(self, samples, form):
        self.backward(self.forward(*self.batch(samples, form)))
        self.step()

    def drop_gradients(self):
        self.weight.grad = None
        vars(self).pop("pending", None)

    def step_theirs(self):
        """The gradient of a row that has gone meanwhile is dropped."""
        if self.weight.grad is None:
            return
        rows = self.pending.unique()
        rows = rows[self.changed[rows] > 0]
        values = self.weight.grad[rows]
        if self.max_norm:
            values = values * (self.max_norm / (values.norm() + 1e-6)).clamp(max=1)
        self.weight.grad = torch.sparse_coo_tensor(
            rows[None], values, self.weight.shape, check_invariants=True
        )
        self.theirs.step()
        self.steps += 1
        self.changed[rows] = self.steps
        self.drop_gradients()

    def step(self):
        self.optimizer.step()
        self.step_theirs()

    @torch.no_grad()
    def forget(self, rows):
        self.changed[rows] = 0
        self.weight[rows] = self.first[rows]
        for name, state in self.theirs.state[self.weight].items():
            if name != "step":
                state[rows] = SETTINGS[self.kind].get("initial_accumulator_value", 0)

    def rows_of(self, keys):
        order = self.ids.argsort()
        places = order[torch.searchsorted(self.ids[order], keys[:, 1].contiguous())]
        return keys[:, 0] * len(self.ids) + places

    def state(self):
        return self.ours.state_dict()

    def check(self):
        state = self.state()
        rows = self.rows_of(state["keys"])
        assert len(self.ours) == len(rows) == len(rows.unique()) == int((self.changed > 0).sum())
        assert self.ours.steps == self.steps
        assert torch.equal(state["changed"], self.changed[rows])
        close(state["vectors"], self.weight[rows])
