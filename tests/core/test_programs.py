"""XLA's options, and the bound on compiled code."""

import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend

from biaslab._core import programs
from biaslab._core.devices import chosen_platform
from biaslab._core.runtime import compiled
from tests.conftest import compilations

pytestmark = pytest.mark.smoke
MOST = 4


def test_an_option_that_xla_has_dropped_is_left_out_and_the_others_kept(monkeypatch):
    options, jit, used = dict(programs.COMPILER_OPTIONS), jax.jit, []
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_vanished"):
        jit(abs, compiler_options={"xla_vanished": 1})(-1)

    def noting(function, compiler_options):
        used.append(compiler_options)
        return jit(function, compiler_options=compiler_options)

    monkeypatch.setitem(programs.COMPILER_OPTIONS, "xla_vanished", 1)
    monkeypatch.setattr(jax, "jit", noting)
    assert compiled(abs)(-1) == 1
    assert used[-1] == options


@pytest.fixture
def held(monkeypatch):
    """A function that counts the programs made since, under a small bound that spares the rest."""
    monkeypatch.setattr(programs, "_programs", type(programs._programs)())
    monkeypatch.setattr(programs, "MOST_PROGRAMS", MOST)
    compiled(abs)(-1)
    programs._programs.clear()
    backend = get_backend(chosen_platform() or "cpu")
    before = backend.live_executables()
    return lambda: sum(program not in before for program in backend.live_executables())


def test_many_functions_keep_only_the_programs_used_last(held):
    def adding(step):
        return compiled(lambda x: x + step)

    favourite, *others = map(adding, range(3 * MOST))
    favourite(1)
    with compilations() as seen:
        for step, function in enumerate(others, 1):
            assert (function(1), favourite(1)) == (1 + step, 1)
    assert (len(seen), held()) == (len(others), MOST)
    assert others[0](2) == 3


def test_many_shapes_of_one_function_do_not_pile_up(held):
    total = compiled(lambda x: x.sum())
    for size in range(1, 3 * MOST):
        assert total(np.ones(size)) == size
        assert held() <= MOST
