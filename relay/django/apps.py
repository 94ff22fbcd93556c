from django.apps import AppConfig


class OutboxConfig(AppConfig):  # type: ignore[misc]
    name = "relay.django"
    label = "relay_outbox"
    verbose_name = "Outbox"
