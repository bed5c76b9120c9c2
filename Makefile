SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12), (3, 13), (3, 14)])
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
CORES ?= all
SUITE ?= forky
TESTS ?= tests/slurm
PROCESSES ?= 2
BIN := .venv/bin

.PHONY: setup demo test test-environments test-newer-slurm quick lint reference

setup: .venv/workflow.installed

demo: setup
	$(BIN)/snakemake --cores $(CORES)

# More processes than a small machine has cores, since some are always waiting for Slurm.
test: .venv/dev.installed
	$(BIN)/pytest --numprocesses 4

# The tests would build these themselves, but most of them would have to wait for that.
test-environments: .venv/dev.installed
	$(BIN)/python tests/environments.py

# The Slurm tests on the Slurm of a newer Debian, such as SUITE=trixie.
test-newer-slurm: .venv/dev.installed
	slurm=$$(tests/unpack_slurm.sh $(SUITE)) && TESTCLUSTER_SLURM=$$slurm NMTFLOW_REQUIRE_SLURM=1 \
		$(BIN)/pytest --numprocesses $(PROCESSES) $(TESTS)

quick: .venv/dev.installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

reference: setup
	$(BIN)/python docs/reference.py

.venv/workflow.installed: envs/workflow.txt pyproject.toml
	@test -n "$(PYTHON)" || { echo "error: nmtflow needs Python 3.11 to 3.14." \
		"Load one, or name it: make PYTHON=/path/to/python3.12" >&2; exit 1; }
	@echo "Installing nmtflow into .venv. This happens once, and takes a minute or two."
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement envs/workflow.txt --editable .
	@touch $@

.venv/dev.installed: envs/dev.txt .venv/workflow.installed
	$(BIN)/python -m pip install --quiet --constraint envs/workflow.txt --requirement envs/dev.txt
	touch $@
