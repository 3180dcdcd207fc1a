PYTHON ?= python3
PYTHONS ?= $(CURDIR)/.venv/bin/python
WORKERS ?= auto
BIN := .venv/bin

.PHONY: setup extras demo test lint check-install bench page

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Without these, the tests of PostgreSQL and Ray are skipped.
extras: .venv/extras

.venv/extras: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[postgres,ray]'
	touch $@

demo: setup
	$(BIN)/fanfold run examples/stdlib_report/flow.yaml

# The tests start fanfold thousands of times, and under PYTHONDONTWRITEBYTECODE each start would compile it anew.
test: setup
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -rs -n $(WORKERS) --dist loadgroup

lint: extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: setup
	.ci/check-install $(PYTHONS)

# make bench ARGS="map-100k --no-peers" measures a part; see docs/benchmarks.md.
bench: extras
	$(BIN)/python -m benchmarks $(ARGS)

# Rebuilds the committed web page from web/. Needs Node 20.19 or later.
page: web/node_modules/.package-lock.json
	npm --prefix web run lint
	npm --prefix web test
	npm --prefix web run build

web/node_modules/.package-lock.json: web/package-lock.json
	npm --prefix web ci
