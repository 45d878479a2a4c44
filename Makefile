PYTHON ?= python3
VENV ?= .venv
TORCH_INDEX ?=
BIN := $(VENV)/bin

.PHONY: demo test lint screenshots install

demo: install
	$(BIN)/askbox up --sample

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

screenshots: install
	$(BIN)/pytest $(patsubst %,tests/ml_backend/live/test_%.py,browser dashboard templates)
	cp $(patsubst %,screenshots/%.png,instructions grid clicks dashboard) docs/images

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --no-compile torch torchvision $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	$(BIN)/pip install --no-compile uv
	$(BIN)/uv pip install --python $(BIN)/python --editable '.[studio,dev]'
	touch $@
