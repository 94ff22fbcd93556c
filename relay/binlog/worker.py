"""The relay's side of the process that decodes beside it."""

import os
import select
import socket
import subprocess
import sys

from relay.binlog import jobs

_PATIENCE_SECONDS = 10


class Worker:
    """Takes one job at a time. Any of `jobs.CHANNEL_ERRORS` ends its use.

    The standard library's pools are of no use here: their threads wait for the interpreter's lock
    for each piece of a result.
    """

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_PATIENCE_SECONDS)
        self._channel = jobs.Channel(self._socket)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._has_greeted = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", jobs.__name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # Ctrl-C is for the relay, which first commits what it has.
                process_group=0,
            )

    @property
    def has_started(self) -> bool:
        if not self._has_greeted and self.has_answered:
            if self._channel.receive() != jobs.GREETING:
                raise OSError("another version has been installed since the relay started")
            self._has_greeted = True
        return self._has_greeted

    @property
    def has_answered(self) -> bool:
        return bool(self._poll.poll(0))

    def submit(self, job: jobs.Job) -> None:
        self._channel.send(job)

    def result(self) -> jobs.Result:
        result: jobs.Result = self._channel.receive()
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()
        self._socket.close()
