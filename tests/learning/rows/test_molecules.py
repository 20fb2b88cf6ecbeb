import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import Chem
from rdkit.Chem import Descriptors, rdFingerprintGenerator

from selftrain.learning.rows import molecules
from selftrain.learning.rows.molecules import Molecules

GROUPS = ["C", "CCCC", "O", "N", "Cl", "C(F)(F)F", "C(=O)O", "N2CCOCC2", "c2ccncc2", "S(N)(=O)=O"]
LIBRARY = [f"c1c({left})cc({right})nc1" for left, right in product(GROUPS, repeat=2)]


def fragment_products(smiles):
    """The inner products of the roots of unfolded Morgan counts, by a literal loop."""
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    prints = [generator.GetSparseCountFingerprint(Chem.MolFromSmiles(each)) for each in smiles]
    counts = [each.GetNonzeroElements() for each in prints]
    return np.array([[sum((a[k] * b.get(k, 0)) ** 0.5 for k in a) for b in counts] for a in counts])


def test_common_fragments_are_counted_exactly():
    block = Molecules.learn(LIBRARY * 2).encode(LIBRARY)[:, :-12]
    assert_allclose(block @ block.T, fragment_products(LIBRARY), rtol=1e-12)  # rounding


def test_fragments_that_share_columns_cancel_on_average(monkeypatch):
    monkeypatch.setattr(molecules, "_N_SHARED", 32)
    block = Molecules.learn(["[Na+].[Br-]"]).encode(LIBRARY)[:, :-12]
    # Without signs, 30 fragments in 32 columns would add about 30 to every product.
    assert abs(np.mean(block @ block.T - fragment_products(LIBRARY))) < 8


def test_descriptors_are_rdkits_on_one_scale():
    descriptors = Molecules.learn(LIBRARY).encode(LIBRARY)[:, -12:-1]
    log_p = [Descriptors.MolLogP(Chem.MolFromSmiles(each)) for each in LIBRARY]
    assert np.corrcoef(descriptors[:, 0], log_p)[0, 1] == pytest.approx(1)
    assert_allclose(descriptors.std(axis=0), descriptors[:, 0].std())


def test_every_spelling_gives_the_same_numbers():
    recipe = Molecules.learn(LIBRARY[::3])
    for smiles in LIBRARY[::5]:
        molecule = Chem.MolFromSmiles(smiles)
        spellings = list(Chem.MolToRandomSmilesVect(molecule, 4, randomSeed=1))
        spellings += [Chem.MolToSmiles(Chem.AddHs(molecule), kekuleSmiles=True), f" {smiles} "]
        assert_array_equal(recipe.encode(spellings), recipe.encode([smiles] * 6))


def test_what_cannot_be_read_is_a_row_of_gaps_and_prints_nothing(capfd):
    bad = ["", "c1cccc", "C(C)(C)(C)(C)C", "see notes", "CC O", "CCOé", "C" * 6000]
    block = Molecules.learn(LIBRARY + bad).encode([*bad, "CCO"])
    assert np.isnan(block[:-1]).all()
    assert np.isfinite(block[-1]).all()
    assert capfd.readouterr() == ("", "")


def test_other_numbers_for_the_fragments_are_refused():
    recipe = Molecules.learn(LIBRARY)
    with pytest.raises(ValueError, match="numbers fragments differently"):
        replace(recipe, probe=recipe.probe + 1).encode(["CCO"])


def test_without_rdkit_the_message_says_how_to_install_it(monkeypatch):
    molecules._morgan_generator.cache_clear()
    molecules._read.cache_clear()
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(ImportError, match=r"pip install .*\[molecules\]"):
        Molecules.learn(LIBRARY)


def test_a_fragment_of_one_molecule_shares_a_column_as_a_new_one_would():
    with_rarity = Molecules.learn([*LIBRARY, *LIBRARY, "[Na+].[Br-]"])
    assert_array_equal(with_rarity.fragments, Molecules.learn(LIBRARY * 2).fragments)
