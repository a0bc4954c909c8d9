PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# Tests start Python many times, and each would compile what it imports again.
unexport PYTHONDONTWRITEBYTECODE

is_required_python = $(1) --version 2>/dev/null | grep -qF 'Python $(PYTHON_VERSION).'
define create_venv
@test -d .venv || $(call is_required_python,$(PYTHON)) || { \
  echo "Python $(PYTHON_VERSION) is required, but $(PYTHON) is missing or is another version." >&2; \
  echo "Install it, or give its path: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; exit 1; }
test -d .venv || $(PYTHON) -m venv .venv
@$(call is_required_python,$(BIN)/python) || { \
  echo ".venv does not have Python $(PYTHON_VERSION). Delete that directory, and run make again." >&2; exit 1; }
endef

.PHONY: demo test test-integration test-slow lint lowest-check lock

demo: .venv/installed-runtime
	$(BIN)/catalog demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile -m 'not slow and not integration'

test-integration: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile -m integration

test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint sql

# Runs the main job from a built wheel, on the lowest versions that pyproject.toml allows.
lowest-check:
	$(PYTHON) .ci/check_lowest.py .venv/lowest

# What torch needs only on Linux is left to torch.
lock: .venv/installed
	{ head -n 1 requirements.txt; $(BIN)/pip freeze --exclude-editable | sed -E 's/\+cpu$$//; /^(nvidia-|cuda-|triton=)/d'; } > requirements.new
	mv requirements.new requirements.txt

# The package and its dependencies, without the development tools, some of which need a C++ compiler.
.venv/installed-runtime: .python-version requirements.txt pyproject.toml
	$(create_venv)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

.venv/installed: .python-version requirements.txt pyproject.toml
	$(create_venv)
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@ .venv/installed-runtime
