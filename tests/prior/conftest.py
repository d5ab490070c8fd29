from tests.fbr.conftest import _seeded, set_policy  # noqa: F401
