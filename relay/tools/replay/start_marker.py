"""An empty topic beside the position's. It tells a lost position from a first start."""

from relay.core.errors import Stop
from relay.core.kafka_names import client_name, position_topic
from relay.kafka.offsets import partitions_of
from relay.kafka.topics import Admin
from relay.tools.replay.plan import Plan


def note_start(plan: Plan, admin: Admin) -> None:
    admin.ensure(_topic(plan), 1, {})


def require_first_start(plan: Plan, admin: Admin) -> None:
    """For a replay without a position. A target that holds nothing has nothing to repeat."""
    target = plan.job.to_topic
    has_run = len(admin.describe_all([_topic(plan), target])) == 2
    if has_run and any(partitions_of(admin, target).end().values()):
        raise Stop(
            f"This replay has run before, but its position in {position_topic(plan.name)} is gone, "
            f"so it would repeat what {target} holds. Add --restart to copy everything again."
        )


def _topic(plan: Plan) -> str:
    return f"{client_name(plan.name)}.started"
