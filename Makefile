# Every target sets up .venv first, so Python 3.11 or 3.12 and make are all that a machine needs.
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))
PYTHON ?= $(firstword $(foreach name,python3 python3.12 python3.11 python,$(shell $(name) -c '$(SUPPORTED)' 2>/dev/null && echo $(name))))
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: install demo test bounds lint bench docs

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(BIN)/jesse-mcp demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile -p no:benchmark $(ARGS)

# The differential tests again, with every read and write of every kernel checked. Those kernels have their own cache.
bounds: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/bounds-checked $(BIN)/python -m pytest -p no:benchmark \
		tests/fastcore/test_engine_differential.py tests/fastcore/test_engine_paths.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry .

# The page is written even when a target is missed, and then says so.
bench: $(VENV)/.installed-dev
	$(BIN)/python -m pytest benchmarks $(ARGS); status=$$?; $(BIN)/python -m benchmarks.page && exit $$status

docs: $(VENV)/.installed
	$(BIN)/python -m mcp_app.tools.reference > docs/tools.md
	$(BIN)/python -m mcp_app.tools.stubs > mcp_app/tools/methods.pyi

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "jesse-mcp needs Python 3.11 or 3.12. Name one: make PYTHON=/path/to/python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ $(VENV)/.installed
