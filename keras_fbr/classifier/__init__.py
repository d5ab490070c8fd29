"""From a folder of images to answers: `train` and `predict`."""
