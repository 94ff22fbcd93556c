"""Every kind of target behind one interface, each with its real driver."""

import asyncio
import inspect

import django
import MySQLdb
import pymysql
import sqlalchemy as sa
from django.conf import settings
from django.db import connection as django_connection
from django.db import connections, transaction
from django.db.utils import ConnectionHandler
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as sa_async


class App:
    """Has a `target`. `call` passes it to a function, and waits for the result where it must."""

    def call(self, function, *arguments, **options):
        return self.wait(function(self.target, *arguments, **options))

    def wait(self, result):
        return result

    def begin(self):
        self.wait(self.target.begin())

    def commit(self):
        self.wait(self.target.commit())

    def rollback(self):
        self.wait(self.target.rollback())


class AlchemyApp(App):
    def __init__(self, url, form, **options):
        self.engine = sa.create_engine(url, **options)
        forms = {
            "connection": self.engine.connect,
            "session": lambda: orm.Session(self.engine),
            "scoped": lambda: orm.scoped_session(orm.sessionmaker(self.engine)),
        }
        self.target = forms[form]()

    def execute(self, sql):
        self.wait(self.target.execute(sa.text(sql)))

    def close(self):
        self.wait(self.target.close())
        self.wait(self.engine.dispose())


class AsyncApp(AlchemyApp):
    def __init__(self, url, form, **options):
        self.runner = asyncio.Runner()
        self.engine = sa_async.create_async_engine(url, **options)
        sessions = sa_async.async_sessionmaker(self.engine)
        forms = {
            "connection": lambda: self.wait(self.engine.connect()),
            "session": sessions,
            "scoped": lambda: sa_async.async_scoped_session(sessions, lambda: "the only scope"),
        }
        self.target = forms[form]()

    def wait(self, result):
        assert inspect.isawaitable(result)

        async def awaited():
            return await result

        return self.runner.run(awaited())

    def close(self):
        super().close()
        self.runner.close()


class DriverApp(App):
    def __init__(self, connection):
        self.target = connection

    def begin(self):
        self.execute("BEGIN")

    def execute(self, sql):
        self.target.cursor().execute(sql)

    def close(self):
        self.target.close()


class DjangoApp(DriverApp):
    def __init__(self, database):
        if not settings.configured:
            settings.configure(INSTALLED_APPS=["relay.django"])
            django.setup()
        connections["default"] = ConnectionHandler({"default": database})["default"]
        super().__init__(django_connection)

    def begin(self):
        self.atomic = transaction.atomic()
        self.atomic.__enter__()

    def commit(self):
        self.atomic.__exit__(None, None, None)

    def rollback(self):
        transaction.set_rollback(True)
        self.commit()


def login(db):
    url = sa.make_url(db.url)
    return {"host": url.host, "port": url.port, "user": url.username, "password": url.password}


def django_mysql(db):
    upper = {key.upper(): value for key, value in login(db).items()}
    return {"ENGINE": "django.db.backends.mysql", "NAME": db.name, **upper}


def open_app(db, kind, **options):
    """`kind` is one of MYSQL_KINDS."""
    driver, _, form = kind.partition("-")
    if driver == "django":
        return DjangoApp(django_mysql(db))
    if form == "raw":
        module = {"pymysql": pymysql, "mysqldb": MySQLdb}[driver]
        return DriverApp(module.connect(**login(db), database=db.name, **{"autocommit": True, **options}))
    app = AsyncApp if driver in ("asyncmy", "aiomysql") else AlchemyApp
    return app(db.url.replace("+pymysql", f"+{driver}"), form, **options)


MYSQL_KINDS = [
    "pymysql-session",
    "pymysql-scoped",
    "pymysql-connection",
    "mysqldb-session",
    "asyncmy-session",
    "asyncmy-connection",
    "aiomysql-scoped",
    "aiomysql-connection",
    "django",
    "pymysql-raw",
    "mysqldb-raw",
]
