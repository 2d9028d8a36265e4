"""A stream as an iterator."""

from collections.abc import Iterable, Iterator

from sporkle import _arguments, _core
from sporkle._arguments import Array
from sporkle._device import Device, opened


def stream_options(devices: Iterable[Device | str], depth: int) -> tuple[list[_core.Device], int]:
    sharers = [devices] if isinstance(devices, Device | str) else devices
    return [*map(opened, sharers)], _arguments.integer(depth, "depth", bits=32)


def results_of(stream: _core.Stream, batches: Iterator[object]) -> Iterator[Array]:
    return (output for [output] in outputs_of(stream, batches))


def outputs_of(stream: _core.Stream, batches: Iterator[object]) -> Iterator[list[Array]]:
    """Keeps the stream full. A failure to feed it is raised after the results before it."""
    pushed = popped = 0
    try:
        while True:
            while not stream.has_room():
                popped += 1
                yield stream.pop()
            try:
                stream.push(_arguments.array(next(batches), f"batch {pushed}"))
            except Exception as error:
                for _ in range(pushed - popped):
                    yield stream.pop()
                if isinstance(error, StopIteration):
                    return
                raise
            pushed += 1
    finally:
        del stream  # A traceback would keep it, and so its batches, running.
