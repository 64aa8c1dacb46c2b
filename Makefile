PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
THEMES ?= stock unfold jazzmin grappelli
BIN = $(VENV)/bin
DRIVER_TESTS = tests/db tests/models tests/runtime tests/store tests/upgrades \
	$(patsubst %,tests/cluster/test_%.py,frozen_nodes notifications outages setups)

.PHONY: demo test test-databases test-psycopg2 test-browser test-package bench lint

demo: $(VENV)/.has-demo
	@$(BIN)/python testproject/manage.py demo --port $(PORT)

test: $(VENV)/.has-test
	$(BIN)/pytest -n 4 -m 'not slow' $(ARGS)

test-databases: $(VENV)/.has-test-databases
	$(BIN)/python -m tests.servers $(ARGS)

# In an environment of its own, because Django prefers psycopg 3 wherever that is installed.
test-psycopg2:
	$(MAKE) VENV=$(VENV)-psycopg2 $(VENV)-psycopg2/.has-test-psycopg2
	$(VENV)-psycopg2/bin/python -m tests.servers postgresql -- $(or $(ARGS),$(DRIVER_TESTS))

test-browser: $(VENV)/.has-test-browser
	set -e; for theme in $(THEMES); do ADMIN_THEME=$$theme $(BIN)/pytest -n 2 tests/browser $(ARGS); done

test-package: $(VENV)/.has-test
	$(BIN)/pytest tests/package $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DATABASE_URL=sqlite://:memory: $(BIN)/python testproject/manage.py makemigrations --check --dry-run

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the extra of that name from pyproject.toml.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
