PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install --quiet
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test test-slow test-long test-smoke lint docs notebooks bench

demo: $(VENV)/installed-core
	$(BIN)/biaslab demo

test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow and not long"

test-slow: $(VENV)/installed-dev
	$(PYTEST) -m "slow and not long"

test-long: $(VENV)/installed-dev
	$(PYTEST) -m long

test-smoke: $(VENV)/installed-dev
	$(PYTEST) -m "smoke and not long"

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/site

notebooks: $(VENV)/installed-dev
	$(BIN)/python -m tests.notebooks notebooks/*.ipynb

# The peers get an environment of their own, so that they cannot hold our dependencies back.
bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable . --requirement benchmarks/requirements.txt
	.venv-bench/bin/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-core: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@ $(VENV)/installed-core

$(VENV)/installed-docs: docs/requirements.txt $(VENV)/installed-core
	$(INSTALL) --requirement docs/requirements.txt
	touch $@
