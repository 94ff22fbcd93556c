"""Real Prometheus on loopback, scraping relays."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from scripts.servers.cache import conda_program
from scripts.servers.process import DIRECT, HOST
from scripts.servers.server import Server

PACKAGE = "prometheus=2.34"


class Prometheus(Server):
    def __init__(self, directory: Path | str, targets: Sequence[str], rules: Path) -> None:
        super().__init__(directory, ["prometheus"], {"web": None})
        self._config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "relay", "static_configs": [{"targets": list(targets)}]}],
        }

    def api(self, path: str, **query: str) -> Any:
        url = f"http://{HOST}:{self.ports['web']}/api/v1/{path}?{urlencode(query)}"
        with DIRECT.open(url, timeout=30) as response:
            return json.load(response)["data"]

    def _launch(self, detach: bool) -> None:
        config = self.directory / "prometheus.yml"
        config.write_text(json.dumps(self._config))
        [process] = self.processes
        options = {
            "config.file": config,
            "storage.tsdb.path": self.directory / "data",
            "web.listen-address": f"{HOST}:{self.ports['web']}",
        }
        arguments = [f"--{name}={value}" for name, value in options.items()]
        process.spawn([conda_program(PACKAGE, "prometheus"), *arguments], detach=detach)
        process.wait_until(lambda: "Server is ready" in process.output())
