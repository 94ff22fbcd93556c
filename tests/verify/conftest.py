import pytest

from relay.cdc.selection import Selection
from relay.mysql.database import Database
from relay.mysql.sql import SESSION_SETTINGS
from relay.verify.run import Options, verify


class Both:
    """A source and a target, with no relay between them: the test plays the sink."""

    def __init__(self, source, target):
        self.source, self.target = source, target
        self.urls = ["--source", source.url, "--target", target.url]
        self.execute(SESSION_SETTINGS)

    def execute(self, *statements):
        self.source.execute_all(*statements)
        self.target.execute_all(*statements)

    def insert_numbers(self, count, values="n, n", table="t"):
        self.execute(
            f"SET cte_max_recursion_depth = {count}",
            f"INSERT INTO {table} WITH RECURSIVE s(n) AS "
            f"(SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count}) SELECT {values} FROM s",
        )

    def verify(self, wait=0, max_keys=1000, show=lambda status: None):
        """The report on the only table."""
        databases = Database.from_url(self.source.url), Database.from_url(self.target.url)
        report = verify(*databases, Options(Selection(self.source.name), wait, max_keys), show)
        [table] = report.tables
        assert report.equal == table.equal
        return table

    def findings(self, **options):
        return sorted(
            (each.kind, *each.key.values(), *each.columns) for each in self.verify(**options).differences
        )


@pytest.fixture
def both(request, make_db, mysql, own_mysql):
    """On the shared server, or on one of the version that the test passes."""
    server = own_mysql(version=request.param) if getattr(request, "param", None) else mysql
    return Both(make_db("source", server=server), make_db("target", server=server))
