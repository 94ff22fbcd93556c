"""Add "relay.django" to INSTALLED_APPS, and `manage.py migrate` creates the outbox's tables."""
