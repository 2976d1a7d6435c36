# Each target makes its own environment, and installs what it needs into it.
PYTHON ?= python3

.PHONY: verify test lint conformance bench clean

verify: .venv/ready
	.venv/bin/stallproof verify --jobs 2

test: .venv-dev/ready
	.venv-dev/bin/pytest -n 2 --dist loadfile

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy --strict
	PYTHONPATH=src .venv-dev/bin/lint-imports

SCENARIOS ?= 200
SEED ?= 0
conformance: .venv-dev/ready
	.venv-dev/bin/python -m tools.conformance --scenarios $(SCENARIOS) --seed $(SEED)

bench: .venv/ready
	.venv/bin/python -m benchmarks.run

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv-dev/ready: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/pip install --quiet --disable-pip-version-check --editable ".[dev,triton,source,dask]"
	touch $@

clean:
	rm -rf .venv .venv-dev build dist
