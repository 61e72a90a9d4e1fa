# Each target sets up .venv first, with the Python that .python-version names.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-quick test-gpu test-windows lint

run: .venv/.run
	$(BIN)/python scripts/train.py $(ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

test-quick: .venv/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not slow"

test-gpu: .venv/.dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no CUDA GPU.')"
	$(BIN)/python -m pytest -q -m gpu -n auto --maxprocesses 4
	$(BIN)/python -m benchmarks.gpu

test-windows: .venv/.dev
	bash .ci/windows

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. This takes a few minutes, once."
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/.run
