from django.db import migrations

from relay.django.operations import CreateOutboxTables


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    atomic = False  # MySQL cannot roll DDL back.
    operations = (CreateOutboxTables(),)
