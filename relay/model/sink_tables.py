"""The tables that a sink keeps in its database. Capture and verify leave them out."""

PREFIX = "_relay_"
VERSION = "_relay_version"
OFFSETS = "_relay_offsets"
MIRRORS = "_relay_mirrors"
DEAD_LETTERS = "_relay_dead_letters"
BATCHES = "_relay_batches"
READ_TIMES = "_relay_read_times"
SUBSCRIPTIONS = "_relay_subscriptions"
TEMPLATES = "_relay_templates"
VIEWS = "_relay_views"
INBOX = "_relay_inbox"


def is_sink_table(name: str) -> bool:
    """Also true of shadow tables, and of mirrors that were renamed aside."""
    return name.startswith(PREFIX)
