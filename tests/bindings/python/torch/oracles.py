"""For the model test: each growing module beside the plain PyTorch that must give the same."""

import copy

import torch
from gpuvec.torch import Embedding, Parameters
from support import DEVICE

WIDTH = 2
IDS = torch.tensor([-(2**63), -1, 0, 2**63 - 1, *range(1 << 40, (1 << 40) + 20)], device=DEVICE)


def random_rows(chance, *shape):
    numbers = [chance.uniform(-1, 1) for _ in range(torch.Size(shape).numel())]
    return torch.tensor(numbers, device=DEVICE).view(shape)


def indices(numbers):
    return torch.tensor(numbers, dtype=torch.int64, device=DEVICE)


class Oracle:
    """`tensors` are plain parameters. `keys` says what each row of the growing module stands for."""

    def saved(self):
        return copy.deepcopy(vars(self))

    def start_of(self, key):
        return self.optimizer.defaults.get("initial_accumulator_value", 0) if key == "sum" else 0

    def state_of(self, place):
        return self.optimizer.state.get(self.tensors[place], {})


class ParametersOracle(Oracle):
    """With torch.cat and masks, and new parameters each time."""

    sparse = False

    def __init__(self, chance):
        self.masks = ()  # A row is known by its place, and by the masks so far.
        self.tensors = [t.requires_grad_() for t in self.new_rows(chance, 3).values()]

    @property
    def keys(self):
        return [(self.masks, row) for row in range(len(self.tensors[0]))]

    def new_rows(self, chance, count):
        return {"x": random_rows(chance, count, WIDTH), "y": random_rows(chance, count)}

    def new_module(self):
        return Parameters(dict(zip("xy", self.tensors)))

    def in_rows(self, tensor):
        return tensor

    def choose(self, chance):
        return indices([chance.randrange(len(self.keys)) for _ in range(3)] if self.keys else [])

    @staticmethod
    def look_up(module, rows, training=True):
        return module["x"][rows] * module["y"][rows, None]

    def expect(self, rows, training=True):
        return self.look_up(dict(zip("xy", self.tensors)), rows)

    def growth(self, chance):
        """What adds rows to a module, and what then adds them here."""
        rows = self.new_rows(chance, chance.randrange(4))
        return lambda module: module.append(rows), lambda _: self.append(list(rows.values()))

    def append(self, rows):
        self.change(
            lambda place, old: torch.cat([old, rows[place]]),
            lambda place, old, start: torch.cat([old, torch.full_like(rows[place], start)]),
        )

    def admit(self, module, rows):
        pass

    def keep(self, mask):
        self.masks += () if all(mask) else (tuple(mask),)
        mask = torch.tensor(mask, dtype=torch.bool, device=DEVICE)
        self.change(lambda _, old: old[mask], lambda _, old, start: old[mask])

    def load(self, saved):
        """The tensors alone. Rows that are there already keep their gradient and state."""
        shared = len(set(self.keys) & set(_keys_in(saved)))

        def carried(place, old, start):
            return torch.cat(
                [old[:shared], torch.full_like(saved["tensors"][place][shared:], start)]
            )

        self.change(lambda place, _: saved["tensors"][place].detach().clone(), carried)
        self.masks = saved["masks"]

    def change(self, of_tensor, of_rest):
        for place, old in enumerate(self.tensors):
            new = of_tensor(place, old.detach()).requires_grad_()
            new.grad = None if old.grad is None else of_rest(place, old.grad, 0)
            self.optimizer.state[new] = {
                key: of_rest(place, part, self.start_of(key)) if part.dim() else part
                for key, part in self.optimizer.state.pop(old, {}).items()
            }
            self.tensors[place] = self.optimizer.param_groups[0]["params"][place] = new

    def widened(self, gradient):
        """The gradient of a parameter from before some growth."""
        more = gradient.new_zeros(len(self.keys) - len(gradient), *gradient.shape[1:])
        return torch.cat([gradient, more])


def _keys_in(saved):
    return [(saved["masks"], row) for row in range(len(saved["tensors"][0]))]


class EmbeddingOracle(Oracle):
    """A table with a row for every id. A key is an id's place in IDS."""

    def __init__(self, chance):
        self.sparse, self.keys = chance.random() < 0.5, []
        self.init = chance.choice([torch.nn.init.normal_, torch.nn.init.uniform_])
        self.tensors = [torch.zeros(len(IDS), WIDTH, device=DEVICE, requires_grad=True)]

    def new_module(self):
        return Embedding(WIDTH, device=DEVICE, sparse=self.sparse, init=self.init)

    def in_rows(self, tensor):
        return tensor.to_dense()[indices(self.keys)]

    def choose(self, chance):
        return indices([chance.randrange(len(IDS)) for _ in range(3)])

    @staticmethod
    def look_up(module, keys, training=True):
        return module.train(training)(IDS[keys])

    def expect(self, keys, training=True):
        known = torch.isin(keys, indices(self.keys))
        found = torch.nn.functional.embedding(keys[known], self.tensors[0], sparse=self.sparse)
        return found.new_zeros(len(keys), WIDTH).index_put((known,), found)

    def growth(self, chance):
        keys = self.choose(chance)
        return lambda module: self.look_up(module, keys), lambda module: self.admit(module, keys)

    def admit(self, module, keys, *, in_order=True):
        """New ids take the values that the module drew for them."""
        new = [key for key in dict.fromkeys(keys.tolist()) if key not in self.keys]
        if not in_order:
            new.sort(key=lambda key: module.ids.tolist().index(IDS[key].item()))
        self.tensors[0].data[indices(new)] = module.weight.detach()[len(self.keys) :]
        self.start_afresh(new)
        self.keys = self.keys + new

    def keep(self, mask):
        self.keys = [key for key, kept in zip(self.keys, mask) if kept]

    def load(self, saved):
        self.start_afresh(list(set(saved["keys"]) - set(self.keys)))
        self.tensors[0].data.copy_(saved["tensors"][0])
        self.keys = saved["keys"]

    def start_afresh(self, keys):
        def cleared(tensor, start):
            if not tensor.is_sparse:
                return tensor.index_fill(0, indices(keys), start)
            rows, values = tensor.coalesce().indices(), tensor.coalesce().values()
            kept = ~torch.isin(rows[0], indices(keys))
            return torch.sparse_coo_tensor(
                rows[:, kept], values[kept], tensor.shape, check_invariants=True
            )

        table, state = self.tensors[0], self.state_of(0)
        table.grad = None if table.grad is None else cleared(table.grad, 0)
        rows = [key for key, part in state.items() if torch.is_tensor(part) and part.dim()]
        state.update({key: cleared(state[key], self.start_of(key)) for key in rows})

    def widened(self, gradient):
        return gradient
