# TensorFlow has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)

# Two workers fill two cores, so they should not spin more threads, or hand memory back and forth.
# uv compiles no bytecode, so the first import must keep it for the other processes.
QUICKER = OMP_NUM_THREADS=1 TF_ENABLE_ONEDNN_OPTS=1 MALLOC_TRIM_THRESHOLD_=2000000000 \
	MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_ARENA_MAX=1 PYTHONDONTWRITEBYTECODE=

.PHONY: demo test test-all

demo: .venv-demo/installed
	.venv-demo/bin/keras-fbr demo

test: SELECTION = -m "not slow"
test test-all: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	$(QUICKER) .venv-test/bin/pytest -n 2 --dist worksteal $(SELECTION)

.venv-test/installed: EXTRAS = [test]
# uv unpacks the three frameworks much faster than pip does.
.venv-%/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install uv
	$(@D)/bin/uv pip install --python $(@D) --editable ".$(EXTRAS)"
	touch $@
