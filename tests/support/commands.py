"""Runs the real `relay` command, as users do."""

import json
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scripts.servers.process import RELAY, environment
from tests.support.waiting import TIMEOUT, wait_until

RUN_TIMEOUT = 120
# Fixtures give these, and a test may add its own value. The command would refuse the two.
_REPLACEABLE = ("--db", "--brokers", "--name", "--group", "--from", "--to", "--target-brokers", "--wait")


@dataclass
class Result:
    code: int
    stdout_bytes: bytes
    stderr: str

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    def last_words(self, *codes):
        """The line with which a command refused to go on."""
        assert self.code in codes, self.output
        return self.stderr.splitlines()[-1]

    def json(self):
        return json.loads(self.stdout)


class Running:
    """A process whose output goes to files, so that it never blocks on a full pipe."""

    def __init__(self, command, files, *, env=None, stdin=b"", cwd=None):
        self.command = [str(part) for part in command]
        self.env, self.cwd = env, cwd
        given, self._stdout, self._stderr = (files.with_suffix(end) for end in (".in", ".out", ".err"))
        if isinstance(stdin, Path):
            given = stdin
        else:
            given.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with given.open("rb") as source, self._stdout.open("wb") as out, self._stderr.open("wb") as err:
            self.popen = subprocess.Popen(
                self.command,
                stdin=source,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env=environment(env),
                # A prompt must not reach the terminal of whoever runs the tests.
                start_new_session=isinstance(stdin, Path),
            )
        self.pid = self.popen.pid

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self, timeout=RUN_TIMEOUT):
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout)
        assert not self.running, f"Still running after {timeout} s: {self.command}"
        assert "Traceback (most recent call last)" not in self.stderr, self.stderr
        return Result(self.popen.returncode, self._stdout.read_bytes(), self.stderr)

    def stop(self, timeout=TIMEOUT):
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def wait_for_log(self, text, *, count=1, timeout=TIMEOUT):
        def logged():
            was_running = self.running
            found = self.output.count(text) >= count
            assert found or was_running, (
                f"Exited with {self.popen.returncode} before {text!r}:\n{self.stderr}"
            )
            return found

        wait_until(logged, f"{text!r} in the log", timeout=timeout)


class Relay:
    """`env` and `cwd` apply to every command that starts after they are set."""

    def __init__(self, directory):
        self._directory = directory
        self.processes = []
        self.env = {}
        self.cwd = None

    def spawn(self, *command, env=None, stdin=b"", cwd=None):
        """Start any program, under the same care as a relay."""
        files = self._directory / str(len(self.processes))
        process = Running(command, files, env=self.env | (env or {}), stdin=stdin, cwd=cwd or self.cwd)
        self.processes.append(process)
        return process

    def start(self, *arguments, **options):
        words = list(arguments)
        for flag in _REPLACEABLE:
            while words.count(flag) > 1:
                first = words.index(flag)
                del words[first : first + 2]
        return self.spawn(RELAY, *words, **options)

    def run(self, *arguments, timeout=RUN_TIMEOUT, **options):
        return self.start(*arguments, **options).wait(timeout)

    def ok(self, *arguments, **options):
        """Run a command that must succeed."""
        result = self.run(*arguments, **options)
        assert result.code == 0, result.output
        return result

    def transcript(self):
        return "\n".join(
            f"$ {' '.join(process.command)}  [exit: {process.popen.poll()}]\n"
            f"{process.stdout[-2000:]}{process.stderr[-6000:]}"
            for process in self.processes[-10:]
        )

    def close(self):
        for process in self.processes:
            process.kill()


class Service:
    """A long-running command. A subclass has `relay`, and gives the command line as `arguments(*more)`."""

    def start(self, *more):
        return self.relay.start(*self.arguments(*more))

    def drain(self, *more):
        return self.relay.ok(*self.arguments("--drain", *more))

    def refusal(self, *more):
        """The message of a drain that must stop."""
        return self.relay.run(*self.arguments("--drain", *more)).last_words(1, 2)
