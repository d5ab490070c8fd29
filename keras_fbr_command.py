"""Start `keras-fbr` without importing the package, which imports Keras to register its classes.

This way `--help` and mistyped options get an answer at once, and TensorFlow's start-up log can be
turned off before it is written.
"""

import importlib.util
import io
import os
import platform
import runpy
import sys


def main() -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if sys.argv[1:2] in (["train"], ["demo"]) and platform.machine() in ("x86_64", "AMD64"):
        # TensorFlow leaves oneDNN off on CPUs without AVX-512, where it is faster too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log's encoding may lack a class's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    package = importlib.util.find_spec("keras_fbr")
    assert package
    assert package.origin
    return runpy.run_path(os.path.join(os.path.dirname(package.origin), "cli.py"))["main"]()


if __name__ == "__main__":
    raise SystemExit(main())
