PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
TORCH_INDEX ?=
BIN := $(VENV)/bin

.PHONY: demo test lint screenshots install

demo: install
	$(BIN)/askbox up --sample

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# The other pictures in docs/images are cut from the ones that this leaves in screenshots/.
screenshots: install
	$(BIN)/pytest $(patsubst %,tests/ml_backend/live/test_%.py,browser dashboard templates)
	cp screenshots/dashboard.png docs/images

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --no-compile uv
	$(if $(TORCH_INDEX),$(BIN)/pip install --no-compile torch torchvision --index-url $(TORCH_INDEX))
	$(BIN)/uv pip install --python $(BIN)/python --editable '.[studio,dev]'
	touch $@
