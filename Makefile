# The interpreter of `make run`. The tests run on the one in .python-version, which uv finds or downloads.
PYTHON ?= python3
BIN := .venv/bin
UV := .venv-uv/bin/uv

# make test ARGS="-n 4" on more cores, or ARGS="-n 0" to debug.
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder
# The tests start about a hundred processes, and each would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-postgresql test-wheel lint tools kernels constraints

# make run ARGS="--port 9000"
run: .venv-run/installed
	.venv-run/bin/treevote serve $(ARGS)

test: kernels
	$(PYTEST) $(ARGS)

test-postgresql: kernels
	$(PYTEST) tests/service --database postgresql -m "database and not own_database" $(ARGS)

# Installs the wheel as the image does, on the image's Python, and runs the README's three calls on it.
test-wheel: .venv/installed
	$(UV) venv --quiet --clear --python $(shell sed -n 's/^ARG BASE=python:\([0-9.]*\).*/\1/p' Dockerfile) .venv-wheel
	$(UV) build --quiet --wheel --build-constraints constraints.txt --out-dir .venv-wheel
	$(UV) pip install --quiet --python .venv-wheel --constraints constraints.txt "$$(ls .venv-wheel/*.whl)[onnx]"
	$(BIN)/pytest tests/service/test_installing.py --installed-command $(CURDIR)/.venv-wheel/bin/treevote $(ARGS)

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: .venv/installed

# Once, rather than in every process that the tests start.
kernels: .venv/installed
	$(BIN)/treevote compile-kernels

# Pins the latest release of every dependency.
constraints: | $(UV)
	$(UV) pip compile pyproject.toml --quiet --upgrade --universal --all-extras --no-header --no-annotate \
		--output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	$(UV) pip install --quiet --python .venv --constraints constraints.txt --editable ".[test,lint]"
	@touch $@

.venv-run/installed: pyproject.toml constraints.txt | .venv-run/bin/pip
	@echo "Installing into .venv-run. The first time, this takes a minute or two."
	.venv-run/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[onnx]"
	@touch $@

$(UV): | .venv-uv/bin/pip
	.venv-uv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# From outside the checkout, where pyenv does not read .python-version and demand that version.
.venv-run/bin/pip:
	@cd / && $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo "Treevote requires Python 3.14 or later. Select one: make PYTHON=python3.15"; exit 1; }
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-run"

.venv-uv/bin/pip:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
