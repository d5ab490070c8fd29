"""The one run loop and store that `train`, `compare` and the benchmarks share."""
