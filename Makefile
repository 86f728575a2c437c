# Each target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
# Most of a test is waiting, so there are more processes than a small machine has cores.
JOBS ?= 4
PYTEST := $(BIN)/pytest -n $(JOBS) --dist worksteal
EXTRAS := anthropic,chaos,codecs,mcp,openai,otel,postgres,storage
CONDA := $(firstword $(foreach program,micromamba mamba conda,$(shell command -v $(program))))

export PATH := $(PATH):$(CURDIR)/.tools/temporal/bin
export TEMPORAL_VERSION_CHECK_DISABLED := 1

.PHONY: demo test chaos gate bench lint install server

demo: $(BIN)/.demo server
	$(BIN)/helikon demo $(ARGS)

test: install server
	$(PYTEST) $(ARGS)

chaos: install server
	$(PYTEST) -m chaos $(ARGS)

gate: install server
	$(PYTEST) -m chaos --chaos-gate $(ARGS)

bench: install server
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

install: $(BIN)/.dev

# Without conda, Temporal's SDK downloads the server, or says how to supply one.
server:
ifneq ($(CONDA),)
	@[ -n "$$TEMPORAL_BIN" ] || command -v temporal >/dev/null || \
		$(CONDA) create -y -q -p $(CURDIR)/.tools/temporal --override-channels -c conda-forge temporalio-cli
endif

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --disable-pip-version-check uv

$(BIN)/.demo: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python -e '.[chaos,openai]'
	@touch $@

$(BIN)/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python -e '.[$(EXTRAS)]' --group dev
	@touch $@
