"""Sums and joins equal NumPy's, over types, shapes and layouts."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from arrays import (
    COMMANDS,
    JOIN,
    SUMS,
    TYPES,
    assert_same,
    check,
    expected,
    random_array,
    refusal,
    result,
    save,
)

SHARED = Path(
    os.environ.get("GPUVEC_NPY_FILES")
    or Path(os.environ.get("GPUVEC_SRCDIR", "."), "../shared/npy")
)


@pytest.mark.parametrize("command", SUMS)
@pytest.mark.parametrize("dtype", [*TYPES.values(), "c8", "c16"], ids=str)
def test_every_type_sums_in_both_layouts(target, tmp_path, command, dtype):
    arrays = [random_array(i, (67, 131), dtype, order) for i, order in enumerate("CFC")]
    check(target, command, tmp_path, arrays)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("shape", "orders"),
    [
        ((5_000_003,), "CC"),
        ((1500, 2100), "FF"),
        ((300, 9000), "CF"),
        ((300, 9000), "FFC"),
        ((2, 1_300_000), "FC"),
        ((1_300_000, 2), "CF"),
        ((140, 1, 110, 170), "FC"),
        ((3, 500, 7, 90, 3), "CFF"),
    ],
    ids=str,
)
def test_arrays_of_many_tiles(target, tmp_path, command, shape, orders):
    arrays = [random_array(i, shape, "i4", order) for i, order in enumerate(orders)]
    check(target, command, tmp_path, arrays)


@pytest.mark.parametrize("command", COMMANDS)
def test_types_layouts_and_byte_orders_all_mixed(target, tmp_path, command):
    kinds = ["i1", "u1", ">i2", "f2", ">f4", "f4", "f4", "f4", "f4", "u4", ">f8"]
    arrays = [random_array(i, (70, 8300), kind, "FC"[i % 2]) for i, kind in enumerate(kinds)]
    check(target, command, tmp_path, arrays)


@pytest.mark.parametrize("seed", range(90))
def test_random_cases(cpu, tmp_path, seed):
    rng = np.random.default_rng(seed)
    command = COMMANDS[seed % 3]
    shape = [int(n) for n in rng.choice([1, 2, 3, 7, 17], rng.integers(1, 6))]
    arrays = []
    for _ in range(rng.integers(2, 7)):
        dtype = rng.choice(list(TYPES.values())).newbyteorder(rng.choice(["<", ">"]))
        if command == JOIN:
            shape[0] = int(rng.integers(0, 9))
        arrays.append(random_array(rng, shape, dtype, rng.choice(["C", "F"])))
    check(cpu, command, tmp_path, arrays)


def test_every_pair_of_types_is_promoted(cpu, tmp_path):
    for pair in itertools.combinations(["?", *TYPES.values()], 2):
        arrays = [random_array(1, (600,), dtype) for dtype in pair]
        check(cpu, JOIN, tmp_path, arrays)


def test_every_f16_widens_exactly(cpu, tmp_path):
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    check(cpu, JOIN, tmp_path, [halves, np.zeros(1, "f4")])


def test_a_sum_promotes_pair_by_pair_and_a_join_all_at_once(cpu, tmp_path):
    arrays = [np.array([100], dtype) for dtype in ("i1", "u1", "f2")]
    assert check(cpu, SUMS[0], tmp_path, arrays).dtype == "f4"
    assert check(cpu, JOIN, tmp_path, arrays).dtype == "f2"
    arrays = [np.array([100], dtype) for dtype in ("i1", "i1", "f8")]
    assert check(cpu, SUMS[0], tmp_path, arrays)[0] == -56 + 100


@pytest.mark.parametrize("command", SUMS)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 1), (2,) * 18, (1,) * 31], ids=str)
def test_sums_of_odd_shapes(cpu, tmp_path, command, shape):
    arrays = [random_array(1, shape, "f4"), random_array(2, shape, "i8", "F")]
    check(cpu, command, tmp_path, arrays)


@pytest.mark.parametrize("dtype", ["?", ">c8", "c16"])
def test_joins_of_bool_and_complex(cpu, tmp_path, dtype):
    arrays = [random_array(rows, (rows, 5), dtype, "F") for rows in (3, 0, 40)]
    check(cpu, JOIN, tmp_path, arrays)


def test_an_empty_join(target, tmp_path):
    check(target, JOIN, tmp_path, [np.zeros((0, 1 << 33), "u1")] * 2)


def test_a_sum_of_fortran_arrays_stays_one(cpu, tmp_path):
    arrays = [random_array(i, (4, 5), "f8", "F") for i in range(2)]
    assert np.isfortran(check(cpu, SUMS[0], tmp_path, arrays))


@pytest.mark.parametrize(
    ("command", "arrays", "cause"),
    [
        (SUMS[0], [np.ones(3), np.ones(4)], "1.npy: the shape (4,) does not match the (3,) of"),
        (SUMS[1], [np.ones((3, 1)), np.ones(3)], "(3,) does not match the (3, 1)"),
        (SUMS[0], [np.ones(3), np.ones(())], "() does not match the (3,)"),
        (SUMS[0], [np.ones(3, "?")] * 2, "0.npy: holds bool"),
        (SUMS[0], [np.ones(3, "c8"), np.ones(3, "c16")], "c128 cannot be added to the c64"),
        (JOIN, [np.ones(3), np.ones(3, "c16")], "c128 cannot be joined to the f64"),
        (JOIN, [np.ones((2, 3)), np.ones((2, 4))], "(2, 4) does not match the (2, 3)"),
        (JOIN, [np.ones((2, 3)), np.ones(3)], "(3,) does not match the (2, 3)"),
        (JOIN, [np.ones(3), np.ones(())], "1.npy: is a scalar"),
        (JOIN, [np.ones((1 << 58, 0), "u1")] * 2, "past the limit"),
    ],
)
def test_inputs_that_do_not_match(cpu, tmp_path, command, arrays, cause):
    assert cause in refusal(cpu, command, *save(tmp_path, arrays))


@pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} does not exist")
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "names",
    [
        ("npyz/c-order", "npyz/f-order"),
        ("npyz/plain", "npyz/plain"),
        ("xtensor/double.le", "xtensor/double_fortran.le"),
        ("xtensor/int.le", "xtensor/unsignedlong.le", "xtensor/unsignedlong_fortran.le"),
    ],
    ids=lambda names: names[0],
)
def test_other_projects_files(target, tmp_path, command, names):
    paths = [SHARED / f"{name}.npy" for name in names]
    found = result(target, command, tmp_path, *paths)
    assert_same(found, expected(command, [np.load(path) for path in paths]))


@pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} does not exist")
def test_other_projects_files_that_cannot_be_summed(cpu, tmp_path):
    paths = sorted(SHARED.glob("xtensor/bool*.npy"))
    found = result(cpu, JOIN, tmp_path, *paths)
    assert_same(found, np.concatenate([np.load(path) for path in paths]))
    for name, cause in ("pickle", "pickled"), ("structured", "structured"), ("unicode", "strings"):
        assert cause in refusal(cpu, JOIN, SHARED / f"npyz/{name}.npy").split(".npy: ")[1]
