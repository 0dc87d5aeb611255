PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test test-server test-client lint

serve: .venv/installed-piper
	@$(BIN)/voxtick serve $(ARGS)

test: test-server test-client

test-server: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-client: .venv/installed-dev client/.venv/installed
	cd client && $(BIN)/pytest $(ARGS)

lint: .venv/installed-dev client/.venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/pyright --project client

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxtick needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[piper,$*]'
	@touch $@

# Pipecat and moshi need different versions of aiohttp.
client/.venv/installed: client/pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv client/.venv
	client/$(BIN)/pip install -e 'client/[pipecat,livekit,dev]'
	@touch $@

.PRECIOUS: .venv/installed-%
