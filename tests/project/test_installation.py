import shutil
import sys

import pytest

from scripts.servers.process import ROOT

INSTALL_TIMEOUT = 400


def shipped(root):
    files = (path for package in ("relay", "migrations") for path in (root / package).rglob("*"))
    return {
        path.relative_to(root).as_posix().removeprefix("relay/")
        for path in files
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.mark.timeout(2 * INSTALL_TIMEOUT)
def test_wheel_and_git_url_both_work_outside_the_checkout(relay, make_db, kafka, topics, tmp_path):
    def run(*command):
        result = relay.spawn(*command, cwd=tmp_path).wait(INSTALL_TIMEOUT)
        assert result.code == 0, result.output

    source, venv = tmp_path / "source", tmp_path / "venv"
    for package in ("relay", "migrations"):
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    git = ("git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Source")
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin" / "python")

    for way, requirement in (("wheel", next(tmp_path.glob("*.whl"))), ("git", f"git+{source.as_uri()}")):
        run(*pip, "install", "--no-compile", requirement)
        db = make_db(way)
        # A new account's first login is the one that needs RSA or TLS.
        url = db.user("ALL ON *")
        run(venv / "bin" / "relay", "migrate", "--db", url)
        db.execute(
            "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload)"
            " VALUES (%s, 7, 'Paid', %s)",
            (db.name, way),
        )
        run(venv / "bin" / "relay", "outbox", "--db", url, "--brokers", kafka.bootstrap, "--drain")

        records = topics.read(f"outbox.event.{db.name}")
        assert [(record.key, record.value) for record in records] == [(b"7", way.encode())]
        assert shipped(next(venv.glob("lib/*/site-packages"))) == shipped(source)
        run(*pip, "uninstall", "--yes", "outbox-relay")
