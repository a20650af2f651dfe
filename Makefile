ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
VENV ?= .venv
RUN := $(VENV)/$(SCRIPTS)/python -m
TESTS ?=
BENCHMARKS ?=
WORKERS ?= 2
PEER_VENV ?= $(VENV)/peers

.PHONY: demo test benchmark

demo: $(VENV)/.base
	$(RUN) sp_strategy paper --out out/paper
	$(RUN) sp_strategy compare --out out/compare

test: $(VENV)/.dev
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest -q -n $(WORKERS) $(TESTS)

benchmark: $(VENV)/.benchmarks $(PEER_VENV)/.installed
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 PEER_PYTHON=$(PEER_VENV)/$(SCRIPTS)/python \
		$(RUN) benchmarks.speed $(BENCHMARKS)

# Some peers have no build for Python 3.15. If this fails, their rows say that they were not measured.
$(PEER_VENV)/.installed: benchmarks/peer-requirements.txt
	python3.13 -m venv $(@D) && $(@D)/$(SCRIPTS)/python -m pip install -q -r $< && echo > $@ || rm -f $(@D)/$(SCRIPTS)/python

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

$(VENV)/.base: setup.cfg | $(VENV)/pyvenv.cfg
	$(RUN) pip install -q -e .
	echo > $@

$(VENV)/.dev $(VENV)/.benchmarks: $(VENV)/.%: setup.cfg | $(VENV)/pyvenv.cfg
	$(RUN) pip install -q --no-compile -e ".[$*]"
	echo > $@
