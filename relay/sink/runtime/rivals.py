"""Keeps sinks that differ out of one group, and two members from one instance id."""

import hashlib
import time
from collections.abc import Callable

from relay.core import advice
from relay.core.errors import Stop
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.group_admin import describe_group, group_members
from relay.sink.offsets import Offsets
from relay.sink.runtime.discovery import wanted
from relay.sink.settings import SinkSettings

_SESSION_MARGIN = 2


def require_same_applier(offsets: Offsets, settings: SinkSettings, applier: str) -> None:
    """Another handler under the default group would silently start where this one ended."""
    if not settings.group_is_default:
        return
    for (topic, _), stored in offsets.read().items():
        if stored.applier != applier and wanted(topic, settings):
            raise Stop(
                f"The group {settings.group} has applied {topic} as `{stored.applier}`, not `{applier}`. "
                f"Give this sink its own --group with {_with_own_group(settings, applier)}, "
                f"or go on from there with {advice.again(group=settings.group)}."
            )


def _with_own_group(settings: SinkSettings, distinction: str) -> str:
    return advice.again(
        group=f"{settings.group[:200]}-{hashlib.sha256(distinction.encode()).hexdigest()[:6]}"
    )


def member_id(identity: str, applier: str) -> str:
    """The client id. It is a digest of the database and the applier, so members can compare theirs."""
    return "relay-sink-" + hashlib.sha256(f"{identity} {applier}".encode()).hexdigest()[:16]


def require_like_members(admin: Admin, settings: SinkSettings, client_id: str, shutdown: Shutdown) -> None:
    """Stops beside a member with another database or handler, which would take part of our records."""
    group = settings.group
    # A member that has crashed is listed until its session ends.
    deadline = time.monotonic() + settings.session_timeout + _SESSION_MARGIN
    while not shutdown.requested:
        others = [each for each in group_members(admin, group) if each.client_id != client_id]
        if not others:
            return
        if time.monotonic() > deadline:
            raise Stop(
                f"The group {group} has a member on {others[0].host.lstrip('/')} with another database, "
                "table, handler or --share-tables. Stop it first, or give this sink its own --group with "
                f"{_with_own_group(settings, client_id)}."
            )
        shutdown.sleep(0.25)


def require_no_rival(admin: Admin, settings: SinkSettings, pause: Callable[[float], bool]) -> None:
    """For a fenced member that has closed its client. `pause` waits, and returns whether to go on.

    A client that rejoins after a pause or a network cut can fence itself. The member that it leaves behind
    sends no heartbeats, so only a live rival holds the instance id for longer than a session.
    """
    longest_wait = settings.session_timeout + _SESSION_MARGIN
    deadline = time.monotonic() + longest_wait
    while group := describe_group(admin, settings.group):
        holder = next((each for each in group.members if each.instance_id == settings.instance_id), None)
        if holder is None:
            return
        if group.state != "stable":
            # No session runs out while its member waits for a rebalance.
            deadline = time.monotonic() + longest_wait
        if time.monotonic() > deadline:
            raise Stop(
                f"{admin.cluster}, group {settings.group}: another sink has joined with --instance-id "
                f"{settings.instance_id}, from {holder.host}. Give each member its own."
            )
        if not pause(0.5):
            return
