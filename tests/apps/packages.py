"""Fetches other people's applications into the cache. Nothing is installed, so nothing needs root."""

import re
import shutil
import subprocess
import sys

from scripts.servers.cache import cached
from scripts.servers.errors import ServerError


def _run(*command, cwd=None):
    if not shutil.which(command[0]):
        raise ServerError(f"{command[0]} is missing. These tests unpack Debian's packages, and need Debian.")
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        hint = "If apt's lists are old or missing, run `apt-get update` as root." * (command[0] == "apt-get")
        raise ServerError(f"`{' '.join(map(str, command))}` failed:\n{result.stderr}{hint}")
    return result.stdout


def debian(package, *, with_libraries=False):
    """The folder that holds the package's files, and if asked those of the dependencies that we lack."""

    def unpack(directory):
        packages = {package}
        if with_libraries:
            plan = _run("apt-get", "install", "--simulate", "--no-install-recommends", package)
            packages.update(re.findall(r"^Inst (\S+)", plan, re.MULTILINE))
        _run("apt-get", "download", *packages, cwd=directory)
        for archive in list(directory.glob("*.deb")):
            _run("dpkg-deb", "--extract", archive, directory)
            archive.unlink()

    return cached(f"debian-{package}", with_libraries, unpack)


def python_with(label, *requirements):
    """The Python of an environment of its own, so that an application's pins do not touch ours."""

    def install(directory):
        _run(sys.executable, "-m", "venv", directory)
        _run(
            directory / "bin" / "pip", "install", "--disable-pip-version-check", "--no-compile", *requirements
        )

    return cached(label, (requirements, sys.version), install) / "bin" / "python"
