import threading
import time
from concurrent.futures import ThreadPoolExecutor

from codeformer_evidential.batch.workers import Budget, as_finished
from codeformer_evidential.core.errors import RestorationError
from codeformer_evidential.runtime import Runtime
from codeformer_evidential.runtime.wrappers import SharedBatches


def test_inputs_overlap_and_are_taken_only_as_others_finish():
    together, taken = threading.Barrier(3, timeout=60), []

    def work(item):
        together.wait()
        return item

    items = (taken.append(item) or item for item in range(12))
    finished = []
    for item in as_finished(work, items, 3, threading.Event()):
        assert len(taken) - len(finished) <= 3
        finished.append(item)
    assert sorted(finished) == list(range(12))


def test_the_budget_is_exceeded_only_by_one_that_runs_alone():
    budget, inside, seen = Budget(10), [], []

    def work(amount):
        with budget.reserve(amount):
            inside.append(amount)
            time.sleep(0.002)
            seen.append(list(inside))
            inside.remove(amount)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [4, 4, 4, 25, 7, 3, 9, 1] * 3))
    assert len(seen) == 24 and all(sum(amounts) <= 10 or amounts == [25] for amounts in seen)


class Doubler(Runtime):
    """A runtime that fails on 13, and holds its first batch until four more faces wait."""

    description, batch_size = "", 4

    def __init__(self):
        self.batches, self.shared = [], SharedBatches(self)

    def run(self, crops, decoding):
        while not self.batches and len(crops) + len(self.shared._waiting) < 5:
            time.sleep(0.001)
        self.batches.append(crops)
        if 13 in crops:
            raise RestorationError("unlucky")
        return [2 * crop for crop in crops]


def test_photos_share_batches_but_not_failures():
    runtime = Doubler()
    with ThreadPoolExecutor(5) as pool:
        photos = [pool.submit(list, runtime.shared.run([crop], None)) for crop in (1, 2, 13, 4, 5)]
    assert isinstance(photos.pop(2).exception(), RestorationError)
    assert [photo.result() for photo in photos] == [[2], [4], [8], [10]]
    assert 1 < max(map(len, runtime.batches)) <= 4
    assert list(runtime.shared.run(range(9), None)) == list(range(0, 18, 2))
