import time

from benchmarks import sweeps, timing
from benchmarks.__main__ import line


def test_a_peer_with_another_answer_is_named_and_is_not_the_best():
    peers = {"wrong": lambda: 2, "right": lambda: time.sleep(0.01) or 1}
    row = timing.run(timing.Race("work", lambda: 1, peers, int.__eq__), repeats=1)
    assert row.best_peer == "right"
    assert "differs from wrong" in line(row, gflops=100)


def test_the_row_for_bounds_agrees_with_its_peer():
    race = next(race for race in sweeps.races(quick=True) if race.name.startswith("bounds"))
    assert race.agree(race.ours(), race.peers["NumPy"]())
