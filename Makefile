PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench page

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/fanfold run examples/stdlib_report/flow.yaml

test: setup
	$(BIN)/python -m pytest -q -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench ARGS="map-100k --no-peers" measures a part; see docs/benchmarks.md.
bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

# Rebuilds the committed web page from web/. Needs Node 20.19 or later.
page: web/node_modules/.package-lock.json
	npm --prefix web run lint
	npm --prefix web run build

web/node_modules/.package-lock.json: web/package-lock.json
	npm --prefix web ci
