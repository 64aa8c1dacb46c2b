PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN = $(VENV)/bin

.PHONY: demo test test-databases test-browser test-package bench lint

demo: $(VENV)/.has-demo
	@$(BIN)/python testproject/manage.py demo --port $(PORT)

test: $(VENV)/.has-test
	$(BIN)/pytest -n 4 -m 'not slow' $(ARGS)

test-databases: $(VENV)/.has-test-databases
	$(BIN)/python -m tests.servers $(ARGS)

test-browser: $(VENV)/.has-test-browser
	$(BIN)/pytest tests/browser $(ARGS)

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
