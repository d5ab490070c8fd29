"""Filter bank regularization and Green's function layers for Keras 3."""
