"""Lets one stage of a job work on other threads while the next takes its results, in order and in bounded memory."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int = 1, depth: int = 3) -> Generator[R]:
    """Closing it waits for the work in progress, so that whatever that uses can be closed too."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items, buffersize=depth)
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead[T](items: Iterable[T]) -> Generator[T]:
    found = map_ahead(lambda each: next(each, None), repeat(iter(items)))
    try:
        while (item := next(found)) is not None:
            yield item
    finally:
        found.close()
