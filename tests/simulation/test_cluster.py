"""A real scheduler and two worker processes, on loopback."""

import os
import socket

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit

distributed = pytest.importorskip("distributed")
DATA = pd.DataFrame({"y": np.random.default_rng(0).normal(1, 1, 20)})
QUIET = {"verbose": False, "checkpoint": False}


def model_of(simulator):
    return cogfit.BlackBox(simulator, priors={"mu": dist.Normal(0.0, 2.0)}, outcomes={"y": cogfit.Real()})


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.slow
def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    here, folder = os.getpid(), str(tmp_path)

    def simulator(rng, params, designs):
        if os.getpid() != here:
            with open(f"{folder}/calls", "a") as calls:
                calls.write(f"{os.getpid()}\n")
                if calls.tell() > 100 and not os.path.exists(f"{folder}/died"):
                    os.makedirs(f"{folder}/died", exist_ok=True)
                    os._exit(1)
        return {"y": rng.normal(params["mu"], 1, len(designs["trial"]))}

    alone, spread = (
        cogfit.fit(model_of(simulator), DATA, cogfit.Bolfi(80), workers=workers, **QUIET)
        for workers in (1, client.scheduler.address)
    )
    assert (tmp_path / "died").exists() and len(set((tmp_path / "calls").read_text().split())) >= 2
    pd.testing.assert_frame_equal(alone.summary(), spread.summary())


@pytest.mark.slow
def test_the_harness_gives_the_same_on_a_cluster(client, retention, tmp_path):
    class OneLag(cogfit.Policy):
        adaptive = False

        def start(self, seed):
            return None

        def propose(self, state):
            return {"lag": float(self.lag)}

        def observe(self, state, design, outcome):
            return None

        def arrays(self):
            return {"lag": np.array(self.lag)}

    class Method:
        def train(self, model, trials, run):
            open(f"{folder}/{os.getpid()}", "w").close()
            return self.restore(model, trials, {"lag": 1.0 + 9 * run.seed})

        def restore(self, model, trials, arrays):
            policy = OneLag(model, trials)
            policy.lag = arrays["lag"]
            return policy

    folder, contestants = str(tmp_path), {"own": (Method(), cogfit.SmcAbc(300))}
    alone, spread = (
        cogfit.compare(retention, contestants, trials=6, participants=3, seeds=2, workers=workers, **QUIET)
        for workers in (1, client)
    )
    assert len(list(tmp_path.glob("[0-9]*"))) > 1
    pd.testing.assert_frame_equal(alone.estimates, spread.estimates)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("cogfit.simulation.cluster.SECONDS_TO_CONNECT", 0.3)
    model = model_of(lambda rng, params, designs: {"y": rng.normal(size=20)})
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(cogfit.CogfitError, match=f"Cannot reach a Dask scheduler at '{address}'"):
            cogfit.fit(model, DATA, workers=address, **QUIET)
    with pytest.raises(cogfit.CogfitError, match="a number, or a scheduler's address"):
        cogfit.fit(model, DATA, workers="four", **QUIET)
