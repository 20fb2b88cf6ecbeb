PYTHON ?= python3
BIN := .venv/bin
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

# The benchmarks take ONLY="section ...". This gives those of the listed sections that it wants.
wanted = $(if $(ONLY),$(filter $(1),$(ONLY)),$(1))
# This gives the path of a file in the folder DATA, or nothing if it is not there.
in_data = $(if $(DATA),$(wildcard $(DATA)/$(1)))

.PHONY: demo test docs bench accuracy

demo: .venv/installed
	$(BIN)/selftrain simulate --plot demo.png

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check src tests benchmarks tools
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

docs: .venv/installed-docs
	PYTHONPATH=tools $(BIN)/zensical build --clean --strict
	@echo "Open site/index.html. For search, serve it: $(PYTHON) -m http.server -b 127.0.0.1 -d site"

# learning.py also times release 0.2.0, which needs cattrs.
bench: .venv/installed-molecules
	$(BIN)/pip install --quiet astartes cattrs kennard-stone
	$(TIMED) benchmarks/speed.py $(ONLY)
	$(TIMED) benchmarks/fits.py $(ONLY)
	$(TIMED) benchmarks/learning.py $(ONLY)
	$(if $(call wanted,reading),$(TIMED) benchmarks/reading.py)
	$(if $(call wanted,reports),$(TIMED) benchmarks/reports.py)
	$(TIMED) benchmarks/candidates.py $(ONLY)
	$(if $(call wanted,real_data),$(TIMED) benchmarks/real_data.py speed)
	$(if $(call wanted,scale),$(TIMED) benchmarks/scale.py)

# Without DATA, this runs on the data sets that scikit-learn ships.
accuracy: .venv/installed $(if $(DATA),.venv/installed-molecules)
	$(BIN)/python benchmarks/accuracy.py $(ONLY) $(if $(DATA),--data $(DATA)) $(OPTIONS)
	$(BIN)/python benchmarks/honesty.py $(ONLY) $(if $(DATA),--data $(DATA)) $(OPTIONS)
	$(if $(call in_data,files/gb1_variants.csv), \
		$(BIN)/python benchmarks/candidates.py $(DATA) $(ONLY) $(OPTIONS))
	$(if $(and $(call in_data,expr_tcga_brca.npz),$(call wanted,known agreement)), \
		$(BIN)/python benchmarks/real_data.py $(DATA) $(call wanted,known agreement))
	$(if $(and $(call in_data,files/mdp_genotype.hmp.txt),$(call wanted,genotypes)), \
		$(BIN)/python benchmarks/genotypes.py $(DATA)/files)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# .venv/installed-dev adds the extra `dev`, and so on.
.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
