from tests.experiments.conftest import in_temporary_folder, stripes  # noqa: F401
