"""The program that `vcf` runs. It sends the samples, and then each site with its counts."""

import pickle
import sys
from collections.abc import Iterator
from typing import Any

import cyvcf2
import numpy as np


def read_sites(path: str) -> Iterator[Any]:
    file = cyvcf2.VCF(path)
    yield file.samples
    for variant in file:
        if variant.CHROM.strip():  # A blank line gives a record, and its other fields crash.
            place = (variant.ID, variant.CHROM, variant.POS)
            counts = _count(variant)
            yield place, None if counts is None else [variant.REF, *variant.ALT], counts


def _count(variant: Any) -> Any:
    """The first alternative allele, on a scale of 0 to 2. None if the site has no genotypes."""
    if "GT" in variant.FORMAT:
        calls = variant.genotype.array()[:, :-1]  # -1 is missing, and -2 pads a lower ploidy.
        if calls.max() > len(variant.ALT):
            raise OSError(
                f"a call at {variant.CHROM}:{variant.POS} has an allele that is not listed"
            )
        counts = 2 * (calls == 1).sum(axis=1) / np.maximum((calls >= 0).sum(axis=1), 1)
        counts[(calls == -1).any(axis=1) | (calls[:, 0] < 0)] = np.nan
        return counts.astype(np.float32)
    if "DS" in variant.FORMAT:
        dosages = variant.format("DS")
        if dosages.dtype.kind != "f":
            raise OSError("its header does not declare DS as Float")
        return dosages[:, 0]
    return None


def main() -> None:
    try:
        for answer in read_sites(pickle.load(sys.stdin.buffer)):
            pickle.dump(answer, sys.stdout.buffer)
    except Exception as error:  # The library raises no narrower class for a damaged file.
        pickle.dump(OSError(str(error)), sys.stdout.buffer)


if __name__ == "__main__":
    main()
