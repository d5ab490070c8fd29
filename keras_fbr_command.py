"""Start `keras-fbr` without importing the package, which imports Keras to register its classes.

So `--help` and mistakes answer at once, and TensorFlow's start-up log can be turned off in time.
"""

import importlib.util
import os
import runpy


def main() -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    package = importlib.util.find_spec("keras_fbr")
    assert package
    assert package.origin
    return runpy.run_path(os.path.join(os.path.dirname(package.origin), "cli.py"))["main"]()


if __name__ == "__main__":
    raise SystemExit(main())
