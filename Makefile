PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint

serve: .venv/installed-piper
	@$(BIN)/voxtick serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxtick needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[piper,$*]'
	@touch $@

.PRECIOUS: .venv/installed-%
