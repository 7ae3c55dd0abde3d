import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.evaluation.inferring import as_data
from cogfit.simulation.stepping import History
from tests import toys


@pytest.mark.parametrize("kind", ["independent", "learner"])
def test_a_simulated_session_becomes_the_data_that_its_table_is_read_as(kind):
    seen = np.array([False, True, True, False, True, True])
    if kind == "learner":
        model, designs = toys.learner(), {"block": np.int32([1, 2, 1, 2, 1, 3])}
        outcomes = {"choice": np.int32([1, 0, 1, 1, 0, 1]), "reward": np.int32([1, 0, 0, 1, 1, 1])}
    else:
        model, designs = toys.line(), {"x": np.float32([0.5, -1, 1, 0, 0.25, 0])}
        outcomes = {"y": np.float32([1, 2, 3, 4, 5, 6])}
    table = pd.DataFrame(outcomes).where(pd.Series(seen), axis=0).assign(**designs)
    expected = cogfit.read(model, table, allow_lost=True).datasets[0]
    data = as_data(toys.Stairs(model, 6, 1.0), History(designs, outcomes, seen).take(np.newaxis), [0])
    for name in ("schedule", "outcomes", "scored", "order"):
        np.testing.assert_equal(getattr(data.datasets[0], name), getattr(expected, name))
    assert data.adaptive
