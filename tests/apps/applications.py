"""What `make test-apps` runs. The file's name keeps it out of the other suites."""

import gzip
import json
import os
import re
from contextlib import suppress

import pymysql
import pytest

from scripts.servers.cache import conda_program
from scripts.servers.mysql import VERSIONS
from scripts.servers.process import ROOT
from tests.apps import packages
from tests.apps.comparison import tables
from tests.apps.filling import CHILDREN_OF_A_PARENT, fill
from tests.apps.pipeline import PATIENCE, Pipeline

pytestmark = pytest.mark.timeout(1800)
ROWS = 1000


@pytest.fixture
def pipeline(relay, kafka, topics, db, make_db, teardown):
    mirror = make_db("mirror")
    teardown.callback(relay.close)
    return Pipeline(relay, kafka, topics, db, mirror)


@pytest.fixture
def run(relay):
    def run_to_success(*command, **options):
        result = relay.spawn(*command, **options).wait(PATIENCE)
        assert result.code == 0, result.output
        return result.stdout

    return run_to_success


@pytest.fixture
def load(run, db, mysql):
    """Gives a script to MySQL's own client, as the applications' instructions say."""
    client = conda_program(f"mysql-client={VERSIONS['8.4']}", "mysql")
    login = (f"--host={mysql.host}", f"--port={mysql.port}", f"--user={mysql.user}")
    return lambda script: run(
        *(client, "--no-defaults", "--default-character-set=utf8mb4", *login, db.name),
        stdin=script,
        env={"MYSQL_PWD": mysql.password},
    )


def test_zabbix_is_mirrored_and_a_delete_costs_only_its_rows(pipeline, db, load):
    scripts = packages.debian("zabbix-server-mysql") / "usr/share/zabbix-server-mysql"
    db.execute("ALTER DATABASE COLLATE utf8mb4_bin")
    for script in ("schema", "images", "data"):
        load(gzip.decompress((scripts / f"{script}.sql.gz").read_bytes()))
    db.execute("INSERT INTO hosts (hostid, host, description) VALUES (1, 'childless', '')")
    pipeline.start()

    with pipeline.cost_of("Deleting a host without children") as childless:
        db.execute("DELETE FROM hosts WHERE hostid = 1")
    before = {table: db.scalar(f"SELECT COUNT(*) FROM {table}") for table in tables(db)}
    with pipeline.cost_of("Deleting a template") as template:
        # MySQL refuses those that an action or a graph still names.
        for host in db.column("SELECT hostid FROM hosts WHERE status = 3 ORDER BY hostid"):
            with suppress(pymysql.IntegrityError):
                db.execute("DELETE FROM hosts WHERE hostid = %s", [host])
                break
    gone = {table: count - db.scalar(f"SELECT COUNT(*) FROM {table}") for table, count in before.items()}

    assert not pipeline.faults(
        "SELECT h.host, COUNT(*) FROM hosts h JOIN items i USING (hostid)"
        " WHERE h.host LIKE 'MySQL%' GROUP BY 1",
        "SELECT DISTINCT t.description FROM hosts h JOIN items i USING (hostid)"
        " JOIN functions f USING (itemid) JOIN triggers t USING (triggerid) WHERE h.host = 'Zabbix server'",
        "SELECT g.name, (SELECT MAX(hostid) FROM hosts_groups m WHERE m.groupid = g.groupid) FROM hstgrp g",
    )
    assert childless.records == {("hosts", "d"): 1, ("hosts", None): 1}
    assert template.snapshots == []
    assert gone["items"] > 0
    assert {table: template.records[table, "d"] for table in gone} == gone


def test_mediawiki_is_mirrored_from_its_installation_on(pipeline, db, load):
    # Later releases keep the file elsewhere.
    files = packages.debian("mediawiki") / "usr/share/mediawiki"
    [script] = [
        *files.glob("maintenance/tables-generated.sql"),
        *files.glob("sql/mysql/tables-generated.sql"),
    ]
    db.execute("CREATE TABLE installation (id INT PRIMARY KEY)")
    pipeline.start()

    load(script.read_text().replace("/*$wgDBTableOptions*/", "ENGINE=InnoDB, DEFAULT CHARSET=binary"))
    fill(db, tables(db), ROWS)
    # The query cache has no key.
    db.execute_all(
        "INSERT INTO querycache SELECT * FROM querycache WHERE qc_value <= 20",
        "DELETE FROM querycache WHERE qc_value = 7 LIMIT 1",
        "UPDATE querycache SET qc_namespace = 0 WHERE qc_value BETWEEN 10 AND 30",
        "UPDATE searchindex SET si_text = 'A lighthouse keeper' WHERE si_page % 100 = 0",
    )

    assert not pipeline.faults(
        "SELECT page_title, actor_name FROM page JOIN revision ON rev_page = page_id"
        " JOIN actor ON actor_id = rev_actor WHERE page_namespace < 20",
        "SELECT page_id, (SELECT MAX(rev_timestamp) FROM revision WHERE rev_page = page_id) FROM page",
        "SELECT si_page FROM searchindex WHERE MATCH (si_text) AGAINST ('+LIGHTHOUSE' IN BOOLEAN MODE)",
        "SELECT * FROM querycache WHERE qc_value < 40",
    )


def test_roundcube_is_mirrored_and_its_cascades_are_records(pipeline, db, load):
    load((packages.debian("roundcube-core") / "usr/share/roundcube/SQL/mysql.initial.sql").read_bytes())
    fill(db, tables(db), ROWS)
    pipeline.start()

    with pipeline.cost_of("Deleting one user and renumbering another") as cost:
        db.execute_all(
            "DELETE FROM users WHERE user_id = 3", "UPDATE users SET user_id = 5000 WHERE user_id = 4"
        )
        db.execute("UPDATE session SET sess_id = UPPER(sess_id) WHERE sess_id LIKE '10%'")

    assert not pipeline.faults(
        # Both keys hold text, and some differ from the other's in letter case or accents.
        "SELECT COUNT(*) FROM identities i JOIN session s ON s.sess_id = REPLACE(i.email, 'ü', 'U')",
        "SELECT u.username, c.email FROM users u JOIN contacts c USING (user_id) WHERE u.user_id = 5000",
        "SELECT g.name, COUNT(*) FROM contactgroups g JOIN contactgroupmembers USING (contactgroup_id)"
        " WHERE g.user_id < 10 GROUP BY 1",
    )
    assert cost.snapshots == []
    assert (cost.records["contacts", "d"], cost.records["contacts", "u"]) == (CHILDREN_OF_A_PARENT,) * 2


def test_django_shop_is_mirrored_through_all_its_migrations(pipeline, db, mysql, run):
    python = packages.python_with("django-oscar", "django-oscar==4.2.1", "sorl-thumbnail", "PyMySQL")
    login = {"HOST": mysql.host, "PORT": mysql.port, "USER": mysql.user, "PASSWORD": mysql.password}
    env = {
        "DJANGO_SETTINGS_MODULE": "tests.apps.oscar_settings",
        "SHOP_DATABASE": json.dumps(login | {"NAME": db.name}),
    }

    def migrate(*target):
        return run(python, "-m", "django", "migrate", "--skip-checks", *target, env=env, cwd=ROOT)

    migrate("auth", "0001")
    pipeline.start()
    # The shop opens on its first schema, so that the later migrations meet rows.
    migrate("order", "0001")
    filled = ["auth_user", "catalogue_productclass", "catalogue_product", "partner_partner"]
    filled += ["partner_stockrecord", "order_order", "order_line"]
    fill(db, filled, ROWS)

    with pipeline.cost_of(f"Migrating {len(filled)} tables of {ROWS:,} rows, and the empty ones") as cost:
        print(f"Django applied {migrate().count('Applying')} migrations.")

    assert not pipeline.faults(
        "SELECT u.username, SUM(l.line_price_incl_tax) FROM auth_user u"
        " JOIN order_order o ON o.user_id = u.id JOIN order_line l ON l.order_id = o.id"
        " WHERE u.id < 10 GROUP BY 1",
        "SELECT p.title, s.price FROM catalogue_product p JOIN partner_stockrecord s ON s.product_id = p.id"
        " WHERE p.upc = '3 ZURICH'",
    )
    # Its five migrations widen columns and allow NULL.
    assert cost.records["auth_user", "r"] == 0


def test_sysbench_never_shows_half_a_transaction_in_the_mirror(pipeline, db, mysql, relay, run):
    files = packages.debian("sysbench", with_libraries=True)
    env = {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, files.glob("usr/lib/*-linux-*"))),
        "LUA_PATH": f"{files}/usr/share/sysbench/?.lua",
    }
    sysbench = (
        *(files / "usr/bin/sysbench", files / "usr/share/sysbench/oltp_write_only.lua"),
        *(f"--mysql-host={mysql.host}", f"--mysql-port={mysql.port}", f"--mysql-db={db.name}"),
        *(f"--mysql-user={mysql.user}", f"--mysql-password={mysql.password}"),
        *("--tables=4", f"--table-size={10 * ROWS}", "--threads=4", "--time=20", "--rand-seed=1"),
    )
    run(*sysbench, "prepare", env=env)
    pipeline.start()
    # Each transaction deletes a row and inserts it again.
    count = "SELECT " + " + ".join(f"(SELECT COUNT(*) FROM {table})" for table in tables(db))

    with pipeline.cost_of("sysbench") as cost:
        writing, counts = relay.spawn(*sysbench, "run", env=env), set()
        while writing.running:
            counts.add(pipeline.mirror.scalar(count))
        result = writing.wait()
        assert result.code == 0, result.output
    transactions = int(re.search(r"transactions: +(\d+)", result.stdout)[1])
    print(f"sysbench committed {transactions:,} transactions.")

    assert not pipeline.faults(
        "SELECT SUM(k) FROM sbtest1 WHERE k BETWEEN 4000 AND 4100",
        "SELECT COUNT(*) FROM sbtest1 a JOIN sbtest2 b USING (k) WHERE a.id < 100",
    )
    assert counts == {db.scalar(count)}
    assert cost.snapshots == []
    assert sum(found for (_, op), found in cost.records.items() if op == "c") == transactions
