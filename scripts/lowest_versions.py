"""Prints pip constraints that hold each runtime dependency at its declared lowest version."""

import re
import tomllib
from pathlib import Path


def main() -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"] + project["optional-dependencies"]["otel"]:
        found = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
        if found is None:
            raise SystemExit(f"{requirement} has no lowest version. Add one with >= in pyproject.toml.")
        print(f"{found[1]}=={found[2]}")


if __name__ == "__main__":
    main()
