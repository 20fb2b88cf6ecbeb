PYTHON ?= python3
BIN := .venv/bin
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

.PHONY: demo test bench accuracy

demo: .venv/installed
	$(BIN)/selftrain simulate --plot demo.png

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check src tests benchmarks
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

bench: .venv/installed
	$(BIN)/pip install --quiet astartes kennard-stone
	$(TIMED) benchmarks/speed.py $(ONLY)
	$(TIMED) benchmarks/fits.py $(ONLY)
	$(TIMED) benchmarks/learning.py $(ONLY)
	$(if $(ONLY),,$(TIMED) benchmarks/scale.py)

accuracy: .venv/installed
	$(BIN)/python benchmarks/accuracy.py $(DATA) $(ONLY)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
