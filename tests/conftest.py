import os
import random
from pathlib import Path

import pytest
from hypothesis import settings

import cogfit

if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    # Left alone, each worker's JAX and BLAS would start a thread for every core, and they would fight.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(os.environ["PYTEST_XDIST_WORKER"][2:]) % len(cores)]})

# Most of the tests' time goes into compiling code that then runs once.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

settings.register_profile("cogfit", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("cogfit")


@pytest.fixture(scope="session", autouse=True)
def compile_once(tmp_path_factory):
    """Many tests build the same small model afresh."""
    import jax

    settings = {
        "jax_compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)  # for the commands and workers that tests start


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")


@pytest.fixture(autouse=True)
def repeatable_people(monkeypatch):
    """An `Experiment` with no seed draws one from the system, and a test would then pass or fail by chance."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published data sets, which are not ours to distribute, are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def retention():
    return cogfit.catalog.retention()


@pytest.fixture(scope="session")
def menu():
    return cogfit.catalog.menu_search()
