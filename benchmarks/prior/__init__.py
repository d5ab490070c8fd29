"""`with_prior` against tuned rivals, on many tasks."""
