PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need only the CPU build. Pinned so that pip can take one that is at hand instead of CUDA's.
TORCH ?= torch==2.13.0

.PHONY: demo test lint format bench-isolation

# Read from the environment, and not expanded by make, so that any file name stays one word.
unexport VIDEO
demo: export DEMO_VIDEO = $(value VIDEO)
demo: $(VENV)/.core
	@$(BIN)/python examples/demo.py $${DEMO_VIDEO:+"$$DEMO_VIDEO"}

test: lint
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench-isolation: $(VENV)/.dev
	$(BIN)/python -m benchmarks.isolation

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/pip install --quiet --editable '.[dev,remote]' '$(TORCH)'
	touch $@
