"""Sharing kernel work between threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from streamcf.kernels.arrays import Array

_WORTH_A_THREAD = 300_000  # nanoseconds


def usable_cores() -> int:
    return os.process_cpu_count() or 1


class Threads:
    def __init__(self, count: int = 0) -> None:
        self.count = count or usable_cores()
        self._pool = ThreadPoolExecutor(self.count, "streamcf")

    def share[R](
        self, task: Callable[[Array], R], things: Array, cost: float, interleave: bool = True
    ) -> list[R]:
        """Run `task` over shares of `things`, which cost about `cost` nanoseconds in all."""
        count = min(self.count, len(things), int(cost // _WORTH_A_THREAD))
        if count <= 1:
            return [task(things)]
        if cost > 1000 * _WORTH_A_THREAD:
            count *= 8  # so that a thread which shares its core does not hold up the rest
        if interleave:
            return list(self._pool.map(task, (things[first::count].copy() for first in range(count))))
        return list(self._pool.map(task, np.array_split(things, count)))

    def map[T, R](self, task: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
        """Results in order, working only a few ahead of the caller."""
        if min(self.count, len(jobs)) <= 1:
            yield from map(task, jobs)
            return
        running: deque[Future[R]] = deque()
        for job in jobs:
            running.append(self._pool.submit(task, job))
            if len(running) > self.count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def start[R](self, task: Callable[[], R], cost: float) -> Future[R]:
        """Begin a task of about `cost` nanoseconds, beside the caller if that is worth it."""
        if self.count > 1 and cost > _WORTH_A_THREAD:
            return self._pool.submit(task)
        done: Future[R] = Future()
        done.set_result(task())
        return done

    def together(self, tasks: Sequence[Callable[[], object]], cost: float) -> None:
        """Run tasks that share no data, and cost about `cost` nanoseconds in all."""
        apart = self.count > 1 and cost > 10 * _WORTH_A_THREAD
        others = [self._pool.submit(task) for task in tasks[1:] if apart]
        try:
            for task in tasks[: 1 if apart else None]:
                task()
        finally:
            wait(others)
        for other in others:
            other.result()

    def close(self) -> None:
        self._pool.shutdown()
