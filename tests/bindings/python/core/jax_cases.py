"""With JAX, on the CPU or a GPU."""

import gc
import time
import weakref

import gpuvec
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import DEVICE, holding


@jax.jit
def slowly(x, value):
    """Fills x with the value, after a long computation that XLA cannot leave out."""
    x = jax.lax.fori_loop(0, 50, lambda _, x: jnp.tanh(x @ x), x, unroll=True)
    return jnp.where(x > 2, x, value)


def test_a_result_that_is_still_being_computed():
    side = 128 if DEVICE == "cpu" else 4096
    x = jnp.ones((side, side))
    array = gpuvec.Array(x.dtype, (side,), device=x.device)
    for value in range(1, 5):
        array.append(slowly(x, float(value)))  # freed at once, and its memory used again
    assert (array.read().reshape(4, -1) == np.arange(1, 5)[:, None]).all()


def test_appended_rows_may_be_donated():
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    x, array = jnp.zeros(1 << 20), gpuvec.Array("f4", (1 << 20,), device=DEVICE)
    for _ in range(20):
        array.append(x)
        x = step(x)
    assert (array.read() == np.arange(20)[:, None]).all()


@pytest.mark.parametrize("take", [jnp.from_dlpack, jnp.asarray])
def test_a_view_keeps_the_array(take):
    array = holding(np.arange(1000, dtype="i4"))
    view, alive = take(array), weakref.ref(array)
    del array
    gpuvec.empty_cache()
    assert alive()
    assert int(view.sum()) == 499500
    del view
    for _ in range(500):
        if not alive():
            break
        jnp.ones(1).block_until_ready()  # JAX frees in batches
        gc.collect()
        time.sleep(0.01)
    assert not alive()


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e4m3fn])
def test_small_floats_and_masks(dtype):
    values = jnp.arange(8).reshape(4, 2)
    array = gpuvec.Array(dtype, (2,), device=DEVICE)
    array.append(values.astype(dtype), where=values[:, 0] > 2)
    view = jnp.from_dlpack(array)
    assert view.dtype == dtype
    assert view.astype(int).tolist() == [[4, 5], [6, 7]]
