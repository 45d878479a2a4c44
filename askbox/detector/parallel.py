"""Working on several images at once.

One image's operations are too small for PyTorch to share well between cores, and reading its
features uses only one. So each core gets an image of its own.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from askbox.core.progress import Track
from askbox.core.threads import mapped

MAX_WORKERS = 4  # each holds an image's feature maps in memory

_setting_threads = threading.Lock()


def in_parallel[T, R](
    work: Callable[[T], R], items: Sequence[T], track: Track, description: str
) -> list[R]:
    """The results, in the items' order. The workers share the threads that the caller may use."""
    threads = torch.get_num_threads()
    workers = min(threads, MAX_WORKERS)
    pool = ThreadPoolExecutor(workers, "images", _limit_own_threads, (threads // workers,))
    return mapped(work, items, pool, track, description)


def sampled_in_parallel[T, R](
    sample: Callable[[T, torch.Generator], R],
    items: Sequence[T],
    generator: torch.Generator,
    track: Track,
    description: str,
) -> list[R]:
    """Gives each item a generator of its own, so that the workers' timing changes no result."""
    seeds = torch.randint(2**31, (len(items),), generator=generator).tolist()
    seeded = [(x, torch.Generator().manual_seed(s)) for x, s in zip(items, seeds, strict=True)]
    return in_parallel(lambda pair: sample(*pair), seeded, track, description)


def _limit_own_threads(count: int) -> None:
    """PyTorch also makes the number the default for new threads, so another thread resets that."""
    with _setting_threads:
        if (default := torch.get_num_threads()) != count:
            torch.set_num_threads(count)
            resetter = threading.Thread(target=torch.set_num_threads, args=(default,))
            resetter.start()
            resetter.join()
