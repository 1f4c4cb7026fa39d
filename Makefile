# Needs only Python and make. uv goes into .tools/, and the locked dependencies into .venv/, with the
# Python that .python-version names. uv downloads that if the machine lacks it.
PYTHON ?= python3
# The last Python that the oldest supported scikit-learn and MLflow have builds for, and the newest.
OLDEST_PYTHON ?= 3.13
NEWEST_PYTHON ?= 3.15
UV := .tools/bin/uv
BIN := .venv/bin

# Tests of each layer that start no server and no browser.
QUICK := tests/data tests/evaluation tests/formats tests/result tests/searchcv \
	tests/stats/test_accuracy.py tests/stats/test_mcnemar.py tests/search/test_strategies.py \
	tests/models/test_contract.py tests/models/test_trees.py tests/job/test_reading.py \
	tests/job/test_grids.py tests/objective/test_search.py tests/geo/test_scene.py tests/cli/test_globs.py
# Those that lean most on other libraries.
ACROSS_VERSIONS := $(QUICK) tests/tracking/test_stores.py tests/tracking/test_process.py \
	tests/search/test_contract.py tests/cli/test_commands.py tests/geo/test_assessing.py \
	tests/job/test_categories.py tests/job/test_estimators.py tests/job/test_metrics.py

.PHONY: setup demo check test test-oldest test-newest lint docs bench ui

setup: .venv/installed .venv/compiled

demo: setup
	$(BIN)/tuner run configs/demo.yaml

check: lint
	$(BIN)/pytest -n 2 -q $(QUICK)

test: setup
	$(BIN)/pytest -n 2

test-oldest test-newest: test-%: setup .venv-%/installed
	.venv-$*/bin/pytest -n 2 -q $(ACROSS_VERSIONS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Every page is read again each time, or a second run would miss the warnings of the first.
docs: .venv/installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

bench: setup
	$(UV) sync --locked --compile-bytecode --group bench
	$(BIN)/python -m benchmarks $(ARGS)

ui: setup
	$(BIN)/tuner ui

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.14,<0.15"

.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --locked --compile-bytecode
	touch $@

# The lowest versions that pyproject.toml allows, and whatever the tests need beside them.
.venv-oldest/installed: pyproject.toml | $(UV)
	$(UV) venv --clear --python $(OLDEST_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --compile-bytecode --resolution lowest-direct --editable .
	$(UV) pip install --python $(@D) --compile-bytecode --group quick
	touch $@

.venv-newest/installed: pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=$(@D) $(UV) sync --locked --compile-bytecode --python $(NEWEST_PYTHON) \
		--no-dev --group quick
	touch $@

# numba notices a change in a compiled function's own file, but not in the files that it calls.
.venv/compiled: tuner/_common/compiled.py $(wildcard tuner/models/*/*.py) | .venv/installed
	find tuner -name '*.nb[ic]' -delete
	touch $@
