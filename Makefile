# Each target makes its own environment, and installs what it needs into it.
PYTHON ?= python3
INSTALL = pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: verify test test-fast lint conformance mutate campaign bench constraints clean

verify: .venv/ready
	.venv/bin/stallproof verify

test: .venv-dev/ready
	.venv-dev/bin/pytest -n 2 --dist loadfile

test-fast: .venv-dev/ready
	.venv-dev/bin/pytest -n 2 --dist loadfile -m "not slow"

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy --strict
	PYTHONPATH=src .venv-dev/bin/lint-imports

SCENARIOS ?= 200
SEED ?= 0
conformance: .venv-dev/ready
	.venv-dev/bin/python -m tools.conformance --scenarios $(SCENARIOS) --seed $(SEED)

MUTANTS ?= 100
mutate: .venv/ready
	.venv/bin/python -m tools.mutation --mutants $(MUTANTS) --seed $(SEED)

JOBS ?= 2
campaign: .venv/ready
	.venv/bin/python -m tools.allocator_campaign --jobs $(JOBS)

bench: .venv/ready
	.venv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt pyyaml
	.venv/bin/python -m benchmarks.run $(ROWS)

constraints:
	$(PYTHON) -m tools.constraints

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/$(INSTALL) .
	touch $@

.venv-dev/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/$(INSTALL) ".[dev,triton,source,dask]"
	touch $@

clean:
	rm -rf .venv .venv-dev build dist
