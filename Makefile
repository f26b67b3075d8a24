# Each target sets up what it needs in $(VENV). With a GPU: make test EXTRAS=bio,chem,plot,s3,test,umap,cuda13
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= bio,chem,plot,s3,test,umap

comma := ,
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(subst $(comma),-,$(EXTRAS))
SANITIZE := compute-sanitizer --error-exitcode 1
EVERY_KERNEL := $(BIN)/python -m pytest --quiet tests/kernels/test_every_kernel.py

.PHONY: demo test sanitize lint

demo: $(INSTALLED)
	$(BIN)/sigsim demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal --quiet

# Racecheck warns of one of CuPy's own scans, so it is kept to sigsim's kernels.
sanitize: $(INSTALLED)
	$(SANITIZE) --tool memcheck $(EVERY_KERNEL)
	$(SANITIZE) --tool racecheck --kernel-name-exclude kns=cupy_ $(EVERY_KERNEL)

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
