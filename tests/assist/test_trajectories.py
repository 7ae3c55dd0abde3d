import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit import assist
from cogfit.assist.trajectories import read_trajectories

episodes = st.lists(st.integers(0, 2), min_size=1, max_size=3)


@given(st.lists(st.lists(episodes, min_size=1, max_size=3), min_size=1, max_size=4), st.randoms())
def test_rows_in_any_order_give_each_agent_its_own_steps(toolbar, agents, random):
    rows = [
        (f"a{agent}", episode, 5 * step, toolbar.actions[action], agent, episode, step)
        for agent, own in enumerate(agents)
        for episode, actions in enumerate(own)
        for step, action in enumerate(actions)
    ]
    random.shuffle(rows)
    table = pd.DataFrame(rows, columns=["agent", "episode", "step", "action", "text", "tables", "figures"])
    found = read_trajectories(toolbar, table)
    for index, name in enumerate(found.agents):
        own = agents[int(name[1:])]
        states, actions = found.episodes(np.array([index]), np.arange(4)[None])
        order = list(table.loc[table["agent"] == name, "episode"].unique())
        assert actions[0].tolist() == [[*own[it], -1][:2] for it in order] + [[-1, -1]] * (4 - len(own))
        assert states["tables"][0, : len(own), 0].tolist() == order
        assert (states["text"] == int(name[1:])).all()


@pytest.fixture(scope="module")
def table(toolbar):
    return assist.record(toolbar, 3)


def test_a_file_as_people_save_it_reads_as_the_table_does(toolbar, table, tmp_path):
    ends = table[table["step"] == 2].assign(step=3, action="")
    both = pd.concat([table, ends])
    other = both.rename(columns={"agent": "user"}).rename(columns=str.title).assign(Action=both["action"].str.upper())
    (tmp_path / "logs.csv").write_text("Editor logs\n\n" + other.to_csv(index=False, sep=";", decimal=","))
    clean = read_trajectories(toolbar, table, True)
    found = read_trajectories(toolbar, tmp_path / "logs.csv", True, {"agent": "user"})
    np.testing.assert_equal(vars(found), vars(clean))
    assert [toolbar.goals[it] for it in found.goals] == list(table.groupby("agent")["goal"].first())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda it: it.drop(columns="tables"), "no column 'tables'"),
        (lambda it: it.assign(action="paint"), "'paint' is not allowed"),
        (lambda it: it.assign(text=it["text"].where(it.index != 4)), "text is missing"),
        (lambda it: it.assign(step=1), "repeats a step"),
        (lambda it: it.assign(goal=np.resize(["novelist", "designer"], len(it))), "second goal"),
        (lambda it: it, "at least 10 agents"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(toolbar, table, spoil, message):
    with pytest.raises(cogfit.DataError, match=message):
        assist.train(toolbar, "goals", trajectories=spoil(table))
