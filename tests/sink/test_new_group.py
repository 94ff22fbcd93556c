from contextlib import closing

from tests.support.old_broker import OldBroker
from tests.support.waiting import wait_until

OFFSET_FETCH = 9
NOT_COORDINATOR = (16).to_bytes(2)


class UnreadyCoordinator(OldBroker):
    """Disowns each group when asked for its offsets, as a broker does that has just been named for it."""

    def rewrite(self, api, answer):
        if api == OFFSET_FETCH:
            # The group's error code comes last, before two empty lists of tags.
            return answer[:-4] + NOT_COORDINATOR + answer[-2:]
        return super().rewrite(api, answer)


def test_new_group_survives_a_coordinator_that_is_not_ready(relay, kafka, db, name, teardown):
    broker = teardown.enter_context(closing(UnreadyCoordinator(kafka)))
    sink = ("sink", "--db", db.url, "--topic", f"cdc.{name}.*", "--brokers", broker.bootstrap)
    relay.start(*sink)
    # Only a member that finds the state tables asks whether its group has run before.
    wait_until(lambda: len(db.query("SHOW TABLES")) >= 3, "the state tables")

    second = relay.start(*sink)
    second.wait_for_log("No topic matches")

    assert second.stop().code == 0
