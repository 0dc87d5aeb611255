PYTHON ?= python3
BIN := .venv/bin
SERVER_TESTS = $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)
CLIENT_TESTS = cd client && $(BIN)/pytest $(ARGS)

.PHONY: serve test test-quick test-server test-client lint gpu-check codec-check soak

serve: .venv/installed-piper
	@$(BIN)/voxtick serve $(ARGS)

# The two suites run side by side, and each one's output comes in one piece.
test: .venv/installed-dev .venv/makers/installed client/.venv/installed
	@log=$$(mktemp); ($(CLIENT_TESTS)) > $$log 2>&1 & \
		$(SERVER_TESTS); server=$$?; wait $$!; client=$$?; \
		cat $$log; rm $$log; exit $$((server || client))

test-quick: .venv/installed-dev
	$(BIN)/pytest --quick --numprocesses 3 --dist loadfile -rfE $(ARGS)

test-server: .venv/installed-dev .venv/makers/installed
	$(SERVER_TESTS)

test-client: .venv/installed-dev client/.venv/installed
	$(CLIENT_TESTS)

lint: .venv/installed-dev client/.venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pyright
	$(BIN)/pyright --project client

soak: .venv/installed-dev
	VOXTICK_TEST_SOAK=1 $(BIN)/pytest -s -m soak

# At the published sizes, on random weights. It takes 20 GB of memory, and half an hour on two cores.
codec-check: .venv/installed-dev .venv/makers/installed
	PYTHONPATH=tests $(BIN)/python tests/figures/codec_figures.py
	VOXTICK_TEST_FULL_CODECS=1 $(BIN)/pytest -v -s --timeout 0 \
		tests/engine/codecs/test_codec_parity.py tests/engine/codecs/test_codec_streams.py

# BASELINE is the path of moshi-server's tts.py. With PYTHON, nothing is installed and no network is needed.
OWN_PYTHON := $(filter-out file,$(origin PYTHON))
gpu-check: $(if $(OWN_PYTHON),,.venv/installed-dev)
	@exec $(if $(OWN_PYTHON),$(PYTHON),$(BIN)/python) cli/gpu_check_launcher.py \
		$(if $(BASELINE),--baseline "$(BASELINE)") $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxtick needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[piper,$*]'
	@touch $@

# The codecs' makers' own code, which tests compare with. Its 170 dependencies are not needed.
.venv/makers/installed: | $(BIN)/pip
	$(BIN)/pip install --no-deps --upgrade --target $(@D) \
		nemo-toolkit==3.0.0 fish-speech==0.1.0 descript-audio-codec==1.0.0 s3tokenizer==0.3.0
	@touch $@

# Pipecat and moshi need different versions of aiohttp.
client/.venv/installed: client/pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv client/.venv
	client/$(BIN)/pip install -e 'client/[pipecat,livekit,dev]'
	@touch $@

.PRECIOUS: .venv/installed-%
