"""A request to end, which every wait honours."""

import signal
import time

_LONGEST_NAP = 0.05


class Shutdown:
    # A plain flag: a signal handler that sets a threading.Event can deadlock with its own thread.
    requested = False

    def listen(self) -> None:
        """End cleanly on the first SIGTERM or SIGINT, and at once on the second."""

        def request(number: int, _frame: object) -> None:
            self.requested = True
            signal.signal(number, signal.SIG_DFL)

        signal.signal(signal.SIGTERM, request)
        signal.signal(signal.SIGINT, request)

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _LONGEST_NAP))
