# Needs only Python 3.11 or later, and make. Every target does its own set-up.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Tests mostly wait for servers, so even two cores keep four workers busy.
WORKERS ?= 4
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal
LOWEST := .run/lowest
# Together, these tests use every runtime dependency.
LIBRARY_TESTS := tests/enqueue tests/migrate tests/commands/test_invocation.py \
	tests/ops/test_mysql_connections.py tests/ops/test_secrets.py tests/ops/test_status.py tests/ops/test_traces.py \
	tests/stream/test_binlog_settings.py tests/cdc/test_changes.py tests/records/test_json.py tests/sink/test_mirror.py \
	tests/sink/test_json_documents.py tests/verify/test_command.py

.DEFAULT_GOAL := help
.PHONY: help outbox-up cdc-up up down bench lint format reference
.PHONY: test-setup test test-fast test-slow test-versions test-lowest test-debezium test-browser test-upgrade test-apps golden chaos soak

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "make %-15s %s\n", $$1, $$2}'

$(INSTALLED): pyproject.toml
	@echo "Installing the project and its tools into .venv ..."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

outbox-up: $(INSTALLED) ## Demo: orders flow from MySQL to Kafka, and on into a read model
	@$(BIN)/python -m scripts.demo outbox

cdc-up: $(INSTALLED) ## Demo: a snapshot, live changes and a verified mirror
	@$(BIN)/python -m scripts.demo cdc

up: $(INSTALLED) ## Demo: plain publish and subscribe
	@$(BIN)/python -m scripts.demo pubsub

down: $(INSTALLED) ## Stop the demos and their servers
	@$(BIN)/python -m scripts.servers down

test-setup: $(INSTALLED)
	@$(BIN)/python -m scripts.mysqlclient
	@$(BIN)/python -m scripts.servers fetch

test: test-setup ## Run the tests against real servers (ARGS goes to pytest)
	$(PYTEST) $(ARGS)

test-fast: $(INSTALLED) ## Run the tests that need no server, in a few seconds
	$(BIN)/pytest --fast $(ARGS)

test-slow: test-setup ## Run the tests that are too long for `make test`
	@command -v pt-online-schema-change >/dev/null || echo "pt-online-schema-change is missing, so its tests will fail." \
		"On Debian, run: apt-get install percona-toolkit"
	$(PYTEST) -m slow --timeout 900 $(ARGS)

test-versions: test-setup ## Run the change capture tests on MySQL 8.0, which has no tagged GTIDs, and on 9
	TEST_MYSQL_VERSION=8.0 $(PYTEST) tests/stream tests/cdc tests/records -k "not tagged" $(ARGS)
	TEST_MYSQL_VERSION=9 $(PYTEST) tests/stream tests/cdc tests/records $(ARGS)

test-lowest: ## Test with every runtime dependency at its declared lowest version
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m scripts.lowest_versions > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check --constraint $(LOWEST)/constraints.txt --editable '.[dev,otel]'
	$(LOWEST)/bin/python -m scripts.mysqlclient
	$(LOWEST)/bin/python -m scripts.servers fetch
	$(LOWEST)/bin/pytest --numprocesses $(WORKERS) --dist worksteal $(LIBRARY_TESTS) $(ARGS)

test-debezium: test-setup ## Compare records and the takeover with real Debezium
	$(PYTEST) -m slow -k debezium --timeout 900 $(ARGS)

test-browser: test-setup ## Test the page in Chromium, which must be installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[browser]'
	$(BIN)/pytest -m browser $(ARGS)

test-upgrade: test-setup ## Install the first release, run it under writes, and upgrade it live
	$(BIN)/pytest tests/upgrade/live_upgrade.py $(ARGS)

test-apps: test-setup ## Mirror Zabbix, MediaWiki, Roundcube, a Django shop and sysbench (needs Debian's apt-get)
	$(BIN)/pytest tests/apps/applications.py --capture=no --verbose $(ARGS)

golden: test-setup ## Have the first release write tests/upgrade/golden/ again
	$(BIN)/pytest tests/upgrade/recorder.py $(ARGS)

chaos: test-setup ## Inflict 1,000 faults on both pipelines, and check the result (FAULTS, SEED)
	$(BIN)/pytest tests/chaos/long_runs.py::test_chaos --capture=no $(ARGS)

soak: test-setup ## Watch memory and open files through 30 minutes of load and outages (MINUTES)
	$(BIN)/pytest tests/chaos/long_runs.py::test_soak --capture=no $(ARGS)

bench: test-setup ## Measure the relay beside Debezium and Kafka's tools (ARGS=--help for more)
	$(BIN)/python -m scripts.bench $(ARGS)

lint: $(INSTALLED) ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(INSTALLED) ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

reference: $(INSTALLED) ## Write docs/reference.md from the commands
	$(BIN)/python -m scripts.reference
