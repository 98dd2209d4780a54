PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo demo-kafka test test-kafka test-bounds checked-kernels peers lint bench

demo: $(VENV)/.base $(VENV)/.kernels
	$(BIN)/streamcf demo

# The same through Apache Kafka on loopback, which needs Java and Maven. ARGS='--port 8080' adds the console.
demo-kafka: $(VENV)/.base $(VENV)/.kernels
	$(BIN)/python -m tests.local_kafka $(BIN)/streamcf demo $(ARGS)

test: $(VENV)/.test $(VENV)/.kernels
	$(BIN)/streamcf compile
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet

# Every test that uses a broker, on Apache Kafka. Tests of one group share their brokers.
test-kafka: $(VENV)/.test $(VENV)/.kernels
	$(BIN)/python -m tests.local_kafka $(BIN)/streamcf demo > /dev/null
	STREAMCF_TEST_KAFKA=apache $(BIN)/pytest -m kafka --numprocesses 2 --dist loadgroup --quiet

# The kernels' tests, compiled apart with a check on every index.
test-bounds checked-kernels: export NUMBA_BOUNDSCHECK = 1
test-bounds checked-kernels: export NUMBA_CACHE_DIR = $(abspath $(VENV))/checked-kernels
test-bounds: checked-kernels
	$(BIN)/pytest --numprocesses 2 --quiet $(addprefix tests/,model family ranking query writer store events)

checked-kernels: $(VENV)/.test $(VENV)/.checked-kernels
	$(BIN)/streamcf compile

# Other recommenders, with which `make test` then compares the lists.
peers: $(VENV)/.test
	$(INSTALL) '.[peers]'

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench $(VENV)/.kernels
	$(BIN)/python -m benchmarks $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	touch $@ $(VENV)/.base

$(VENV)/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,bench]'
	touch $@ $(VENV)/.test $(VENV)/.base

# Numba's cache misses a change in a kernel's callee when that is in another file.
KERNELS := $(shell grep -rl 'streamcf.kernels.jit' streamcf --include '*.py')

$(VENV)/.kernels: $(KERNELS) | $(BIN)/python
	find streamcf -name '*.nb[ic]' -delete
	touch $@

$(VENV)/.checked-kernels: $(KERNELS) | $(BIN)/python
	rm -rf $(VENV)/checked-kernels
	touch $@
