PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo demo-kafka test test-kafka lint bench

demo: .venv/.base .venv/.kernels
	$(BIN)/streamcf demo

# The same through Apache Kafka on loopback, which needs Java and Maven. ARGS='--port 8080' adds the console.
demo-kafka: .venv/.base .venv/.kernels
	$(BIN)/python -m tests.local_kafka $(BIN)/streamcf demo $(ARGS)

# The demo goes first so that the kernels compile once, not in every test process.
test: .venv/.test .venv/.kernels
	$(BIN)/streamcf demo > /dev/null
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet

# Every test that uses a broker, on Apache Kafka. Tests of one group share their brokers.
test-kafka: .venv/.test .venv/.kernels
	$(BIN)/python -m tests.local_kafka $(BIN)/streamcf demo > /dev/null
	STREAMCF_TEST_KAFKA=apache $(BIN)/pytest -m kafka --numprocesses 2 --dist loadgroup --quiet

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench .venv/.kernels
	$(BIN)/python -m benchmarks $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	touch $@ .venv/.base

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,bench]'
	touch $@ .venv/.test .venv/.base

# Numba's cache misses a change in a kernel's callee when that is in another file.
.venv/.kernels: $(shell grep -rl 'streamcf.kernels.jit' streamcf --include '*.py') | $(BIN)/python
	find streamcf -name '*.nb[ic]' -delete
	touch $@
