PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test

demo: .venv/installed
	$(BIN)/ttsray demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal

# Only a weights file is read from Resemblyzer, so its own requirements, which need a compiler, are left out.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[rvc,train]'
	$(INSTALL) --no-deps resemblyzer
	touch $@

# The tests' answer keys. Their pins would replace torch.
.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps chatterbox-tts s3tokenizer
	touch $@
