"""The relay's side of the process that decodes beside it."""

import os
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from relay.binlog import jobs

# With a second job waiting, the process works on while the relay takes a result.
MOST_JOBS = 2
_TIMEOUT_SECONDS = 10


class Worker:
    """Answers up to `MOST_JOBS` jobs in order. Any of `jobs.CHANNEL_ERRORS` ends its use.

    The standard library's pools are of no use here: their threads wait for the interpreter's lock
    for each piece of a result.
    """

    def __init__(self) -> None:
        self._has_greeted = False
        with ExitStack() as exits:
            files = [exits.enter_context(tempfile.TemporaryFile()).fileno() for _ in range(MOST_JOBS)]
            ours, theirs = map(exits.enter_context, socket.socketpair())
            ours.settimeout(_TIMEOUT_SECONDS)
            self._poll = select.poll()
            self._poll.register(ours, select.POLLIN)
            self._channel = jobs.Channel(ours, files)
            self._channel.send(jobs.VERSION)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", jobs.__name__, *map(str, files)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=files,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # Ctrl-C is for the relay, which first commits what it has.
                process_group=0,
            )
            theirs.close()
            self._exits = exits.pop_all()

    @property
    def has_started(self) -> bool:
        if not self._has_greeted and self.has_answered:
            if self._channel.receive() is not True:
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
        self._exits.close()
