# Each target sets up what it needs in $(VENV). Choose an interpreter with PYTHON=python3.12.
# With LOWEST=1, a new $(VENV) gets the lowest version of each dependency that pyproject.toml allows.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -qq
ifdef LOWEST
INSTALL += uv && $(BIN)/uv pip install -q --python $(BIN)/python --resolution lowest-direct
endif
EXAMPLE := examples/c/layers.c

.PHONY: demo test lint gpu-check

# The last command must exit with 1, since one of its rules is wrong.
demo: $(VENV)/has-eqsat
	@printf '\n== 1. A C function as it was written, in $(EXAMPLE)\n'
	@sed -n '/^void dense/,/^}/p' $(EXAMPLE)
	@printf '\n== 2. eqsat opt writes build/fast.c, which builds in place of that file\n'
	@mkdir -p build
	@$(BIN)/eqsat opt $(EXAMPLE) -o build/fast.c
	@printf '\n== 3. eqsat bench compiles both at -O3, times them and compares their results\n'
	@$(BIN)/eqsat bench $(EXAMPLE) --kernel dense --arg batch=64 --arg in=256 --arg out=256
	@printf '\n== 4. eqsat prove checks two rewrite rules, of which one is wrong\n'
	@$(BIN)/eqsat prove examples/demo.rules --all; test $$? = 1

gpu-check: $(VENV)/has-eqsat
	$(BIN)/python bench/gpu.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --dist loadfile $(PYTEST_FLAGS)

# Types and layers are checked on the wheel, from another folder: that is how users' type checkers see the package.
lint: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(INSTALL) --no-deps --target build/typed/site .
	cd build/typed && PYTHONPATH=site "$(abspath $(BIN))/mypy" --config-file ../../pyproject.toml -p eqsat
	cd build/typed && PYTHONPATH=site "$(abspath $(BIN))/lint-imports" --no-cache --config ../../pyproject.toml

$(VENV)/has-eqsat: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "eqsat needs Python 3.11 or later: set PYTHON")'
	@echo "Installing eqsat into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/has-test $(VENV)/has-lint: $(VENV)/has-%: $(VENV)/has-eqsat
	$(INSTALL) --editable '.[$*]'
	@touch $@
