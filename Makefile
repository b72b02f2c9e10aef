PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
NATIVE := $(shell find csrc -type f) CMakeLists.txt pyproject.toml constraints.txt
CPP := $(shell find csrc tests benchmarks -name '*.h' -o -name '*.cpp')

.PHONY: demo test lint format native wheel-test fuzz benchmark-setup

demo: .venv/demo.installed
	$(BIN)/pyedge demo

test: lint native wheel-test
	$(BIN)/pytest -q

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.installed
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	$(BIN)/clang-format -i $(CPP)

# The C++ test programs, which pytest runs.
native: .venv/dev.installed
	$(BIN)/cmake -S . -B build/native --log-level=WARNING \
		-DPYEDGE_PYTHON=OFF -DPYEDGE_TESTS=ON -DPYEDGE_WERROR=ON
	$(BIN)/cmake --build build/native --parallel 2

wheel-test: .venv/dev.installed
	rm -rf build/wheel
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel -Ccmake.define.PYEDGE_WERROR=ON .
	$(PYTHON) -m venv build/wheel/env
	build/wheel/env/bin/pip install --quiet --no-deps --constraint constraints.txt numpy build/wheel/*.whl
	build/wheel/env/bin/python -I tests/numpy_only.py

# Ten minutes for each loader. Needs Clang with libFuzzer.
fuzz: .venv/dev.installed
	$(PIP) atheris
	$(BIN)/cmake -S . -B build/fuzz --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ \
		-DPYEDGE_PYTHON=OFF -DPYEDGE_TESTS=ON -DPYEDGE_LIBFUZZER=ON
	$(BIN)/cmake --build build/fuzz --parallel 2 --target fuzz_plan
	$(BIN)/python tests/fuzzing.py seed build/fuzz
	cd build/fuzz && ./fuzz_plan plans -max_total_time=600 -timeout=30
	cd build/fuzz && ../../$(BIN)/python ../../tests/fuzzing.py models -max_total_time=600 -timeout=30

# LiteRT's quantiser pins an older LiteRT than the one under test, hence --no-deps.
benchmark-setup: .venv/bench.installed
	$(PIP) --no-deps ai-edge-quantizer
	$(BIN)/cmake -S . -B build/timing --log-level=WARNING -DPYEDGE_PYTHON=OFF -DCMAKE_BUILD_TYPE=Release
	$(BIN)/cmake --build build/timing --parallel 2 --target time_plan

.venv/%.installed: $(NATIVE) | $(BIN)/pip
	$(PIP) --editable '.[$*]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
