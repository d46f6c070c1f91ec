import json

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from scipy.special import ndtr

import biaslab as bl
from biaslab.simulation.tables import Simulation
from tests.conftest import PROCESSES, compilations

# Each column of 3,000 rows, which span three blocks, summed with a different weight for each row
PINNED = {
    "linear": [-2.236, -23.939, 14.02, 14.289, 46.405, -15.241, -15.13],
    "nonlinear": [-2.236, -42.342, -44.509, -23.722, -15.395, 1.783],
    "noisy": [-2.236, -23.939, 14.02, 14.289, 46.405, -15.241, -28.3],
    "mismeasured": [-2.236, -36.61, -34.03, 29.864, 13.747, -39.73, -25.451],
    "selected": [-2.236, -23.939, 14.02, 14.289, 46.405, -15.241, -8.694, -15.06],
    "intersectional": [-2.236, 10.562, -23.939, 14.02, 14.289, 46.405, -15.241, -27.287],
    "linear+noise": [-2.236, -23.939, 14.02, 14.289, 46.405, -15.241, -41.903],
}


@pytest.mark.smoke
@pytest.mark.parametrize("name", PINNED)
def test_the_stream_is_pinned(name):
    """Stored studies depend on these numbers. To change them, raise STREAM_VERSION."""
    table = bl.simulate(name, 3000, seed=2**40 + 7).to_numpy(float)
    np.testing.assert_allclose(np.cos(np.arange(3000) ** 2) @ table, PINNED[name], atol=1e-3)


@given(st.sampled_from(PROCESSES), st.integers(1, 70_000), st.integers(0, 2**63 - 1))
def test_first_rows_are_the_same_at_any_n(name, n, seed):
    assert bl.simulate(name, n, seed=seed).equals(bl.simulate(name, 70_000, seed=seed).head(n))


@pytest.mark.smoke
@given(st.integers(1, 40), st.integers(50, 5000))
def test_rows_are_the_same_at_any_batch_size(batches, size):
    n = batches * size - 7
    parts = list(bl.simulate_batches("noisy", n, batch_size=size, seed=1))
    assert list(map(len, parts)) == [size] * (batches - 1) + [size - 7]
    pd.testing.assert_frame_equal(pd.concat(parts), bl.simulate("noisy", n, seed=1))


def test_noise_is_shared_between_settings_and_processes():
    linear = bl.simulate("linear", seed=3)
    assert bl.simulate("noisy", q0=0, q1=0, seed=3).equals(linear)
    assert (bl.simulate("noisy", q0=1, q1=1, seed=3).Y == 1 - linear.Y).all()
    assert bl.simulate("noisy", latent=True, seed=3).Y_clean.equals(linear.Y)
    assert bl.simulate("linear", d=1, seed=3).equals(linear[["A", "X1", "Y"]])
    shifted = bl.simulate("linear", mu_gap=2.5, seed=3)
    np.testing.assert_allclose(shifted.X1 - linear.X1, 2 * linear.A, atol=1e-6)
    assert not bl.simulate("linear", seed=4).equals(linear)


def test_the_callers_jax_settings_neither_matter_nor_change():
    expected, before = bl.simulate("nonlinear", seed=5), dict(jax.config.values)
    with (
        jax.enable_x64(True),
        jax.default_prng_impl("rbg"),
        jax.threefry_partitionable(False),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        assert bl.simulate("nonlinear", seed=5).equals(expected)
        assert bl.fit("nonlinear", expected, seed=0).warnings == []
    assert dict(jax.config.values) == before


def test_a_new_size_or_value_compiles_nothing():
    bl.simulate("noisy", 10)
    with compilations() as seen:
        bl.simulate("noisy", 1)
        bl.simulate("noisy", 300_000, gamma=-1, q0=0, share=1)
        assert not seen
        bl.simulate("noisy", d=17)
        assert seen


def test_a_drawn_seed_is_recorded():
    table = bl.simulate("linear")
    assert bl.simulate("linear", seed=table.attrs["biaslab"]["seed"]).equals(table)


@pytest.mark.smoke
def test_tables_can_be_edited():
    table = bl.simulate("linear", seed=0)
    table.loc[0, "X1"] = 50
    table.columns.name = "mine"
    assert table.X1[0] == 50
    assert bl.simulate("linear", seed=0).columns.name is None


@pytest.mark.parametrize("name", PROCESSES)
def test_extras_change_no_row_and_never_leak(name):
    plain = bl.simulate(name, seed=6)
    full = bl.simulate(name, seed=6, latent=True, probability=True, twins=True)
    pd.testing.assert_frame_equal(full[plain.columns], plain, atol=1e-5)
    X, y, sensitive = bl.to_sklearn(name, full)
    assert [sensitive.name, *X, y.name] == list(plain)
    assert list(bl.fit(name, full, seed=0).data) == ["A", "X", "Y"]


def test_the_true_label_is_given_only_on_request():
    table = bl.simulate("noisy", latent=True, seed=6)
    assert bl.to_sklearn("noisy", table, clean=True)[1].equals(table.Y_clean)
    with pytest.raises(bl.InputError, match="`clean_outcome=`"):
        bl.to_sklearn("linear", table, clean=True)


def test_twins_keep_their_noise():
    table = bl.simulate("noisy", 5000, q0=0.2, q1=0.2, twins=True, latent=True, seed=7)
    step = table.A_twin - table.A
    assert set(step) == {-1, 1}
    np.testing.assert_allclose(table.X1_twin - table.X1, 0.5 * step, atol=1e-6)
    assert ((table.Y_clean_twin - table.Y_clean) * step >= 0).all()
    assert (table.Y ^ table.Y_clean).equals(table.Y_twin ^ table.Y_clean_twin)
    table = bl.simulate("nonlinear", twins=True, latent=True, seed=7)
    assert table.U.equals(table.U_twin)
    np.testing.assert_allclose(table.X1_twin - table.X1, 1.5 * (table.A_twin - table.A), atol=1e-5)


def test_probabilities_and_share():
    table = bl.simulate("noisy", 100_000, share=0.2, probability=True, seed=8)
    clean, q = ndtr(table.X1 + 0.5 * table.A), np.where(table.A, 0.25, 0.1)
    np.testing.assert_allclose(table.p_Y_clean, clean, atol=1e-6)
    np.testing.assert_allclose(table.p_Y, q + (1 - 2 * q) * clean, atol=1e-6)
    assert abs(table.A.mean() - 0.2) < 4 * (0.16 / len(table)) ** 0.5


@pytest.mark.smoke
def test_files_hold_the_same_rows_and_the_settings(tmp_path):
    expected = bl.simulate("noisy", 3000, gamma=0.8, seed=9)
    for suffix in ("csv", "parquet"):
        bl.simulate_to_file("noisy", tmp_path / f"t.{suffix}", 3000, gamma=0.8, seed=9)
    assert pd.read_csv(tmp_path / "t.csv").astype(expected.dtypes).equals(expected)
    assert pd.read_parquet(tmp_path / "t.parquet").equals(expected)
    stored = json.loads(parquet.read_schema(tmp_path / "t.parquet").metadata[b"biaslab"])
    assert stored.items() >= {"process": "noisy", "gamma": 0.8, "seed": 9, "n": 3000}.items()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(self):
        yield self.frame(0, 5)
        raise OSError(28, "No space left on device")

    (path := tmp_path / "t.csv").write_text("precious")
    monkeypatch.setattr(Simulation, "batches", fill_the_disk)
    with pytest.raises(bl.InputError, match="No space left"):
        bl.simulate_to_file("linear", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("linaer", {}, "'linaer'.*'linear'"),
        ("linear", {"q0": 0.1}, "'q0'.*'gamma'"),
        ("linear", {"mu_gap": -0.1}, "mu_gap.*-0.1"),
        ("linear", {"gamma": np.nan}, "gamma.*nan"),
        ("linear", {"gamma": "1"}, "gamma.*'1'"),
        ("noisy", {"q1": 1.5}, "q1.*1.5"),
        ("nonlinear", {"a_scale": 0}, "a_scale.*greater than 0"),
        ("linear", {"n": 0}, "n must.*0"),
        ("linear", {"n": 2.5}, "n must.*2.5"),
        ("linear", {"d": 0}, "d must.*0"),
        ("linear", {"seed": -1}, "seed.*-1"),
        ("linear", {"n": 10**12}, "memory.*simulate_batches"),
    ],
)
def test_bad_input(name, arguments, message):
    with pytest.raises(bl.InputError, match=message):
        bl.simulate(name, **arguments)
