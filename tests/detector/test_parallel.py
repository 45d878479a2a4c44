import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from askbox.core.progress import silently
from askbox.detector.parallel import in_parallel, sampled_in_parallel


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_two_threads_take_an_item_each_and_keep_the_order(set_threads):
    set_threads(2)
    both = threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        return item, torch.get_num_threads()

    assert in_parallel(work, range(6), silently, "") == [(item, 1) for item in range(6)]


def test_other_threads_keep_their_share(set_threads):
    set_threads(2)
    in_parallel(abs, range(20), silently, "")
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_samples_do_not_depend_on_the_number_of_threads(set_threads):
    def draw(pause, generator):
        time.sleep(pause)
        return float(torch.rand((), generator=generator))

    drawn = []
    for threads in (1, 3):
        set_threads(threads)
        generator = torch.Generator().manual_seed(0)
        drawn.append(sampled_in_parallel(draw, [0.05, 0, 0.02, 0], generator, silently, ""))
    assert drawn[0] == drawn[1] and len(set(drawn[0])) == 4


@pytest.mark.parametrize("fails", ["work", "track"])
def test_a_failure_drops_the_waiting_items_and_leaves_none_running(fails):
    began, ended = [], []

    def work(item):
        if (fails, item) == ("work", 0):
            raise InterruptedError
        began.append(item)
        time.sleep(0.05)
        ended.append(item)

    def track(items, description):
        yield items[0]
        raise InterruptedError

    with pytest.raises(InterruptedError):
        in_parallel(work, range(1000), track if fails == "track" else silently, "")
    assert len(began) == len(ended) < 1000
