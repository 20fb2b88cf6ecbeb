"""What a saved picture shows."""

import numpy as np
from matplotlib.image import imread


def both_panels_show_data(path):
    """Axes and their labels are black or grey, so only data and its legend have colour."""
    is_coloured = np.ptp(imread(path)[..., :3], axis=2) > 0.3
    return all(
        panel.sum() > 1000 for panel in np.array_split(is_coloured, 2, axis=1)
    )  # a line is some 2,500 pixels
