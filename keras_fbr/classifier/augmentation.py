"""Random changes of pose and light, for images of any depth and any number of bands."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """A `Recipe`'s `augment`. `flips` is a key of `FLIPS`."""

    flips: str
    shift: float = 0.125
    warp: float = 0.5
    angle: float = 0.35
    zoom: float = 0.25
    light: float = 0.5
    chance: float = 0.5
    tint: float = 0.0
    invert: float = 0.0
    erase: float = 0.5
    erase_size: float = 0.5

    def __call__(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        images = self._relit(self._moved(images, rng), rng)
        _, height, width, _ = images.shape
        for image in images[: round(self.erase * len(images))]:
            half = (
                rng.uniform(0.25, 1, 2) * self.erase_size * (height, width) / 2
                if False
                else rng.uniform(0.5, 1, 2) * self.erase_size * np.array([height, width]) / 2
            )
            centre = rng.random(2) * (height, width)
            (top, left), (bottom, right) = np.maximum([centre - half, centre + half], 0).astype(int)
            image[top:bottom, left:right] = rng.random()
        return images

    def _moved(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Take the nearest pixel, since interpolation would blur the textures that tell classes."""
        count, height, width, channels = images.shape
        warped = rng.random(count) < self.warp
        angle = rng.uniform(-self.angle, self.angle, count) * warped
        scale = (
            np.exp(rng.uniform(-self.zoom, self.zoom, count) + rng.uniform(-0.1, 0.1, (2, count)))
            ** warped
        )
        signs = rng.choice([-1, 1], (2, count))
        scale *= signs ** np.array([[self.flips == "all"], [self.flips != "none"]])
        if self.flips == "all" and height == width:
            angle += np.pi / 2 * rng.integers(2, size=count)
        cos, sin = np.cos(angle), np.sin(angle)
        y, x = (np.arange(side, dtype="float32") - (side - 1) / 2 for side in (height, width))
        flat = np.arange(count).reshape(-1, 1, 1) * (height * width)
        for side, step, by_y, by_x in [
            (height, width, scale[0] * cos, scale[0] * sin),
            (width, 1, -scale[1] * sin, scale[1] * cos),
        ]:
            # Counted from one side before the image, in a table that mirrors it at its edges.
            centre = 1.5 * side + np.rint(rng.uniform(-self.shift, self.shift, count) * side)
            rows = (by_y[:, None] * y + centre[:, None]).astype("float32")
            places = rows[:, :, None] + (by_x[:, None] * x).astype("float32")[:, None]
            table = np.pad(np.arange(side) * step, side, "symmetric")
            flat = flat + table.take(places.astype("int32"), mode="clip")
        return images.reshape(-1, channels).take(flat, axis=0)

    def _relit(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Saturation, contrast and brightness, as one matrix and one offset for each image."""
        count, _, _, channels = images.shape
        changes = rng.uniform(-self.light, self.light, (3, count, 1, 1))
        saturation, contrast, brightness = 1 + changes * (rng.random(changes.shape) < self.chance)
        contrast = contrast * np.where(rng.random((count, 1, 1)) < self.invert, -1, 1)
        mix = saturation * np.eye(channels) + (1 - saturation) / channels
        mix = mix + self.tint * rng.normal(size=mix.shape) * (
            rng.random((count, 1, 1)) < self.chance
        )
        pixels = images.reshape(count, -1, channels)
        mean = images.reshape(count, 1, -1).mean(axis=2, keepdims=True)
        pixels = pixels @ (brightness * contrast * mix).astype("float32")
        pixels += (brightness * (1 - contrast) * mean).astype("float32")
        return pixels.clip(0, 1, out=pixels).reshape(images.shape)
