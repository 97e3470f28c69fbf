PYTHON ?= python3
BIN := .venv/bin

# Where Python may not cache bytecode by itself, each start of Prefect takes many times as long.
export UV_COMPILE_BYTECODE ?= 1
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs install pretrained

demo: install
	$(BIN)/mol demo
	@echo "To run these, first: source .venv/bin/activate"

# Three workers keep two cores busy, as tests often wait for a server.
# Tests that need PostgreSQL, torch or a browser run only if CI is set.
test: install
	MOL_TEST_LIGHT=1 $(BIN)/pytest -n 3 --dist worksteal

quick: install
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" tests/core tests/schemas tests/plugins molcore

docs: install
	$(BIN)/python docs/generate.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# pip, and not uv, so that a CPU build of torch is taken where pip is set up to find one.
pretrained: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch transformers

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev]"
	touch $@
