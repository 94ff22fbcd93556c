"""A TCP proxy on loopback that fails on command."""

import math
import socket
import threading
import time
from contextlib import suppress

from scripts.servers.process import HOST


class Proxy:
    """Forwards to `target`, a port on loopback, which may be set once the server is up."""

    def __init__(self, target=None):
        self.target = target
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"{HOST}:{self.port}"
        self._lock = threading.Lock()
        self._sockets = set()
        self._refusing = False
        self._delay = 0
        self._allowed = self._left = math.inf
        self._requests, self._replies = threading.Event(), threading.Event()
        self.restore()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection, and each new one, until `restore`."""
        with self._lock:
            self._refusing = True
            _hang_up(*self._sockets)

    def silence(self, *, replies_only=False):
        """Keep connections open but hold their bytes, as a black hole would, until `restore`."""
        self._replies.clear()
        if not replies_only:
            self._requests.clear()

    def delay_replies(self, seconds):
        """For new connections, as on a long link."""
        self._delay = seconds

    def cut_ever_later(self):
        """Close every connection at the next request, then at the second after that, the third, and so on."""
        self._allowed = self._left = 0

    def _count_request(self):
        with self._lock:
            self._left -= 1
            if self._left < 0:
                self._allowed = self._left = self._allowed + 1
                _hang_up(*self._sockets)

    def stall_new_connections(self):
        """Close every connection, and let each new one hang, until `restore`."""
        self.cut()
        self.silence()
        self._refusing = False

    def restore(self):
        self._refusing = False
        self._requests.set()
        self._replies.set()

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()
        self._requests.set()
        self._replies.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, suppress(OSError):
            with self._lock:
                if self._refusing or self.target is None:
                    return
                server.connect((HOST, self.target))
                self._sockets |= {client, server}
            replies = threading.Thread(
                target=_pump, args=(server, client, self._replies, self._delay), daemon=True
            )
            replies.start()
            _pump(client, server, self._requests, on_data=self._count_request)
            replies.join()
            with self._lock:
                self._sockets -= {client, server}


def _pump(source, destination, flowing, delay=0, on_data=lambda: None):
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            on_data()
            if delay:
                time.sleep(delay)
            flowing.wait()
            destination.sendall(data)
    flowing.wait()  # A black hole swallows the close too.
    _hang_up(source, destination)


def _hang_up(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
