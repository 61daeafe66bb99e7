"""Overlaps the host's work with the device's, by means of JAX's asynchronous dispatch."""

from collections import deque
from collections.abc import Iterable, Iterator


def prefetch[T](items: Iterable[T], count: int) -> Iterator[T]:
    """Yields `items`, each after the next `count` have been produced.

    >>> numbers = iter(range(5))
    >>> next(prefetch(numbers, 2)), next(numbers)
    (0, 3)
    """
    pending: deque[T] = deque()
    for item in items:
        pending.append(item)
        if len(pending) > count:
            yield pending.popleft()
    yield from pending
