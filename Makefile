PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench

demo: .venv/.base .venv/.kernels
	$(BIN)/streamcf demo

# The demo goes first so that the kernels compile once, not in every test process.
test: .venv/.test .venv/.kernels
	$(BIN)/streamcf demo > /dev/null
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet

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
