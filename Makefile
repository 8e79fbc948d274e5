# Each target needs only Python 3.11+ and make, and installs what it needs in VENV.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-ordinary test-real-model quick lint

demo: $(VENV)/installed-local
	$(BIN)/runner run demo --model local

# A real model wants every core, so its tests come last and alone.
test: test-ordinary
	$(MAKE) test-real-model

test-ordinary: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m "not real_model"

test-real-model: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q -m real_model

quick: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m "not real_model and not slow"

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict runner tools
	$(BIN)/lint-imports --no-cache

# The stamp is named for an extra, and made last, so that an interrupted install is done again.
$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)
