"""Working through a list in several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from askbox.core.memory import release_memory
from askbox.core.progress import Track

RELEASED_EVERY = 50  # items; memory that was given back is slow to get again


def mapped[T, R](
    work: Callable[[T], R],
    items: Sequence[T],
    pool: ThreadPoolExecutor,
    track: Track,
    description: str,
) -> list[R]:
    """The results, in the items' order. Shuts the pool down; a failure drops the waiting items."""
    results = []
    try:
        for future in track([pool.submit(work, item) for item in items], description):
            results.append(future.result())
            if len(results) % RELEASED_EVERY == 0:
                release_memory()
    finally:
        pool.shutdown(cancel_futures=True)
        release_memory()
    return results
