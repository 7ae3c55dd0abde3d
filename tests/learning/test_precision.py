"""A GPU rounds a matrix product's inputs unless the program says otherwise, so these tests read the programs."""

import os
import subprocess
import sys
from pathlib import Path

LOAD_EACH_KIND = """
import jax

before = dict(jax.config.values)
import cogfit
from tests import toys
from tests.assist.test_teammates import guessing

cogfit.Experiment(cogfit.load("analyst", cogfit.catalog.mouse_pointing())).ask()
cogfit.load("tests/inference/estimator_1.cogfit", toys.line(likelihood=False))
cogfit.load("tests/inference/likelihood_1.cogfit", toys.racer())
cogfit.assist.load("tests/assist/assistant_1.cogfit", guessing).start().act(0)
changed = [name for name, value in before.items() if jax.config.values[name] != value]
assert not changed, changed
"""


def test_stored_networks_run_in_full_precision_and_no_global_setting_changes(tmp_path):
    environment = os.environ | {"JAX_DUMP_IR_TO": str(tmp_path)}
    subprocess.run([sys.executable, "-c", LOAD_EACH_KIND], env=environment, cwd=Path(__file__).parents[2], check=True)
    lines = [line for program in tmp_path.glob("*.mlir") for line in program.read_text("utf-8").splitlines()]
    products = [line for line in lines if "stablehlo.dot_general" in line and "f32" in line]
    assert len(products) > 20
    assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []
