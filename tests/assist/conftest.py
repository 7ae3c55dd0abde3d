import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "toolbar.py"


@pytest.fixture(scope="session")
def toolbar():
    return runpy.run_path(str(EXAMPLE))["task"]
