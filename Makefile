PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test test-slow lint docs notebooks bench

demo: $(VENV)/installed-core
	$(BIN)/biaslab demo

test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/installed-dev
	$(PYTEST) -m slow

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

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed-core

$(VENV)/installed-docs: docs/requirements.txt $(VENV)/installed-core
	$(BIN)/pip install --quiet --requirement docs/requirements.txt
	touch $@
