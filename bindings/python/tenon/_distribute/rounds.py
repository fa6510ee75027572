"""Running a stretch of steps. The driver only hands on references: Ray moves the data."""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import ray

from tenon._distribute.messages import Report
from tenon._distribute.processes import Pool

# Takes a step and the reports of the workers that ran it. The first lookups have the step -1.
Listener = Callable[[int, list[Report]], None]
# Keeps the driver out of the way of the steps, which never wait for it to submit them.
_STEPS_AHEAD = 3


class Rounds:
    """In a round, a worker sends its gradients with its next keys, and gets their rows back.

    A stretch ends with no lookup outstanding, so that the shards are then fit to be saved.
    """

    def __init__(self, workers: Pool, shards: Pool, needs_norms: bool) -> None:
        self._workers, self._shards, self._needs_norms = workers, shards, needs_norms

    def _compute(self, worker: int, steps: Sequence[int], replies: Sequence[Any]) -> list[Any]:
        """`steps` are the worker's next ones. Returns its report, and then its requests."""
        upcoming, count = steps[0] if steps else None, 1 + len(self._shards)
        results = self._workers.call(worker, "step", upcoming, *replies, results=count)
        if len(steps) > 1:
            self._workers.call(worker, "prepare", steps[1])
        return results

    def _serve(self, requests: dict[int, list[Any]]) -> list[tuple[Any, ...]]:
        """Has the shards make one update from these requests, and returns the replies."""
        workers, by_shard = list(requests), list(enumerate(zip(*requests.values())))
        norms = []
        if self._needs_norms:
            norms = [self._shards.call(i, "norms", workers, *own)[0] for i, own in by_shard]
        replies = [
            self._shards.call(i, "step", workers, *own, *norms, results=len(workers))
            for i, own in by_shard
        ]
        return list(zip(*replies))

    def run_together(self, first: int, end: int, listener: Listener) -> None:
        replies: list[tuple[Any, ...]] = [()] * len(self._workers)
        running: collections.deque[tuple[int, list[Any]]] = collections.deque()
        for step in range(first, end + 1):
            results = [self._compute(i, range(step, end), own) for i, own in enumerate(replies)]
            replies = self._serve({i: each[1:] for i, each in enumerate(results)})
            running.append((step - 1, [each[0] for each in results]))
            while len(running) > (_STEPS_AHEAD if step < end else 0):
                finished, reports = running.popleft()
                listener(finished if finished >= first else -1, ray.get(reports))
        ray.get(list(replies[0]))

    def run_apart(self, first: int, end: int, listener: Listener) -> None:
        """Each step is one worker's. All shards apply them in the order in which they finish."""
        steps = iter(range(first, end))
        assigned = [list(itertools.islice(steps, 1)) for _ in range(len(self._workers))]
        # By its report: the worker, the step that it finishes, its next one, and its requests.
        running: dict[Any, tuple[int, int, int | None, list[Any]]] = {}
        last: list[Any] = []

        def compute(worker: int, step: int, replies: Sequence[Any]) -> None:
            own = assigned[worker]
            own += itertools.islice(steps, 1)
            report, *requests = self._compute(worker, own, replies)
            running[report] = worker, step, own.pop(0) if own else None, requests

        for worker in range(len(self._workers)):
            compute(worker, -1, ())
        while running:
            (ready,), _ = ray.wait(list(running))
            report = ray.get(ready)
            worker, step, upcoming, requests = running.pop(ready)
            (replies,) = self._serve({worker: requests})
            if upcoming is None:
                last += replies
            else:
                compute(worker, upcoming, replies)
            listener(step, [report])
        ray.get(last)
