PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test test-server test-client lint gpu-check soak

serve: .venv/installed-piper
	@$(BIN)/voxtick serve $(ARGS)

test: test-server test-client

test-server: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-client: .venv/installed-dev client/.venv/installed
	cd client && $(BIN)/pytest $(ARGS)

lint: .venv/installed-dev client/.venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/pyright --project client

soak: .venv/installed-dev
	VOXTICK_TEST_SOAK=1 $(BIN)/pytest -s -m soak

# BASELINE is the path of moshi-server's tts.py. Once `make test` has installed .venv, this needs no network.
gpu-check: export HF_HUB_OFFLINE = 1
gpu-check: .venv/installed-dev
	@$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "gpu-check needs a CUDA GPU")'
	@$(if $(BASELINE),,echo "No baseline: add BASELINE=moshi/rust/moshi-server/tts.py to compare with it")
	@command -v gcc > /dev/null || (echo "Triton needs gcc and Python's headers" && false)
	$(BIN)/pytest --numprocesses 4 -k "(cuda or triton) and not real_weights and not compile"
	$(BIN)/voxtick bench step --batch-sizes 1,64,256,1000 --frames 60 --markdown gpu-check.md --plot gpu-check.png \
		$(if $(BASELINE),--baseline "$(BASELINE)" --baseline-up-to 64) $(ARGS)
	@grep -q "Triton kernels in graphs" gpu-check.md && ! grep "voxtick ran" gpu-check.md \
		|| (echo "The engine fell back to a slower path" && false)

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
