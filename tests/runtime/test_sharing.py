import time
from concurrent.futures import ThreadPoolExecutor

from codeformer_evidential.runtime import Runtime
from codeformer_evidential.runtime.wrappers import SharedBatches


class Multiplier(Runtime):
    batch_size = 4

    def run(self, crops, decoding):
        time.sleep(0.01)
        return [decoding * crop for crop in crops]


def test_a_shared_batch_gives_each_face_its_own_settings():
    shared = SharedBatches(Multiplier())
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: list(shared.run([n, -n], 2 + n % 2)), range(16)))
    assert found == [[(2 + n % 2) * n, -(2 + n % 2) * n] for n in range(16)]
