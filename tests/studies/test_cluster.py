"""Studies on Dask clusters, all on this machine."""

import threading
import time

import jax
import numpyro
import psutil
import pytest
from distributed import Client, LocalCluster
from numpyro.distributions import Normal

import biaslab as bl
from biaslab._core.devices import chosen_device
from tests.conftest import invoke, spawn
from tests.hand_written import NOISY

from .test_studies import difference_in_rates, same

pytestmark = pytest.mark.slow
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}


def test_a_cluster_that_loses_a_worker_gives_the_same_study(tmp_path):
    settings = {"n": 200, "replicates": 400, "seed": 0, "estimators": {"mine": difference_in_rates}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        victim, finished_at_kill = psutil.Process(cluster.workers[0].pid), []

        def kill_midway():
            while len(done := list(tmp_path.glob("replicates/*.parquet"))) < 10:
                time.sleep(0.01)
            victim.kill()
            finished_at_kill.append(len(done))

        threading.Thread(target=kill_midway, daemon=True).start()
        remote = bl.recover("linear", **settings, client=client, out=tmp_path, batch_size=5)
        assert finished_at_kill[0] < 80
        same(remote, bl.recover("linear", **settings))
        words = ["sbc", "linear", "--n", 50, "--replicates", 50, "--seed", 0, "--json"]
        assert (
            invoke(*words, "--scheduler", cluster.scheduler_address).stdout == invoke(*words).stdout
        )


@pytest.mark.smoke
def test_estimators_that_use_numpyro_take_turns_on_a_threaded_worker():
    def traces(table):
        with numpyro.handlers.trace() as sites, numpyro.handlers.seed(rng_seed=0):
            time.sleep(0.02)
            numpyro.sample("noise", Normal())
        return {"gamma": len(sites)}

    settings = {"n": 50, "replicates": 24, "seed": 0, "estimators": {"mine": traces}}
    with (
        LocalCluster(n_workers=1, threads_per_worker=4, **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        remote = bl.recover(NOISY, **settings, client=client, batch_size=2)
    assert remote.warnings == []
    same(remote, bl.recover(NOISY, **settings))


@pytest.mark.parametrize("platform", ["cpu", None])
def test_workers_are_told_the_kind_of_device_that_was_chosen(platform):
    def told(table):
        return {"gamma": float(chosen_device() == "cpu")}

    settings = {"estimators": {"told": told}, "fit": False, "replicates": 2, "seed": 0}
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOCAL) as cluster,
        Client(cluster) as client,
        jax.default_device(platform and jax.devices(platform)[1]),
    ):
        study = bl.recover("linear", 50, **settings, client=client)
    assert set(study.replicates["mean"]) == {platform == "cpu"}


def test_an_evaluation_on_a_cluster_is_the_same_study():
    classifiers = {"mitigated": "equalized_odds", "rule": lambda X: X.X1 > 0}
    settings = {"classifiers": classifiers, "replicates": 4, "population_rows": 2000, "seed": 0}
    process = bl.with_label_noise(NOISY)
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        remote = bl.evaluate(process, 300, **settings, client=client, batch_size=2)
    same(remote, bl.evaluate(process, 300, **settings))


def test_a_lost_scheduler_is_one_message_and_the_study_resumes(tmp_path):
    words = ["recover", "linear", "--n", 50, "--batch-size", 2, "--seed", 0, "--out", tmp_path]
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL)
    with spawn(*words, "--replicates", 20_000, "--scheduler", cluster.scheduler_address) as run:
        while run.poll() is None and len(list(tmp_path.glob("replicates/*.parquet"))) < 3:
            time.sleep(0.01)
        cluster.scheduler.loop.add_callback(cluster.scheduler.close)
        _, errors = run.communicate(timeout=120)
    cluster.close()
    assert run.returncode == 2
    assert errors.splitlines() == [errors.strip()]
    assert "scheduler was lost" in errors
    assert invoke(*words, "--replicates", 10).exit_code == 0
