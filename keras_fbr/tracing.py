import keras


def retrace(model: keras.Layer) -> None:
    """Make a model's steps see changed regularizers. Unlike `compile`, this keeps all state."""
    if getattr(model, "train_function", None) is not None:
        model.make_train_function(force=True)
    if getattr(model, "test_function", None) is not None:
        model.make_test_function(force=True)
