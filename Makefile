PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Beam's job servers and worker processes listen on every interface, so they get a private network.
ISOLATED := unshare --map-root-user --net --mount sh -c 'ip link set lo up && exec "$$@"' isolated
FLINK_SERVER := org.apache.beam:beam-runners-flink-2.2-job-server
BEAM_VERSION := $(shell sed -n 's/^apache-beam==//p' constraints.txt)
FLINK_JAR := build/flink/$(lastword $(subst :, ,$(FLINK_SERVER)))-$(BEAM_VERSION).jar
MVN ?= mvn

.PHONY: demo setup test lint wheel test-clusters test-flink

demo: $(INSTALLED)
	$(BIN)/tft-sparse run pipelines/samples/sessions.jsonl build/demo \
		--preprocessing pipelines/sessions.py --schema schemas/sessions.json --overwrite
	$(BIN)/tft-sparse head build/demo -n 3

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,s3,delta,spark]'
	touch $@

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: $(INSTALLED)
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel .

# Needs Linux, with `ip` from iproute2 and `weed` from SeaweedFS on the PATH.
test-clusters: wheel
	$(ISOLATED) $(BIN)/python -m pytest -m cluster

# Needs Linux, `ip`, Java 17 and Maven.
test-flink: wheel
	-test -f $(FLINK_JAR) || $(MVN) --quiet --batch-mode dependency:copy \
		-Dartifact=$(FLINK_SERVER):$(BEAM_VERSION) -DoutputDirectory=$(dir $(FLINK_JAR))
	FLINK_JOB_SERVER_JAR=$(abspath $(FLINK_JAR)) $(ISOLATED) $(BIN)/python -m pytest -m cluster \
		tests/clusters/test_runners.py -k job_server
	@test -f $(FLINK_JAR) || echo "Flink was NOT tested: its job server could not be fetched," \
		"so Beam's portable job service ran in its place."
