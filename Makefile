PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Beam's job servers and worker processes listen on every interface, so they get a private network.
ISOLATED := unshare --map-root-user --net --mount sh -c 'ip link set lo up && exec "$$@"' isolated
BEAM_VERSION := $(shell sed -n 's/^apache-beam==//p' constraints.txt)
# The oldest pyarrow that we support, which is the newest that TFX does.
OLD_PYARROW := 18.1.0
OLD_PYARROW_TESTS := tests/tables tests/steps tests/records tests/job/test_round_trip.py \
	tests/analyzers/test_vocabulary.py tests/test_stored_outputs.py

.PHONY: demo setup test lint wheel test-stock test-old-pyarrow test-clusters

demo: $(INSTALLED)
	$(BIN)/tft-sparse run pipelines/samples/sessions.jsonl build/demo \
		--preprocessing pipelines/sessions.py --schema schemas/sessions.json --overwrite
	$(BIN)/tft-sparse head build/demo -n 3

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt tft_sparse/__init__.py
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,s3,delta,spark]'
	touch $@

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: $(INSTALLED)
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel .

# TFT's own tests, from its installed package, through our job.
test-stock: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses 2 -m stock tests/stock

build/pyarrow-$(OLD_PYARROW): | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --target $@ pyarrow==$(OLD_PYARROW)

test-old-pyarrow: export PYTHONPATH := $(abspath build/pyarrow-$(OLD_PYARROW))
test-old-pyarrow: build/pyarrow-$(OLD_PYARROW)
	$(BIN)/python -c 'import pyarrow; assert pyarrow.__version__ == "$(OLD_PYARROW)"'
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(OLD_PYARROW_TESTS)

build/prism/prism:
	GOBIN=$(abspath build/prism) go install github.com/apache/beam/sdks/v2/go/cmd/prism@v$(BEAM_VERSION)

# Needs Linux, Java 25, Go 1.27, `ip` from iproute2, and `weed` from SeaweedFS on the PATH.
test-clusters: export PATH := $(abspath build/prism):$(PATH)
test-clusters: wheel build/prism/prism
	$(ISOLATED) $(BIN)/python -m pytest -m cluster
