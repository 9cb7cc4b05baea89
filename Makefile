PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test lint bench bench-all soak

run: .venv/requirements.installed
	@exec $(BIN)/python manage.py serve $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/requirements-dev.installed
	$(BIN)/python -m benchmarks $(ARGS)

bench-all: bench
	set -e; for each in pages cdc_backlog tpch_steps many_loads wide; do $(BIN)/python -m benchmarks.$$each; done

soak: .venv/requirements-dev.installed
	$(BIN)/python -m tests.soak $(ARGS)

# Changed pins are installed into the environment as it stands, since a server may be running from it.
.venv/%.installed: %.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(BIN)/pip:
	@command -v $(PYTHON) > /dev/null || { echo "$(PYTHON) was not found. Install it, or name it: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv .venv
