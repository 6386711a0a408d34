# Every target installs what it needs into .venv first.
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal
# uv installs no bytecode, so without a cache every process would compile PyMC's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint bench notebooks constraints setup

demo: setup
	$(BIN)/python scripts/write_wine.py build/demo/wine.csv
	$(BIN)/python -m pplbayes compare build/demo/wine.csv --label cultivar \
		--model gaussian --model models/robust.py --out build/demo/report.html
	@echo "Open build/demo/report.html in a browser."

test: lint
	$(PYTEST)

quick: setup
	$(PYTEST) -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA=folder holds CSV files of real data sets. POMEGRANATE=python is an interpreter with that peer.
WITH_DATA := $(if $(DATA),--data "$(DATA)")
WITH_PEER := $(if $(POMEGRANATE),--pomegranate "$(POMEGRANATE)")
bench: setup
	$(BIN)/python -m benchmarks.gaussian_speed $(WITH_PEER)
	$(BIN)/python -m benchmarks.mixture_speed $(WITH_PEER)
	$(BIN)/python -m benchmarks.discrete_speed
	$(BIN)/python -m benchmarks.continuous_speed
	$(BIN)/python -m benchmarks.custom_speed
	$(BIN)/python -m benchmarks.theory_speed
	$(BIN)/python -m benchmarks.predictive_accuracy
	$(BIN)/python -m benchmarks.small_data $(WITH_DATA)
	$(BIN)/python -m benchmarks.mixed_tables $(WITH_DATA)
	$(BIN)/python -m benchmarks.discrete_accuracy $(WITH_DATA)

notebooks: setup
	TQDM_DISABLE=1 PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute --inplace notebooks/*.ipynb

# Run after changing the dependencies in pyproject.toml. Pins that still fit are kept.
constraints:
	PATH="$$PATH:.tools/bin" uv pip compile pyproject.toml --extra dev --universal --python-version 3.12 \
		--no-header --no-annotate --quiet --output-file constraints.txt

setup:
	@sh scripts/setup.sh
