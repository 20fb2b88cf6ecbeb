"""Version 2: the fields of `Target` and all that it holds, under their own names.

So renaming one of those fields changes the format, and tests/fixtures/model-v2.json will say so.
"""

from typing import Any

import numpy as np
from cattrs import Converter

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.model import Model, Target
from selftrain.learning.predictor import Reference
from selftrain.learning.rows.columns import Columns
from selftrain.learning.views import STEPS
from selftrain.learning.views.view import Step, View
from selftrain.saved.contents import Contents

_KINDS = {step: kind for kind, step in STEPS.items()}


def write(contents: Contents) -> dict[str, Any]:
    # Many members use each view, and targets may share a reference. Each is stored once, and named by its place.
    references: dict[Reference, int] = {}
    views: dict[View, int] = {}
    plain, by_place = _converter(), _converter()
    by_place.register_unstructure_hook(
        Reference, lambda each: references.setdefault(each, len(references))
    )
    by_place.register_unstructure_hook(View, lambda each: views.setdefault(each, len(views)))
    targets = []
    for name, target in zip(contents.targets, contents.model.targets, strict=True):
        targets.append({"name": name} | by_place.unstructure(target))
        if target.coef is None:
            del targets[-1]["coef"], targets[-1]["intercept"]
    features = contents.columns.names or []
    return {
        "id_columns": contents.id_columns,
        "features": features,
        "categories": {
            features[position]: levels for position, levels in contents.columns.categories.items()
        },
        "targets": targets,
        "views": plain.unstructure(list(views)),
        "references": plain.unstructure(list(references)),
    }


def read(content: dict[str, Any]) -> Contents:
    plain, by_place = _converter(), _converter()
    references = plain.structure(content["references"], list[Reference])
    views = plain.structure(content["views"], list[View])
    by_place.register_structure_hook(Reference, lambda place, _: references[place])
    by_place.register_structure_hook(View, lambda place, _: views[place])
    features, levels = plain.structure(content["features"], list[str]), content["categories"]
    categories = {
        at: plain.structure(levels[name], list[str])
        for at, name in enumerate(features)
        if name in levels
    }
    return Contents(
        Columns(features, categories),
        [str(target["name"]) for target in content["targets"]],
        plain.structure(content["id_columns"], list[str]),
        Model(by_place.structure(content["targets"], list[Target])),
    )


def _converter() -> Converter:
    converter = Converter()
    for annotation, dtype in [(FloatArray, float), (IntArray, int)]:
        _register_array(converter, annotation, dtype)
    converter.register_unstructure_hook_func(
        lambda annotation: annotation is Step,
        lambda step: {"kind": _KINDS[type(step)]} | converter.unstructure(step),
    )
    converter.register_structure_hook_func(
        lambda annotation: annotation is Step,
        lambda stored, _: converter.structure(stored, STEPS[stored["kind"]]),
    )
    return converter


def _register_array(converter: Converter, annotation: object, dtype: type) -> None:
    converter.register_unstructure_hook_func(lambda other: other == annotation, np.ndarray.tolist)
    converter.register_structure_hook_func(
        lambda other: other == annotation, lambda stored, _: np.array(stored, dtype)
    )
