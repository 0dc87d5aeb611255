PYTHON ?= python3
BIN := .venv/bin
SERVER_TESTS = $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)
CLIENT_TESTS = cd client && $(BIN)/pytest $(ARGS)
INSTALL = $(BIN)/uv pip install --python $(@D)
# From 2.11, torch is built for CUDA 13, which needs driver 580 and a card of compute capability 7.5.
GPUS = nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2> /dev/null
FOR_CUDA_12 = awk -F, '/^[0-9]/ && ($$1 + 0 < 580 || $$2 + 0 < 7.5) { print ",<2.11"; exit }'
# Before 2.10, a file of weights can run code: CVE-2026-24747.
TORCH ?= torch>=2.10$(shell $(GPUS) | $(FOR_CUDA_12))

.PHONY: serve install test test-quick test-server test-client test-installs lint gpu-check codec-check soak

# torch is nine tenths of the download, so it waits until a server needs it.
serve: $(or $(wildcard .venv/installed-torch),.venv/installed-piper)
	@test -e .venv/installed-torch || test "$$($(BIN)/python -m voxtick.cli.needs_torch $(ARGS) 2> /dev/null)" != yes \
		|| $(MAKE) --no-print-directory install
	@$(BIN)/voxtick serve $(ARGS)

install: .venv/installed-torch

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

# ARGS may name some of the cases.
test-installs: | $(BIN)/uv
	$(BIN)/python tests/project/installs.py $(ARGS)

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

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxtick needs Python 3.11 or later: make PYTHON=python3.11")'
	test -e $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'uv>=0.10'

.venv/installed-piper: pyproject.toml | $(BIN)/uv
	printf '%s\n' torch moshi | $(INSTALL) -e '.[piper,kokoro]' --excludes -
	@touch $@

.venv/installed-torch: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e '.[piper,kokoro]' '$(TORCH)'
	@touch $@

# With bytecode, or each of the tests' processes would compile torch at the same time.
.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e '.[piper,dev]' '$(TORCH)' --compile-bytecode
	@touch $@ .venv/installed-torch

# The codecs' makers' own code, which tests compare with. Its 170 dependencies are not needed.
.venv/makers/installed: | $(BIN)/uv
	$(BIN)/uv pip install --python .venv --no-deps --target $(@D) \
		nemo-toolkit==3.0.0 fish-speech==0.1.0 descript-audio-codec==1.0.0 s3tokenizer==0.3.0
	@touch $@

# Apart, so that its tests show that the client needs nothing of the server's.
client/.venv/installed: client/pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --allow-existing --python .venv $(@D)
	$(INSTALL) -e 'client/[pipecat,livekit,dev]' --compile-bytecode
	@touch $@
