import numpy as np


def blobs(size, dimensions, n_classes):
    """Samples of overlapping Gaussian classes, and their class indices."""
    random = np.random.default_rng(size + dimensions)
    classes = random.integers(n_classes, size=size)
    centres = random.normal(size=(n_classes, dimensions)) * 0.7
    return (centres[classes] + random.normal(size=(size, dimensions))).astype(np.float32), classes
