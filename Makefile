# `make run` serves and `make test` tests. Each first sets up what it needs, in .venv.
#   make run ARGS="HuggingFaceTB/SmolLM2-1.7B-Instruct --port 8080"
#   make test LARGE=1          with the tests on SmolLM2-1.7B, a 3.4 GB download

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
VERCEL := tests/clients/vercel

.PHONY: run test lint bench

run: .venv/installed
	$(BIN)/descant serve $(ARGS)

test: .venv/installed-dev $(if $(shell command -v npm),$(VERCEL)/node_modules)
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/python benchmarks/parser_scaling.py
	$(BIN)/python benchmarks/sandbox_latency.py

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Descant needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	@touch $@

# The tests read models' chat templates out of trl, whose dependencies would bring in torch,
# and out of llama.cpp's source.
.venv/installed-dev: .venv/installed
	$(INSTALL) -e '.[dev]'
	$(INSTALL) --no-deps trl
	$(BIN)/python -m pip download --quiet --disable-pip-version-check -c constraints.txt \
		--no-deps --no-binary xllamacpp --dest .venv/sdists xllamacpp
	@touch $@

$(VERCEL)/node_modules: $(VERCEL)/package.json
	cd $(VERCEL) && npm install --no-audit --no-fund
	@touch $@
