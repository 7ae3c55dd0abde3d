from pathlib import Path

import pytest
from hypothesis import settings

import cogfit

settings.register_profile("cogfit", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("cogfit")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")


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
