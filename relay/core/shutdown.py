"""Turns SIGTERM and SIGINT into a flag, which every wait checks."""

import signal
import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from weakref import WeakSet

_LONGEST_NAP = 0.05
_GRACE = 5.0

_links: WeakSet[socket.socket] = WeakSet()
_links_lock = threading.Lock()


def cut_when_overdue(link: socket.socket) -> None:
    """Has this socket cut a few seconds after a signal, since a blocked read cannot check the flag."""
    with _links_lock:
        _links.add(link)


def _cut_links_after(requests: SimpleQueue[None]) -> None:
    requests.get()
    while True:
        time.sleep(_GRACE)
        with _links_lock:
            for link in _links:
                with suppress(OSError):
                    # The plain socket's method, because only the reading thread may touch the TLS state.
                    socket.socket.shutdown(link, socket.SHUT_RDWR)


class Shutdown:
    # A plain flag: a signal handler that sets a threading.Event can deadlock with its own thread.
    requested = False

    def listen(self) -> None:
        """End cleanly on the first SIGTERM or SIGINT, and at once on the second."""
        requests: SimpleQueue[None] = SimpleQueue()
        threading.Thread(target=_cut_links_after, args=[requests], daemon=True).start()

        def request(number: int, _frame: object) -> None:
            self.requested = True
            requests.put(None)
            signal.signal(number, signal.SIG_DFL)

        signal.signal(signal.SIGTERM, request)
        signal.signal(signal.SIGINT, request)

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _LONGEST_NAP))


def sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)
