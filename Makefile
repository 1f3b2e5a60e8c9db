PYTHON ?= python3
BIN := .venv/bin
ABLATIONS := samples plan_horizon safety_horizon beta set_size set_spread cues

.PHONY: install test test-interop lint benchmark leaderboard publish ablations speed

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-interop: install
	$(BIN)/pytest -m interop tests/interop

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python evaluate.py experiment=benchmark

leaderboard: install
	$(BIN)/python evaluate.py experiment=leaderboard

publish:
	mkdir -p docs/leaderboard
	cp outputs/leaderboard/report/index.html outputs/leaderboard/report/paper/frontier.png docs/leaderboard/
	cp outputs/leaderboard/report/summary.json relational_gym/report/leaderboard.json

ablations: install
	for name in $(ABLATIONS); do \
		$(BIN)/python evaluate.py experiment=$$name hydra.run.dir=outputs/ablations/$$name || exit 1; \
	done
	$(BIN)/relational-report outputs/ablations

speed: install
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/peers/run.py
