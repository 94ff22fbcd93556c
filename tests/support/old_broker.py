"""Makes the real Kafka look like one without topic ids, by hiding the protocol versions that carry them."""

import re
import socket
import socketserver
import struct
import threading
from contextlib import suppress

from scripts.servers.process import HOST

_API_VERSIONS = 18
# Answers that name brokers: Metadata, FindCoordinator and DescribeCluster.
_WITH_ADDRESSES = (3, 10, 60)
# Fetch and Metadata, as Kafka 2.7 has them.
_NEWEST = {1: 12, 3: 9}


class OldBroker(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, kafka):
        super().__init__((HOST, 0), _Connection)
        self.target = kafka.port()
        self.bootstrap = f"{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def rewrite(self, api, answer):
        if api in _WITH_ADDRESSES:
            real, ours = (
                HOST.encode() + struct.pack(">i", port) for port in (self.target, self.server_address[1])
            )
            return answer.replace(real, ours)
        if api == _API_VERSIONS:
            for key, newest in _NEWEST.items():
                # An entry is the key, the oldest and the newest version, and an empty list of tags.
                entry = rb"(\x00\x%02x\x00.\x00).\x00" % key
                head, entries = answer[:7], re.findall(rb".{1,7}", answer[7:], re.DOTALL)
                capped = (
                    each[:5] + bytes([newest, 0]) if re.fullmatch(entry, each, re.DOTALL) else each
                    for each in entries
                )
                answer = head + b"".join(capped)
        return answer


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            socket.create_connection((HOST, self.server.target)) as broker,
            broker.makefile("rb") as answers,
        ):
            while request := _receive(self.rfile):
                _send(broker, request)
                _send(self.request, self.server.rewrite(int.from_bytes(request[:2]), _receive(answers)))


def _receive(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def _send(connection, message):
    connection.sendall(len(message).to_bytes(4) + message)
