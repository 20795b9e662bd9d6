"""How every benchmark row is measured and reported."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass
class Race:
    """One piece of work, for jaxridge and for each peer."""

    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    # Given our answer, a peer's name and its answer, whether the two agree.
    agree: Callable[[Any, str, Any], bool]
    flops: float | None = None  # of the dense products and factorisations that the job needs


@dataclass
class Row:
    name: str
    first_call: float
    seconds: float
    peers: dict[str, float]
    agrees: dict[str, bool]
    peak_megabytes: float
    flops: float | None

    @property
    def ratio(self) -> float | None:
        """How many times faster than the best peer."""
        return min(self.peers.values()) / self.seconds if self.peers else None


def run(race: Race, repeats: int = 3) -> Row:
    """Warm everyone once, then time them in turns and keep the best of each."""
    first_call, answer = _timed(race.ours)
    agrees = {name: bool(race.agree(answer, name, peer())) for name, peer in race.peers.items()}
    entrants = {"": race.ours} | race.peers
    rounds = [{name: _timed(work)[0] for name, work in entrants.items()} for _ in range(repeats)]
    best = {name: min(times[name] for times in rounds) for name in entrants}
    return Row(race.name, first_call, best.pop(""), best, agrees, _peak(race.ours), race.flops)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.15)  # BLAS threads spin for a while after a call, at the next entrant's cost
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def _peak(work: Callable[[], Any]) -> float:
    """The largest resident size of this process and its new children during `work`, in MB."""
    process, finished, sizes = psutil.Process(), threading.Event(), []
    earlier = set(process.children())

    def watch() -> None:
        while not sizes or not finished.wait(0.005):
            try:
                watched = set(process.children()) - earlier or {process}
                sizes.append(sum(member.memory_info().rss for member in watched))
            except psutil.Error:
                continue

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        finished.set()
        watcher.join()
    return max(sizes) / 1e6
