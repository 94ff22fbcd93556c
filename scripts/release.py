"""Installs a commit from the git history into a virtual environment of its own."""

import subprocess
import sys
from pathlib import Path

from scripts.servers.cache import cached
from scripts.servers.process import ROOT

FIRST_RELEASE = "5ceaa92"


def install(commit: str) -> Path:
    """Returns that commit's `relay` program. Its `python` is in the same folder."""
    revision = ["git", "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"]
    full_hash = subprocess.check_output(revision, cwd=ROOT, text=True).strip()

    def build(directory: Path) -> None:
        archive = directory / "source.tar.gz"
        subprocess.run(["git", "archive", "--output", archive, full_hash], cwd=ROOT, check=True)
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        pip = directory / "bin" / "pip"
        subprocess.run([pip, "install", "--quiet", "--disable-pip-version-check", archive], check=True)

    return cached("release", (full_hash, sys.version), build) / "bin" / "relay"
