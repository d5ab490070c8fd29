# TensorFlow has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)

.PHONY: demo test

demo: .venv-demo/installed
	.venv-demo/bin/keras-fbr demo

test: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/pytest -n 2 --dist worksteal

.venv-test/installed: EXTRAS = [test]
.venv-%/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --editable ".$(EXTRAS)"
	touch $@
