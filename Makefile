PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test

demo: .venv/installed
	$(BIN)/fvtool demo demo

docs: .venv/installed-dev
	$(BIN)/mkdocs build

test: .venv/installed-all docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.venv/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/installed-all: .venv/installed-dev
	$(BIN)/pip install --quiet --editable ".[deep,cluster,dev]"
	touch $@
