"""Fetches pinned programs into the user's cache, from conda-forge and Maven Central."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scripts.servers.errors import ServerError

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outbox-relay"
JDK = "openjdk=21"
MAVEN = "maven=3.9"
COMPOSE = "docker-compose"
# conda-forge's JDK has its own trust store, which lacks a company network's CA.
SYSTEM_TRUST_STORES = (Path("/etc/ssl/certs/java/cacerts"), Path("/etc/pki/java/cacerts"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(label: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """Return the directory that `build` fills, once for each recipe, however many callers race."""
    entry = f"{label}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    directory = CACHE / entry
    # A marker, because conda packages have their path written into them and can't be renamed into place.
    complete = directory / ".complete"
    if not complete.exists():
        with locked(CACHE / f"{entry}.lock"):
            if not complete.exists():
                print(f"Preparing {label} in {CACHE} (first use only)", file=sys.stderr, flush=True)
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                complete.touch()
    return directory


def conda(*specs: str) -> Path:
    """Install conda-forge packages, such as "prometheus=3", and return the prefix that holds bin/."""

    async def install(prefix: Path) -> None:
        import rattler  # Slow to import, and needed only on a cache miss.

        downloads = CACHE / "downloads"
        try:
            records = await rattler.solve(
                ["conda-forge"],
                specs,
                gateway=rattler.Gateway(cache_dir=downloads / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
        except Exception as error:  # rattler's errors share no base class.
            raise ServerError(f"Could not fetch {', '.join(specs)} from conda-forge: {error}") from error

    return cached(specs[0].replace("=", "-"), specs, lambda prefix: asyncio.run(install(prefix)))


def conda_program(spec: str, name: str) -> Path:
    return conda(spec) / "bin" / name


def java_home() -> Path:
    return conda(JDK, MAVEN) / "lib" / "jvm"


def jars(label: str, artifacts: Sequence[str], exclude: Sequence[str] = ()) -> Path:
    """Return a directory of `group:artifact:version` jars and their dependencies, less excluded groups."""

    def fetch(directory: Path) -> None:
        pom = directory / "pom.xml"
        pom.write_text(_pom(artifacts, exclude))
        trust = [f"-Djavax.net.ssl.trustStore={store}" for store in SYSTEM_TRUST_STORES if store.exists()]
        result = subprocess.run(
            [
                conda(JDK, MAVEN) / "bin" / "mvn",
                *("--batch-mode", "--quiet", "--strict-checksums", "--file", str(pom)),
                f"-Dmaven.repo.local={CACHE / 'downloads' / 'maven'}",
                f"-DoutputDirectory={directory}",
                "-DincludeScope=runtime",
                "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
            ],
            env={
                **os.environ,
                "JAVA_HOME": str(java_home()),
                "MAVEN_OPTS": " ".join(["-XX:TieredStopAtLevel=1", *trust[:1], os.getenv("MAVEN_OPTS", "")]),
            },
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise ServerError(f"Could not fetch {label} from Maven Central:\n{result.stdout}{result.stderr}")

    return cached(label, (tuple(artifacts), tuple(exclude)), fetch)


def _pom(artifacts: Sequence[str], exclude: Sequence[str]) -> str:
    exclusions = "".join(
        f"<exclusion><groupId>{group}</groupId><artifactId>*</artifactId></exclusion>" for group in exclude
    )
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{version}</version><exclusions>{exclusions}</exclusions></dependency>"
        for group, artifact, version in (coordinates.split(":") for coordinates in artifacts)
    )
    return (
        "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>jars</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
