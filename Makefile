PYTHON ?= python3
BIN := .venv/bin
ABLATIONS := samples plan_horizon safety_horizon beta set_size set_spread cues

.PHONY: install test test-interop lint docs benchmark leaderboard scenarios publish ablations speed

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

docs: install
	$(BIN)/zensical build --strict --clean

benchmark: install
	$(BIN)/python evaluate.py experiment=benchmark

leaderboard: install
	$(BIN)/python evaluate.py experiment=leaderboard

scenarios: install
	$(BIN)/python evaluate.py experiment=scenarios

publish: install
	$(BIN)/python -m relational_agents.cli.publish $(wildcard outputs/leaderboard outputs/scenarios outputs/ablations)

ablations: install
	for name in $(ABLATIONS); do \
		$(BIN)/python evaluate.py experiment=$$name hydra.run.dir=outputs/ablations/$$name || exit 1; \
	done
	$(BIN)/relational-report outputs/ablations

speed: install
	$(BIN)/python benchmarks/peers/run.py
	$(BIN)/python benchmarks/ppo_speed.py
	$(BIN)/python benchmarks/speed.py
