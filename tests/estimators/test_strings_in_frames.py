"""Molecules and sequences, from a frame to the model file and the commands."""

import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import Chem

import selftrain as st
from selftrain.learning.rows import molecules

GROUPS = {"C": 0, "CCCC": 2, "O": -2, "N": -1, "Cl": 1, "C(F)(F)F": 3, "C(=O)O": -3, "OC": 0.5}
VOLUMES = {"G": 60, "A": 89, "S": 89, "D": 111, "T": 116, "V": 140, "L": 167, "K": 169, "F": 190}


def library(kind):
    """A shuffled column of strings, and a target that adds an effect for each part."""
    if kind == "molecules":
        parts = list(product(GROUPS, repeat=3))
        cells = [f"c1c({a})cc({b})nc1C{c}" for a, b, c in parts]
        y = [GROUPS[a] + GROUPS[b] - GROUPS[c] for a, b, c in parts]
    else:
        parts = list(product(VOLUMES, repeat=3))
        spelling = "M{}Q{}{}" if kind == "sequences" else "G2{}:G4{}:G5{}"
        cells = [spelling.format(*each) for each in parts]
        y = [(VOLUMES[a] + VOLUMES[b] - VOLUMES[c]) / 30 for a, b, c in parts]
    order = np.random.default_rng(0).permutation(len(y))[:200]
    return pd.DataFrame({"text": np.array(cells)[order]}), np.array(y)[order]


def first(y, n=70):
    return np.where(np.arange(len(y)) < n, y, np.nan)


@pytest.mark.parametrize("kind", ["molecules", "sequences", "mutations"])
def test_strings_are_fitted_saved_and_predicted(kind, tmp_path):
    X, y = library(kind)
    model = st.FewLabelRegressor().fit(X, first(y))
    assert model.score(X[70:], y[70:]) > 0.75  # The categories of whole strings would give 0.
    assert_allclose(model.feature_importances_, [1])
    st.SavedModel.from_estimator(model, ["y"]).save(tmp_path / "model.json")
    saved = st.load_model(tmp_path / "model.json")
    assert saved.strings == {"text": kind}
    new = [*X["text"][70:75], "see notes"]
    assert_allclose(saved.predict_interval(new), model.predict_interval(pd.Series(new)))
    is_bad = [False] * 5 + [True]
    assert np.isnan(saved.predict(new)).tolist() == is_bad == saved.unreadable(new)["text"].tolist()
    assert model.is_unfamiliar(new)[-1]


def test_a_series_and_further_rows_are_taken():
    X, y = library("sequences")
    model = st.FewLabelRegressor().fit(X["text"][:70], y[:70], unlabelled=X["text"][70:])
    assert model.error_.n_unlabelled == 130
    assert model.score(X["text"][70:], y[70:]) > 0.9
    assert_array_equal(model.predict(X.to_numpy()), model.predict(X))


def test_a_linear_model_says_that_it_takes_no_strings():
    with pytest.raises(ValueError, match="'text' holds sequences, but this model takes numbers"):
        st.SelfTrainingRegressorCV().fit(*library("sequences"))


def test_beside_other_features_strings_must_be_named(rng):
    X, y = library("sequences")
    X = X.assign(name=[f"V{i}" for i in range(200)], heat=rng.normal(size=200))

    def share(X, **options):
        return st.FewLabelRegressor(**options).fit(X, first(y)).feature_importances_[0]

    assert share(X) == share(X.assign(heat=np.where(X["heat"] > 0, "hot", "cold"))) == 0
    assert min(share(X, strings=["text"]), share(X, covariates=["heat"])) > 0.9
    X.attrs["strings"] = ["text"]
    assert share(X) > 0.9
    with pytest.raises(ValueError, match="'name' was named among the strings"):
        share(X, strings=["name"])


def test_an_unseen_residue_is_predicted_from_its_properties():
    X, y = library("sequences")
    is_new = (X["text"].str[1] == "F").to_numpy()
    model = st.FewLabelRegressor().fit(X[~is_new][:90], y[~is_new][:90])
    # F is 2.3 above the average residue, which is where one-hot columns would leave it.
    assert abs(np.mean(model.predict(X[is_new]) - y[is_new])) < 2.3 / 2
    assert model.is_unfamiliar(X[is_new]).all()
    assert model.is_unfamiliar(X[~is_new][:90]).mean() < 0.1


def test_two_spellings_of_a_molecule_are_held_out_together(rng):
    X, _ = library("molecules")
    smiles = list(X["text"][:30])
    smiles += [Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(each), 1, 3)[0] for each in smiles]
    noise = np.tile(rng.normal(size=30), 2) + 0.01 * rng.normal(size=60)
    error = st.FewLabelRegressor().fit(smiles, noise).error_
    assert error.n_groups <= 30
    assert error.mse > 0.5 * noise.var()  # Held out apart, each would predict its twin exactly.


def test_an_unreadable_labelled_row_is_left_out():
    X, y = library("sequences")
    expected = st.FewLabelRegressor().fit(X[1:60], y[1:60]).predict(X[60:])
    X.loc[0, "text"] = "MA?AA"
    with pytest.warns(UserWarning, match=r"1 labelled row.*'MA\?AA'"):
        model = st.FewLabelRegressor().fit(X[:60], y[:60])
    assert_allclose(model.predict(X[60:]), expected)


def test_only_the_sampled_molecules_of_a_large_pool_are_read(monkeypatch):
    monkeypatch.setattr("selftrain.estimators.few_label.MAX_SAMPLE_ROWS", 20)
    monkeypatch.setattr("selftrain.learning.rows.columns._RECIPE_ROWS", 20)
    X, y = library("molecules")
    molecules._read.cache_clear()
    st.FewLabelRegressor().fit(X, first(y, 20))
    assert molecules._read.cache_info().misses <= 61  # three sets of 20, and the probe


def test_the_commands_take_smiles(cli):
    X, y = library("molecules")
    X.loc[[3, 199], "text"] = "c1cc(C"
    X.assign(y=first(y)).to_csv("library.csv", index=False)
    fit = "fit", "library.csv", "-t", "y", "-o", "model.json", "--held-out", "held.csv"
    assert "cannot be read" in " ".join(cli(*fit).out.split())
    cli("predict", "model.json", "library.csv", "-o", "out.csv")
    found = pd.read_csv("out.csv")
    assert_array_equal(np.flatnonzero(found["prediction"].isna()), [3, 199])
    assert found["flag"][199] == "cannot read text"
    assert np.corrcoef(found["prediction"][70:199], y[70:199])[0, 1] > 0.85


def test_without_rdkit_the_command_says_how_to_install_it(cli, monkeypatch):
    X, y = library("molecules")
    X.assign(y=y).to_csv("library.csv", index=False)
    molecules._morgan_generator.cache_clear()
    molecules._read.cache_clear()
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    assert "[molecules]" in cli("fit", "library.csv", "-t", "y", fails=True).err


@pytest.mark.parametrize("kind", ["molecules", "mutations"])
@pytest.mark.parametrize("is_sifted", [False, True])
def test_the_best_strings_are_suggested(kind, is_sifted, monkeypatch):
    if is_sifted:
        monkeypatch.setattr("selftrain.learning.choosing.goals._N_SIFTED", 20)
        monkeypatch.setattr("selftrain.learning.choosing.goals._N_COPIED", 50)
        monkeypatch.setattr("selftrain.learning.choosing.goals._N_LEADING", 20)
        monkeypatch.setattr("selftrain.learning.choosing.goals._N_SPREAD", 5)
    X, y = library(kind)
    X.loc[195:, "text"] = ["see notes", "C(C)(C)(C)(C)C", "é", "c1cc", X["text"][y[:50].argmax()]]
    chosen = st.suggest_rows(X, 8, first(y, 50), goal="max")
    assert np.median(y[chosen]) > np.quantile(y, 0.85)
    assert max(*chosen, *st.suggest_rows(X["text"], 140, first(y, 50))) < 195
