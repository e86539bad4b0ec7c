"""Several inputs at once, so that reading, restoring and writing overlap, within a bound on memory."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")

_LONGEST_WAIT = 0.2


def as_finished(
    work: Callable[[Item], Done], items: Iterable[Item], threads: int, stop: threading.Event
) -> Generator[Done, None, None]:
    """At most `threads` items are under way. On leaving, `stop` is set and those under way are awaited."""
    waiting, running = iter(items), set[Future[Done]]()
    with ThreadPoolExecutor(threads) as pool:
        try:
            while running := running | {
                pool.submit(work, item) for item in islice(waiting, threads - len(running))
            }:
                # On Windows, Ctrl-C does not end a wait.
                finished, running = wait(running, _LONGEST_WAIT, FIRST_COMPLETED)
                yield from (future.result() for future in finished)
        finally:
            stop.set()


class Budget:
    """Shares out an amount in order of arrival. Whoever needs more than all of it runs alone."""

    def __init__(self, total: int) -> None:
        self._total, self._used = total, 0
        self._queue, self._changed = deque[object](), threading.Condition()

    @contextmanager
    def reserve(self, amount: int) -> Iterator[None]:
        with self._changed:
            self._queue.append(turn := object())
            self._changed.wait_for(
                lambda: self._queue[0] is turn and (not self._used or self._used + amount <= self._total)
            )
            self._queue.popleft()
            self._used += amount
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._used -= amount
                self._changed.notify_all()


class StageClock:
    """For how long at least one thread was in each stage. A sum over threads would count their waiting."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._inside, self._lock = Counter[str](), threading.Lock()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        with self._lock:
            self.seconds[name] -= 0 if self._inside[name] else time.perf_counter()
            self._inside[name] += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside[name] -= 1
                self.seconds[name] += 0 if self._inside[name] else time.perf_counter()
