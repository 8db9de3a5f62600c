# Each target installs what it needs in .venv, and does so again after pyproject.toml changes.

PYTHON ?= python3
BIN := .venv/bin
LIBRARIES := .venv/libraries/bin
# For example: make demo ARGS="book.txt --steps 2000", or make bench ARGS="--workloads gpt"
ARGS ?=

.PHONY: demo test test-capture test-libraries fuzz lint stubs compatibility bench
.NOTPARALLEL:

demo: .venv/installed
	$(BIN)/rushlight demo $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -n auto $(ARGS)

# Guards and capture read bytecode and frames, which change with each Python. These tests of them need no PyTorch.
test-capture:
	$(PYTHON) -m venv --clear .venv/capture
	.venv/capture/bin/pip install --disable-pip-version-check --quiet --editable . hypothesis pytest pytest-xdist
	.venv/capture/bin/pytest -n auto tests/jit tests/tracing/test_branches_not_taken.py \
		tests/optim/test_compiled_optimizers.py tests/fuzz/test_stateful_fuzzer.py \
		--ignore tests/jit/deferred/test_deferred_errors.py $(ARGS)

# Real libraries, where there is no PyTorch. `stand-in` fails if installing them brought one.
# uv writes no bytecode, so the tests must, or each of their processes would compile the libraries again.
test-libraries: .venv/libraries/installed
	$(LIBRARIES)/rushlight stand-in
	$(LIBRARIES)/pip check
	PYTHONDONTWRITEBYTECODE= $(LIBRARIES)/pytest -n auto --dist loadfile tests/libraries --require-libraries $(ARGS)

fuzz: .venv/installed-test
	$(BIN)/python tests/fuzz/test_program_fuzzer.py 0 20000 --guard-pages
	$(BIN)/python tests/fuzz/test_program_fuzzer.py 20000 5000 --mode deferred --guard-pages
	$(BIN)/python tests/fuzz/test_program_fuzzer.py 25000 2000 --mode eager --guard-pages
	$(BIN)/python tests/fuzz/test_stateful_fuzzer.py 0 20000 --native-every 11
	$(BIN)/python tests/fuzz/test_stateful_fuzzer.py 20000 5000 --mode deferred --guard-pages

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --config-file= --cache-dir=.mypy_cache/examples --check-untyped-defs --follow-imports=silent --ignore-missing-imports examples/*.py
	$(BIN)/lint-imports

stubs: .venv/installed
	$(BIN)/python tools/generate_stubs.py

compatibility: .venv/installed-test
	$(BIN)/python tools/generate_compatibility.py

bench: .venv/installed-bench
	$(BIN)/python benchmarks/race.py --engines torch,torch.compile,jax,rushlight.eager,rushlight --rounds 3 $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/installed

.venv/libraries/installed: pyproject.toml tests/libraries/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(LIBRARIES)/pip install --disable-pip-version-check --quiet uv
	$(LIBRARIES)/uv pip install --python $(@D) --quiet --editable .
	$(LIBRARIES)/rushlight stand-in
	$(LIBRARIES)/uv pip install --python $(@D) --quiet --requirement tests/libraries/requirements.txt pytest pytest-xdist
	@touch $@
