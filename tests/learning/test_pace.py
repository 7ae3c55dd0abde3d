import numpy as np
import pytest

from cogfit.learning import loop, pace, supervised


def run(monkeypatch, score, seconds=1e9, iterations=10**6, stop_at=None, checkpoint=False):
    """Training whose every step takes one second of a made-up clock."""
    clock, rates = [0.0], []
    monkeypatch.setattr(pace.time, "monotonic", lambda: clock[0])
    timer = pace.Pace(seconds, iterations, 0.0, 80, 160)

    def step(state, iteration):
        if iteration == stop_at:
            raise KeyboardInterrupt
        clock[0] += 1
        rates.append(timer.rate)
        return state + timer.rate, {"score": score(iteration)} | timer.record()

    total, history = loop.train(
        np.zeros(()), step, iterations, identity="a", checkpoint=checkpoint, verbose=False, done=timer.done
    )
    return timer.reason, len(history), float(total), rates


def test_training_stops_when_it_levels_off_and_not_while_it_improves(monkeypatch):
    reason, count, *_ = run(monkeypatch, lambda step: 1 - np.exp(-step / 100), iterations=9000)
    assert reason == "levelling off" and 900 < count < 1400
    assert run(monkeypatch, lambda step: np.log1p(step), iterations=900)[:2] == ("its budget", 900)


def test_a_time_limit_holds_and_the_same_budget_repeats_the_run(monkeypatch):
    reason, count, _, rates = run(monkeypatch, float, seconds=300)
    assert reason == "its time limit" and 280 < count <= 300 and rates[0] == 1 and rates[-1] < 0.02
    assert run(monkeypatch, float, iterations=count)[3] == rates


@pytest.mark.parametrize("stop_at", [50, 250])
def test_an_interrupted_run_ends_as_if_it_had_never_stopped(stop_at, monkeypatch, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(monkeypatch, float, seconds=300, stop_at=stop_at, checkpoint=tmp_path)
    resumed, whole = (run(monkeypatch, float, seconds=300, checkpoint=it) for it in (tmp_path, False))
    assert resumed[:3] == pytest.approx(whole[:3]) and len(resumed[3]) == whole[1] - stop_at


def test_with_no_time_limit_a_busy_machine_learns_what_an_idle_one_does(monkeypatch):
    def learned(seconds_a_batch):
        clock = [0.0]
        monkeypatch.setattr(pace.time, "monotonic", lambda: clock[0])

        def batches(rng, count):
            clock[0] += count * seconds_a_batch
            return rng.normal(3.0, 1.0, (count, 8)).astype("f")

        task = supervised.TrainingTask(lambda weights, batch: -((batch - weights["mean"]) ** 2), batches, [], None)
        quiet = {"identity": "a", "checkpoint": False, "label": "", "verbose": False}
        return supervised.learn({"mean": np.zeros(1, "f")}, task, started=0.0, seconds=None, seed=0, **quiet)

    monkeypatch.setattr(supervised, "USUAL_UPDATES", 320)
    idle, busy = learned(0.001), learned(100.0)
    assert idle[1] == busy[1] == 320 and idle[0]["mean"] == busy[0]["mean"] > 0
