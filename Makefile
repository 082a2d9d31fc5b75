# Needs only Python and make. docs/development.md describes the targets.

PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: test demo lint bench chaos soak mutations setup services services-stop requirements
.DELETE_ON_ERROR:

test: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

demo: setup
	@PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@if grep -q '^\[tool\.importlinter' pyproject.toml; then $(BIN)/lint-imports; fi

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

chaos soak mutations: setup
	$(BIN)/python -m devtools.$@ $(ARGS)

services: setup
	@$(BIN)/python -m devtools.services start

services-stop: setup
	@$(BIN)/python -m devtools.services stop

# sentence-transformers is left out because it brings torch. ARGS=--upgrade moves the pins.
requirements: | $(UV)
	$(UV) pip compile pyproject.toml --quiet --universal --python-version 3.11 --group dev \
		$$(sed -n '/^\[project.optional-dependencies\]/,/^\[/s/^\([a-z0-9-]*\) = .*/--extra=\1/p' pyproject.toml \
			| grep -v sentence-transformers) \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt $(ARGS)

setup: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements.txt --editable .
	@touch $@

# uv takes an installed Python that fits, or else downloads one.
$(BIN)/python: | $(UV)
	@$(UV) venv --quiet --clear --python '>=3.11,<3.13' .venv || { \
		echo "kappadex needs Python 3.11 or 3.12. Install one, put it on PATH, and run make again." >&2; exit 1; }

$(UV):
	@mkdir -p $(@D)
	@if command -v uv >/dev/null; then ln -sf "$$(command -v uv)" $@; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		$(PYTHON) -m pip install --quiet --upgrade --target .tools 'uv>=0.9,<1'; \
	elif $(PYTHON) -m venv .tools; then .tools/bin/pip install --quiet 'uv>=0.9,<1'; \
	else echo "Set-up needs uv, or Python with pip (Debian: apt-get install python3-pip)." >&2; exit 1; fi
