import secrets

import pymysql
import sqlalchemy

from tests.support.waiting import wait_until


def quoted(identifier):
    return "`" + identifier.replace("`", "``") + "`"


class Database:
    """A fresh database on `server`, reached as root."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        server.query(f"CREATE DATABASE {quoted(name)}")
        self.url = server.url(name)
        # SQLAlchemy 2.0 does not decode the percent escapes in a URL's database name.
        engine_url = sqlalchemy.make_url(self.url).set(database=name)
        self.engine = sqlalchemy.create_engine(engine_url, pool_pre_ping=True, max_overflow=100)
        self._connections = []
        self._session = self.connect()

    def connect(self, **options):
        """A PyMySQL connection (autocommit unless told otherwise) that is closed at teardown."""
        connection = self.server.connect(self.name, **options)
        self._connections.append(connection)
        return connection

    def execute(self, sql, args=None):
        """Run one statement, with %s parameters, and return the row count. Calls share one session."""
        with self._cursor() as cursor:
            return cursor.execute(sql, args)

    def execute_all(self, *statements):
        for statement in statements:
            self.execute(statement)

    def execute_many(self, sql, rows):
        with self._cursor() as cursor:
            return cursor.executemany(sql, rows)

    def query(self, sql, args=None):
        with self._cursor() as cursor:
            cursor.execute(sql, args)
            return list(cursor.fetchall())

    def column(self, sql, args=None):
        return [value for (value,) in self.query(sql, args)]

    def scalar(self, sql, args=None):
        [value] = self.column(sql, args)
        return value

    def wait_for_lock_wait(self):
        waits = "SELECT 1 FROM performance_schema.data_locks WHERE object_schema = %s AND lock_status = %s"
        wait_until(lambda: self.query(waits, [self.name, "WAITING"]), "a statement to wait for a row")

    def user(self, *grants, password="user-secret", require=""):
        """Return the URL of a new account with only these grants, such as "SELECT ON outbox"."""
        user = f"{self.name[:22]}_{secrets.token_hex(3)}"
        self.execute(f"CREATE USER %s IDENTIFIED BY %s {require and 'REQUIRE ' + require}", (user, password))
        for grant in grants:
            self.execute(f"GRANT {grant} TO '{user}'")
        return self.server.url(self.name, user=user, password=password)

    def url_through(self, proxy):
        return self.server.url(self.name, port=proxy.port)

    def close(self):
        self.engine.dispose()
        for connection in self._connections:
            if connection.open:
                connection.close()

    def _cursor(self):
        try:
            self._session.ping(reconnect=False)
        except pymysql.Error:  # The test restarted the server, or killed its connections.
            self._session = self.connect()
        return self._session.cursor()
