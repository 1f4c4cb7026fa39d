# Needs only Python 3.11+ and make: uv goes into .tools/, the locked dependencies into .venv/.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup demo test lint bench ui

setup: .venv/installed .venv/compiled

demo: setup
	$(BIN)/tuner run configs/demo.yaml

test: setup
	$(BIN)/pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: setup
	$(UV) sync --locked --compile-bytecode --group bench
	$(BIN)/python -m benchmarks $(ARGS)

ui: setup
	$(BIN)/tuner ui

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.14,<0.15"

.venv/installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --compile-bytecode --python .tools/bin/python
	touch $@

# numba notices a change in a compiled function's own file, but not in the files that it calls.
.venv/compiled: tuner/_common/compiled.py $(wildcard tuner/models/*/*.py) | .venv/installed
	find tuner -name '*.nb[ic]' -delete
	touch $@
