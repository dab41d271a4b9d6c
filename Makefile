PYTHON ?= python3
VENV ?= .venv
# Another package index for torch alone: PyTorch's ROCm or CPU builds (docs/install.md).
TORCH_INDEX ?=
ARGS ?=

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TRITON := $(VENV)/.triton
PYTEST := scripts/without-network $(BIN)/pytest -n 2 --dist loadgroup

# Or each of the hundreds of processes that tests and benchmarks start would compile farm again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-clusters test-week capture-check lint bench bench-more gpu-check image-check install

run: $(INSTALLED)
	$(BIN)/farm submit --suite all $(ARGS)

test: $(TRITON)
	$(PYTEST) -m 'not gpu and not cluster and not slow and not week' $(ARGS)

test-slow: $(TRITON)
	$(PYTEST) -m slow $(ARGS)

test-clusters: $(INSTALLED)
	$(PYTEST) -m cluster $(ARGS)

# The first downloads a model, so it needs the network. The second writes 1 GB to the temporary folder.
capture-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.real_model
	$(BIN)/python -m benchmarks.capture_cost

test-week: $(INSTALLED)
	scripts/without-network $(BIN)/pytest -s tests/deploy/test_week.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each compares farm with something else in one run. Leave the machine to them; docs/benchmarks.md has the figures.
bench: $(INSTALLED)
	scripts/without-network $(BIN)/python -m benchmarks.targets $(ARGS)

BENCHMARKS ?= start_up timing_accuracy native_timing on_ray makespan check_cost capture_cost

bench-more: $(INSTALLED)
	set -e; for name in $(BENCHMARKS); do scripts/without-network $(BIN)/python -m benchmarks.$$name; done

gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

image-check:
	TORCH_INDEX='$(TORCH_INDEX)' scripts/check-image

install: $(INSTALLED)

# Only tests need it. It is large, and would overwrite the Triton that a GPU's build of torch brings.
$(TRITON): $(INSTALLED)
	$(BIN)/python -c 'import triton' 2>/dev/null || $(BIN)/pip install --quiet --constraint constraints.txt triton
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "farm needs Python 3.11 or later: set PYTHON=")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(BIN)/pip install --quiet --index-url '$(TORCH_INDEX)' "$$(grep '^torch==' constraints.txt)")
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@
