"""Version 3 of the model file. docs/model-file.md describes each key.

The keys here belong to the file. A class may rename its fields freely, but if it adds or reorders
them, its record here must follow.
"""

from typing import Any

import numpy as np

from selftrain.learning.fitting.members import LogScale, Member
from selftrain.learning.judging.error import ErrorEstimate
from selftrain.learning.judging.familiarity import Familiarity
from selftrain.learning.judging.fingerprints import Fingerprints
from selftrain.learning.judging.intervals import Calibration, LevelScales, Quantiles
from selftrain.learning.judging.measures import Measures
from selftrain.learning.judging.profile import Profile
from selftrain.learning.kernels import SQUARED_LENGTHS
from selftrain.learning.model import Model, Target
from selftrain.learning.predicting.kernel import Blend, KernelPredictor, Part
from selftrain.learning.predicting.linear import LinearPredictor, Subspace
from selftrain.learning.predicting.reference import Reference
from selftrain.learning.rows.columns import Columns
from selftrain.learning.rows.encoder import Encoder, Numbers, OneHot
from selftrain.learning.rows.molecules import Molecules
from selftrain.learning.rows.sequences import Mutations, Sequences, Substitutions
from selftrain.learning.views.counts import RootShare
from selftrain.learning.views.ranks import Rank
from selftrain.learning.views.spectra import Derivative
from selftrain.learning.views.view import Filter, Scale, Step, View
from selftrain.saved.codecs import (
    COUNT,
    COUNTS,
    FLAG,
    FLOATS,
    LIMIT,
    LISTED_COUNTS,
    LISTED_FLOATS,
    NUMBER,
    TEXT,
    Codec,
    known,
    list_of,
    mapping_to,
    one_of,
    optional,
    record,
)
from selftrain.saved.contents import Contents


def _kind(kind: type, /, **keys: Codec) -> tuple[type, Codec]:
    return kind, record(kind, **keys)


# A new step of a view needs a line here.
STEP = one_of(
    "step",
    {
        "scale": _kind(Scale, scales=FLOATS),
        "filter": _kind(Filter, directions=FLOATS, gains=FLOATS, inflation=FLOATS),
        "rank": _kind(Rank, quantiles=FLOATS),
        "root share": _kind(RootShare),
        "derivative": _kind(
            Derivative, start=COUNT, stop=COUNT, order=COUNT, window=COUNT, normalised=FLAG
        ),
    },
)
_SUBSTITUTIONS = record(Substitutions, positions=COUNTS, residues=COUNTS, protein=FLAG)
_RECIPE = one_of(
    "recipe",
    {
        "molecules": _kind(Molecules, fragments=COUNTS, descriptor_scales=FLOATS, probe=COUNTS),
        "sequences": _kind(Sequences, parent=TEXT, substitutions=_SUBSTITUTIONS),
        "mutations": _kind(Mutations, parent=TEXT, substitutions=_SUBSTITUTIONS),
    },
)
_KERNEL = Codec(str, lambda name: known("kernel", name, ["linear", *SQUARED_LENGTHS]))
_MEASURES = record(
    Measures,
    mse=NUMBER,
    standard_error=NUMBER,
    bias=NUMBER,
    label_variance=NUMBER,
    n_rows=COUNT,
    correlation=NUMBER,
    rank_correlation=NUMBER,
    slope=NUMBER,
    top_gain=NUMBER,
    bottom_gain=NUMBER,
)
_ERROR = record(
    ErrorEstimate,
    mse=NUMBER,
    standard_error=NUMBER,
    ridge_mse=NUMBER,
    ridge_standard_error=NUMBER,
    labelled_only_mse=NUMBER,
    gain_standard_error=NUMBER,
    residuals=LISTED_FLOATS,
    n_groups=COUNT,
    n_unlabelled=COUNT,
    unlabelled_mse=optional(NUMBER),
    unfamiliar_share=optional(NUMBER),
    unlabelled_differ=FLAG,
    label_mean=optional(NUMBER),
    measures=mapping_to(_MEASURES),
    by_level=mapping_to(mapping_to(_MEASURES)),
    suspect=LISTED_COUNTS,
    mse_without_suspect=optional(NUMBER),
    helped_by=list_of(COUNT),
    mse_without_traits=optional(NUMBER),
)
_LEVEL_SCALES = record(LevelScales, column=COUNT, values=FLOATS, multiples=FLOATS, otherwise=NUMBER)
_TARGET = record(
    Target,
    error=_ERROR,
    intervals=record(
        Calibration,
        profile=record(Profile, knots=FLOATS, below=FLOATS, above=FLOATS),
        levels=list_of(_LEVEL_SCALES),
        quantiles=record(Quantiles, coverages=FLOATS, below=FLOATS, above=FLOATS),
        spread=NUMBER,
    ),
    familiar=record(
        Familiarity, variance=LIMIT, novelty=LIMIT, covariates=COUNTS, low=FLOATS, high=FLOATS
    ),
    fitted_rows=record(
        Fingerprints, bits=COUNT, covariates=COUNTS, features=COUNTS, records=COUNTS
    ),
)
_ENCODER = record(
    Encoder,
    numbers=record(
        Numbers,
        columns=COUNTS,
        fill=FLOATS,
        spread=FLOATS,
        unit=FLOATS,
        low=FLOATS,
        high=FLOATS,
        std=FLOATS,
        spectrum_start=COUNT,
        spectrum_stop=COUNT,
    ),
    categories=list_of(record(OneHot, column=COUNT, codes=COUNTS, shares=FLOATS)),
    gap_indicators=COUNTS,
)
_LINEAR = _kind(
    LinearPredictor,
    targets=list_of(COUNT),
    coef=FLOATS,
    intercept=FLOATS,
    noise=FLOATS,
    growth=FLOATS,
    penalties=FLOATS,
    subspace=record(
        Subspace,
        origin=FLOATS,
        scales=FLOATS,
        directions=FLOATS,
        squares=FLOATS,
        n_rows=COUNT,
        least_penalty=NUMBER,
    ),
    covariates=COUNTS,
    covariate_covariance=FLOATS,
    ranges=FLOATS,
)


def _predictors(view: Codec) -> Codec:
    member = record(
        Member,
        name=TEXT,
        view=view,
        kernel=_KERNEL,
        squared_distance=NUMBER,
        on_features=FLAG,
        logarithm=optional(record(LogScale, origin=NUMBER, low=NUMBER, high=NUMBER)),
        coef=FLOATS,
        covariate_coef=FLOATS,
        intercept=NUMBER,
        penalty=NUMBER,
        trait_coef=mapping_to(NUMBER, key=int),
    )
    part = record(Part, fit=member, weight=NUMBER, noise=NUMBER, scale=NUMBER, usual_doubt=NUMBER)
    kernel = _kind(
        KernelPredictor,
        targets=list_of(COUNT),
        feature_encoding=_ENCODER,
        covariate_encoding=_ENCODER,
        covariate_covariance=FLOATS,
        requires_covariates=FLAG,
        rows=record(Reference, features=FLOATS, covariates=FLOATS, weights=FLOATS, centred=FLAG),
        stacks=list_of(record(Blend, members=list_of(part), sharpness=NUMBER, donors=COUNTS)),
    )
    return list_of(one_of("predictor", {"linear": _LINEAR, "kernel": kernel}))


def _view(step: Codec) -> Codec:
    return record(View, name=TEXT, steps=list_of(step, tuple), kernels=list_of(_KERNEL, tuple))


def _by_place(places: dict[Any, int], values: list[Any]) -> Codec:
    """For what many others share. Each is stored once in a list, and named by its place there."""
    return Codec(lambda value: places.setdefault(value, len(places)), values.__getitem__)


def write(contents: Contents) -> dict[str, Any]:
    model, features = contents.model, contents.columns.names or []
    recipes = contents.columns.recipes
    views: dict[View, int] = {}
    steps: dict[Step, int] = {}
    targets = []
    for index, (name, target) in enumerate(zip(contents.targets, model.targets, strict=True)):
        stored: dict[str, Any] = {"name": name}
        if contents.lines:
            coef, intercept = contents.lines[index]
            stored |= {"coef": coef.tolist(), "intercept": intercept}
        bounds = [NUMBER.write(end) for end in model.bounds[index]]
        targets.append(stored | {"bounds": bounds} | _TARGET.write(target))
    return {
        "id_columns": contents.id_columns,
        "features": features,
        "covariates": [features[position] for position in contents.covariates],
        "categories": {features[at]: levels for at, levels in contents.columns.categories.items()},
        "strings": {features[at]: _RECIPE.write(each) for at, each in recipes.items()},
        "roles": contents.roles,
        "targets": targets,
        # Writing each of these fills the list after it.
        "predictors": _predictors(_by_place(views, [])).write(model.predictors),
        "views": list_of(_view(_by_place(steps, []))).write(views),
        "steps": list_of(STEP).write(steps),
    }


def read(content: dict[str, Any]) -> Contents:
    steps = list_of(STEP).read(content["steps"])
    views = list_of(_view(_by_place({}, steps))).read(content["views"])
    predictors = _predictors(_by_place({}, views)).read(content["predictors"])
    names, targets = list_of(TEXT), content["targets"]
    features = names.read(content["features"])
    positions = {name: position for position, name in enumerate(features)}
    categories = {positions[name]: names.read(each) for name, each in content["categories"].items()}
    strings = content.get("strings", {})
    recipes = {positions[name]: _RECIPE.read(each) for name, each in strings.items()}
    columns = Columns(features, categories, dict(sorted(recipes.items())))
    bounds = np.array([list_of(NUMBER).read(target["bounds"]) for target in targets])
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
    return Contents(
        columns=columns,
        covariates=[positions[name] for name in content["covariates"]],
        targets=[str(target["name"]) for target in targets],
        id_columns=names.read(content["id_columns"]),
        roles=mapping_to(TEXT).read(content["roles"]),
        model=Model(predictors, bounds, list_of(_TARGET).read(targets), columns.spans),
        lines=[
            (FLOATS.read(target["coef"]).reshape(len(features)), float(target["intercept"]))
            for target in targets
            if "coef" in target
        ],
    )
