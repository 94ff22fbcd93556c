"""The thread that does a member's work in its database, one piece at a time and in order."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

_Result = TypeVar("_Result")
_KEEP_ALIVE_INTERVAL = 0.05


class WriterThread:
    """Whoever waits for it calls `keep_alive` meanwhile, so that a slow statement costs no membership."""

    def __init__(self, keep_alive: Callable[[], None]) -> None:
        self._keep_alive = keep_alive
        self._executor = ThreadPoolExecutor(1, "relay-writer")

    def post(self, work: Callable[[], _Result]) -> Future[_Result]:
        return self._executor.submit(work)

    def call(self, work: Callable[[], _Result]) -> _Result:
        self.wait_for(future := self.post(work))
        return future.result()

    def wait_for(self, future: Future[_Result]) -> None:
        while wait([future], _KEEP_ALIVE_INTERVAL).not_done:
            self._keep_alive()

    def close(self) -> None:
        self._executor.shutdown()
