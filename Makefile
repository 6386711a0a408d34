# Every target installs what it needs into .venv first.
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n 2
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

# DATA=folder holds the small-data protocol's CSV files. POMEGRANATE=python is an interpreter with that peer.
bench: setup
	$(BIN)/python -m benchmarks.gaussian_speed $(if $(POMEGRANATE),--pomegranate "$(POMEGRANATE)")
	$(BIN)/python -m benchmarks.small_data $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.custom_speed
	$(BIN)/python -m benchmarks.predictive_accuracy

notebooks: setup
	TQDM_DISABLE=1 PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute --inplace notebooks/*.ipynb

# Run after changing the dependencies in pyproject.toml. Pins that still fit are kept.
constraints:
	PATH="$$PATH:.tools/bin" uv pip compile pyproject.toml --extra dev --universal --python-version 3.12 \
		--no-header --no-annotate --quiet --output-file constraints.txt

setup:
	@sh scripts/setup.sh
