PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# pip compiles a wheel's modules, but not those of an editable install.
COMPILE := $(BIN)/python -m compileall -q src/sievework $(addprefix src/sievework/,actors pipelines scheduler)

TOOLS := $(CURDIR)/build/tools

.PHONY: demo test test-unit test-browser test-cluster test-models lint bench models tools docs clean

demo: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo/run.sh

test: lint
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

# No lint, no Ray, and no test that is marked `slow`.
test-unit: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m unit

test-cluster: .venv/installed-dev tools
	PATH="$$PATH:$(TOOLS)/bin" $(BIN)/pytest -m cluster

test-browser: .venv/installed-dev
	$(BIN)/pytest -m browser

test-models: .venv/installed-dev models
	$(BIN)/pytest -m models

# SeaweedFS, Prometheus and Compose, unless they are installed.
tools:
	PATH="$$PATH:$(TOOLS)/bin" which weed prometheus docker-compose || \
	micromamba create -qy -p $(TOOLS) -c conda-forge 'seaweedfs>=4.18' prometheus docker-compose

# spaCy's models are not on PyPI. conda-forge has them, and so have spaCy's own releases.
models: .venv/installed-models .venv/installed-semantic
	$(BIN)/python -c 'import zh_core_web_md' 2>/dev/null || \
	if command -v micromamba; then \
		micromamba create -qy -p $(CURDIR)/build/spacy -c conda-forge --no-deps spacy-model-zh_core_web_md && \
		find build/spacy -name 'zh_core_web_md*' -type d -prune -exec cp -R {} .venv/lib/python*/site-packages \; ; \
	else $(BIN)/python -m spacy download zh_core_web_md; fi

docs: .venv/installed
	sed -i '/^| Key/,$$d' docs/configuration.md
	$(BIN)/python -c 'from sievework.config.describe import render_reference; from sievework.pipelines.steps.run_config import RunConfig; print(end=render_reference(RunConfig()))' >> docs/configuration.md

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-bench
	PATH="$$PATH:$(TOOLS)/bin" $(BIN)/python -m benchmarks $(BENCH)

clean:
	rm -rf .venv build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	$(COMPILE)
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[$*]'
	$(COMPILE)
	touch $@
