PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need only the CPU build. Pinned so that pip can take one that is at hand instead of CUDA's.
TORCH ?= torch==2.13.0

.PHONY: demo test lint format test-gpu gpu-wheels bench-isolation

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

# For a machine with a GPU and no network: run `make gpu-wheels` elsewhere and bring .wheels along.
# torch, with CUDA, must be installed there already.
test-gpu:
	$(PYTHON) -m pip install --quiet --no-index --find-links .wheels --no-deps --upgrade --target .venv-gpu .wheels/*.whl
	PYTHONPATH=$(CURDIR):$(CURDIR)/workers:$(CURDIR)/.venv-gpu $(PYTHON) -m pytest tests/gpu
	PYTHONPATH=$(CURDIR):$(CURDIR)/workers:$(CURDIR)/.venv-gpu $(PYTHON) -m benchmarks.gpu

GPU_PYTHON ?= 3.12
gpu-wheels:
	$(PYTHON) -m pip download --quiet --dest .wheels --only-binary :all: --python-version $(GPU_PYTHON) \
		--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
		'av>=18.1,<19' msgpack psutil pytest pytest-timeout

bench-isolation: $(VENV)/.dev
	$(BIN)/python -m benchmarks.isolation

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/pip install --quiet --editable '.[dev,remote]' '$(TORCH)'
	touch $@
