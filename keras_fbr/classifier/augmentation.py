"""Random changes of pose and light, for images of any depth and any number of bands.

Keras's layers resample once for each kind of change, and those for colour take only RGB.
"""

import dataclasses

import numpy as np

# The largest changes: as a share of a side, in radians, and as logarithms of the scale.
SHIFT, ANGLE, ZOOM, STRETCH = 0.125, 0.35, 0.25, 0.1


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """A `Recipe`'s `augment`. `flips` is a key of `FLIPS`, and `strength` is in 0..1."""

    flips: str
    strength: float

    def __call__(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._with_blank_patches(self._relit(self._moved(images, rng), rng), rng)

    def _with_blank_patches(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = np.array(images.shape[1:3])
        for image in images[: round(self.strength * len(images))]:
            centre, half = rng.random(2) * size, rng.uniform(1 / 8, 1 / 4, 2) * size
            (top, left), (bottom, right) = np.maximum([centre - half, centre + half], 0).astype(int)
            image[top:bottom, left:right] = rng.random()
        return images

    def _moved(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Flip, turn, zoom and shift. It takes the nearest pixel, so as not to blur textures."""
        count, height, width, channels = images.shape
        is_warped = rng.random(count) < 0.4 + 0.4 * self.strength
        angle = rng.uniform(-ANGLE, ANGLE, count) * is_warped
        growth = rng.uniform(-ZOOM, ZOOM, count) + rng.uniform(-STRETCH, STRETCH, (2, count))
        may_flip = [[self.flips == "all"], [self.flips != "none"]]
        scale = np.exp(growth * is_warped) * np.where(may_flip, rng.choice([-1, 1], (2, count)), 1)
        if self.flips == "all" and height == width:
            angle += np.pi / 2 * rng.integers(2, size=count)
        cos, sin = np.cos(angle), np.sin(angle)
        y, x = (np.arange(side) - (side - 1) / 2 for side in (height, width))
        pixel_indices = np.arange(count).reshape(-1, 1, 1) * (height * width)
        for side, step, by_y, by_x in [
            (height, width, scale[0] * cos, scale[0] * sin),
            (width, 1, -scale[1] * sin, scale[1] * cos),
        ]:
            # Places count from one side before the image, in a table that mirrors it at its edges.
            table = np.pad(np.arange(side) * step, side, "symmetric")
            centre = 1.5 * side + np.rint(rng.uniform(-SHIFT, SHIFT, (count, 1)) * side)
            rows, columns = np.float32(np.outer(by_y, y) + centre), np.float32(np.outer(by_x, x))
            places = np.add(np.expand_dims(rows, 2), np.expand_dims(columns, 1)).astype("int32")
            pixel_indices = pixel_indices + table.take(places, mode="clip")
        return images.reshape(-1, channels).take(pixel_indices, axis=0)

    def _relit(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Change saturation, contrast, brightness and tint, with one affine map for each image."""
        count, _, _, channels = images.shape
        applies = rng.random((4, count, 1, 1)) < 0.5
        changes = (0.15 + 0.75 * self.strength) * rng.uniform(-1, 1, (3, count, 1, 1))
        saturation, contrast, brightness = 1 + changes * applies[:3]
        contrast *= np.where(rng.random(contrast.shape) < 0.1 * self.strength**2, -1, 1)
        mix = saturation * np.eye(channels) + (1 - saturation) / channels
        mix += applies[3] * rng.normal(0, 0.26 * self.strength**2 / channels**0.5, mix.shape)
        mean = images.reshape(count, 1, -1).mean(axis=2, keepdims=True)
        pixels = images.reshape(count, -1, channels) @ np.float32(brightness * contrast * mix)
        pixels += np.float32(brightness * (1 - contrast) * mean)
        return pixels.clip(0, 1, out=pixels).reshape(images.shape)
