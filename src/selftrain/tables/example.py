"""A small made-up table to try the commands on."""

import numpy as np
import pandas as pd


def example_table(seed: int = 0) -> pd.DataFrame:
    """Simulated spectra: 600 samples at 200 wavelengths, with a "sugar" value for the first 40.

    Three broad bands vary from sample to sample under detector noise. Sugar follows two of them.

    Parameters
    ----------
    seed
        Chooses the random values.

    Returns
    -------
    DataFrame
        The columns "sample" and "sugar", and then one for each wavelength.

    Examples
    --------
    >>> import selftrain as st
    >>> st.example_table().shape
    (600, 202)
    """
    rng = np.random.default_rng(seed)
    wavelengths = np.arange(900, 1700, 4)
    bands = np.exp(-0.5 * ((wavelengths - np.array([[1050], [1300], [1550]])) / 50) ** 2)
    amounts = rng.standard_normal((600, 3))
    spectra = 0.5 + 0.02 * (amounts @ bands + 1.2 * rng.standard_normal((600, len(wavelengths))))
    sugar = 12 + amounts @ [2.0, 0.0, -1.5] + 0.4 * rng.standard_normal(600)
    sugar[40:] = np.nan
    known = pd.DataFrame(
        {"sample": [f"S{row:03d}" for row in range(1, 601)], "sugar": sugar.round(2)}
    )
    return known.join(pd.DataFrame(spectra.round(4), columns=wavelengths.astype(str)))
