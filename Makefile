# Each target sets up what it needs in $(VENV). With a GPU: make test EXTRAS=bio,chem,plot,s3,test,umap,cuda13
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= bio,chem,plot,s3,test,umap

comma := ,
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(subst $(comma),-,$(EXTRAS))

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/sigsim demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal --quiet

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/compile_kernels.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"sigsim needs Python 3.11 or later; try: make PYTHON=python3.12")'
	$(PYTHON) -m venv --upgrade-deps $(VENV) >/dev/null

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --disable-pip-version-check --editable ".[$(subst -,$(comma),$*)]"
	@touch $@
