"""Teaches eqreg Pillow images."""

import eqreg


class Images(eqreg.ArrayComparator):
    """An image is its pixels, and what gives them their colours."""

    covers_subclasses = True  # The file that an image came from is not data.

    def to_numpy(self, image):
        import numpy as np

        return np.asarray(image)

    def meta(self, image):
        colours = {"palette": image.getpalette(None), "clear": image.info.get("transparency")}
        return {"mode": image.mode, **colours, **super().meta(image)}


@eqreg.hookimpl
def eqreg_register(registry):
    """Name the class, so that Pillow is imported only by those who use it."""
    registry.register("PIL.Image.Image", Images())
