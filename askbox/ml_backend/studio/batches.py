"""Cutting an import into requests of a size that Label Studio accepts."""

import json
from collections.abc import Callable, Iterable, Iterator

from askbox.questions.results import Json

MAX_ITEMS = 1000
MAX_FILES = 50  # Label Studio refuses more than 100
MAX_BYTES = 20_000_000  # a larger item gets a request of its own


def json_batches(items: Iterable[Json]) -> Iterator[list[Json]]:
    return _batches(items, MAX_ITEMS, lambda item: len(json.dumps(item)))


def file_batches(files: Iterable[tuple[str, bytes]]) -> Iterator[list[tuple[str, bytes]]]:
    return _batches(files, MAX_FILES, lambda file: len(file[1]))


def _batches[T](items: Iterable[T], limit: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if batch and (len(batch) == limit or total + size > MAX_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
