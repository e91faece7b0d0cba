PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo check test test-pretend-gpu test-gpu test-old-libraries test-vision pytest quick-tests bytecode lint format parity record docs stress bench migrations

demo: $(VENV)/.runs
	$(BIN)/python -m bridge fit configs/digits/config.yml

# mypy alone would leave a core idle.
test: $(VENV)/.tests
	$(MAKE) --no-print-directory -j 2 lint pytest

# A verdict in a minute on two cores.
check: $(VENV)/.tests
	$(MAKE) --no-print-directory -j 2 lint quick-tests

pytest: bytecode
	$(BIN)/python -m pytest -n 2 --dist worksteal

# pytest fails if a line of the list names no test.
quick-tests: bytecode
	$(BIN)/python -m pytest -q --disable-warnings -n 2 --dist worksteal @tests/quick.txt

# Hundreds of tests start a process. Where Python keeps no bytecode, each would compile anew.
bytecode: $(VENV)/.tests
	$(BIN)/python -m compileall -q bridge tests/*.py tests/gpu tests/parity/support

test-pretend-gpu: $(VENV)/.tests
	ALL_CASES=1 $(BIN)/python -m pytest -n 2 --dist worksteal tests/gpu -m "not gpu"

# Without a GPU, pytest would skip every test and pass.
test-gpu: $(VENV)/.tests
	PRETEND_GPUS= $(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('test-gpu needs a CUDA device, and torch sees none')"
	PRETEND_GPUS= $(BIN)/python -m pytest -m gpu -rs

# torchvision needs a newer torch than the pin. Without the import, pytest would skip and pass.
VISION ?= .venv-vision
test-vision: $(VISION)/.tests
	$(VISION)/bin/python -c "import torchvision"
	$(VISION)/bin/python -m pytest -rs tests/vision

$(VISION)/.tests: pyproject.toml constraints.txt
	test -x $(VISION)/bin/python || $(PYTHON) -m venv $(VISION)
	grep -v '^torch==' constraints.txt > $(VISION)/constraints.txt
	$(VISION)/bin/python -m pip install --quiet --constraint $(VISION)/constraints.txt \
		torch==2.14.1 torchvision==0.29.1 pytest --editable '.[migrate,vision]'
	touch $@

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: $(VENV)/.tests
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(VENV)/.tests
	$(BIN)/python -m tests.compat.support
	$(BIN)/python -m tests.runtime.test_trainer_support

# Installs each old version that `check` advises, into a temporary folder.
test-old-libraries: $(VENV)/.tests
	OLD_LIBRARIES=1 $(BIN)/python -m pytest tests/libraries/test_old_versions.py

stress: $(VENV)/.tests
	KILL_POINTS=64 $(BIN)/python -m pytest -n 2 tests/continuing/test_kills.py

migrations: bytecode
	ALL_CASES=1 $(BIN)/python -m pytest -n 2 tests/migration/test_*advice.py tests/migration/test_builtins.py
	$(BIN)/python -m tests.migration.sweep

# PARTS is any of: steps models ranks saving growth start_up
bench: $(VENV)/.runs
	$(BIN)/python -m benchmarks $(PARTS)

# CASE is a case, or any folder above cases.
CASE ?= tests/parity/cases
parity: $(VENV)/.tests
	PYTHON=$(abspath $(BIN))/python $(BIN)/python tests/parity/parity.py check $(CASE) -j 2

record: $(VENV)/.tests
	$(if $(filter command line,$(origin CASE)),,$(error name what to record: make record CASE=...))
	PYTHON=$(abspath $(BIN))/python $(BIN)/python tests/parity/parity.py record $(CASE)

$(VENV)/.runs: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.tests: $(VENV)/.runs
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
