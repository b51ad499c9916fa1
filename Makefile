# Every target sets up what it needs, in a virtual environment inside this folder.
PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet
BUILD_INPUTS := pyproject.toml setup.py $(wildcard nimdtl/_solvers/*.p[xy][dix])
# Pytest's workers are the parallelism.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4
KERNEL_TESTS := tests/solvers tests/transport tests/feature_selection tests/classifiers tests/maskers

.PHONY: demo test lint docs bench accuracy dist test-wheel test-stress test-baseline test-sanitized test-oldest clean

demo: .venv/installed
	$(BIN)/nimdtl demo

test: .venv/developing
	$(PYTEST)

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/developing
	MPLBACKEND=Agg $(BIN)/sphinx-build -q -W --keep-going docs docs/_build

# Rewrites the tables of timings in docs/ and benchmarks/timings.md. `make bench ONLY="regions svm"` runs some.
bench: .venv/developing
	$(BIN)/python $(PIP) regot scikit-survival
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/refresh.py $(ONLY)

accuracy: .venv/developing
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/adjustments.py
	$(BIN)/python benchmarks/adaptation.py
	$(BIN)/python benchmarks/amyloid.py

# The wheel is built from the sdist.
dist: .venv/developing
	rm -rf dist
	$(BIN)/python -m build --quiet

test-wheel: dist
	$(PYTHON) -m venv --clear .venv-wheel
	.venv-wheel/bin/python $(PIP) "$$(ls dist/*.whl)[preprocess,test]"
	cd "$$(mktemp -d)" && "$(CURDIR)/.venv-wheel/bin/nimdtl" demo
	.venv-wheel/bin/pytest -n 2 --dist loadfile tests/preprocessing

# Each process gets 4 GB, and each test 5 minutes.
test-stress: .venv/developing
	ulimit -d 4194304 && $(PYTEST) -m stress --timeout 300 tests/stress

test-baseline: .venv/developing
	NIMDTL_BASELINE=1 $(PYTEST) $(KERNEL_TESTS)

# Bounds checks and AddressSanitizer; needs GCC on Linux.
test-sanitized: .venv/developing
	rm -rf build/sanitized
	$(BIN)/python -m build --quiet --sdist --outdir build/sanitized
	NIMDTL_SANITIZE=1 $(BIN)/python $(PIP) --no-deps --no-cache-dir \
		--target build/sanitized/site build/sanitized/*.tar.gz
	PYTHONPATH=build/sanitized/site ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PYTEST) $(KERNEL_TESTS)

# The lowest version of each dependency that pyproject.toml allows.
test-oldest: dist
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv-oldest/pins
	.venv-oldest/bin/python $(PIP) -c .venv-oldest/pins "$$(ls dist/*.whl)[test,oracles,dask]"
	.venv-oldest/bin/pytest -n 2 tests

clean:
	rm -rf .venv .venv-* build dist docs/_build nimdtl/_solvers/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python $(PIP) --editable .
	touch $@

.venv/developing: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python $(PIP) --editable '.[dask,preprocess,test,oracles,develop]'
	touch $@ .venv/installed
