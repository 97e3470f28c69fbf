PYTHON ?= python3
BIN := .venv/bin

# Where Python may not cache bytecode by itself, each start of Prefect takes many times as long.
export UV_COMPILE_BYTECODE ?= 1

.PHONY: demo test lint install

demo: install
	$(BIN)/mol demo
	@echo "To run these, first: source .venv/bin/activate"

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev]"
	touch $@
