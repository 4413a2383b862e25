PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest -q
BY_FILE := --dist loadgroup --no-loadscope-reorder
TRAINERS := .venv-trainers
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

# With no bytecode, each test process and each of Ray's workers would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint quick test trainers

demo: .venv/installed
	$(BIN)/ttsray demo

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# With no hub and none of its cache, a test that lacks its download mark fails here.
quick: lint
	HF_HUB_OFFLINE=1 HF_HOME=.venv/no-models $(PYTEST) -n 2 $(BY_FILE) -m 'not ray and not download' @tests/quick.txt

# Three processes for two cores: the tests on Ray spend much of their time waiting.
test: lint
	$(PYTEST) -n 3 $(BY_FILE)

# Other projects' trainers, each for a few steps on an export. `make trainers ONLY=piper` runs some of them.
trainers: $(TRAINERS)/installed
	HF_HUB_DISABLE_TELEMETRY=1 $(PYTEST) -n 3 --dist worksteal -rfp -k '$(ONLY)' tests/trainers/checks.py

# Only a weights file is read from Resemblyzer, so its own requirements, which need a compiler, are left out.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[rvc,train,transcribe]'
	$(INSTALL) --no-deps resemblyzer
	touch $@

# The tests' answer keys. Their pins would replace torch.
.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps chatterbox-tts s3tokenizer piper-tts coqui-tts f5-tts datasets dill multiprocess phonemizer dlinfo voxcpm
	touch $@

# The trainers' pins differ from ttsray's, so they get an environment that sees .venv's packages behind its own.
$(TRAINERS)/installed: .venv/installed-dev tests/trainers/requirements.txt
	$(BIN)/python -m venv --clear --without-pip $(TRAINERS)
	$(BIN)/python $(PACKAGES) > "$$($(TRAINERS)/bin/python $(PACKAGES))/shared.pth"
	$(TRAINERS)/bin/python -m pip install --quiet --no-deps --no-compile --ignore-installed -r tests/trainers/requirements.txt
	touch $@
