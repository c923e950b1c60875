"""Exports scikit-learn, XGBoost and LightGBM models to ONNX, with their columns' names."""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
from onnx import ModelProto
from skl2onnx.common import data_types, shape_calculator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

# Of a standard deviation. Scaling in float32 moves a value by less.
SCALING_ERROR = 1e-5
# Rounding to float32 may send a few rows down another branch of a tree.
LEAST_AGREEMENT = 0.99
CHECKED_ROWS = 2000
METHODS = ["predict_proba", "decision_function", "predict"]
DTYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(string)": object}


def export(model: Any, features: pd.DataFrame, path: str | Path) -> None:
    """Writes a fitted estimator or pipeline. `features` is the table that it was fitted on."""
    register_boosters()
    model = getattr(model, "best_estimator_", model)
    pipeline = deepcopy(model)
    steps = steps_of(pipeline)
    for step in steps:
        prepare(step)
    # Only a ColumnTransformer takes one input for each column.
    if not any(isinstance(step, ColumnTransformer) for step in steps):
        columns = ColumnTransformer([], remainder="passthrough").fit(features)
        pipeline = make_pipeline(
            columns, *(pipeline if isinstance(pipeline, Pipeline) else [pipeline])
        )
    inputs = [(name, type_of(column)([None, 1])) for name, column in features.items()]
    opsets = {"": 18, "ai.onnx.ml": 3}
    # In a pipeline, a LinearSVC with no options of its own is given one that it refuses.
    options = {id(step): {"nocl": False} for step in steps if isinstance(step, LinearSVC)}
    exported = skl2onnx.to_onnx(
        pipeline, initial_types=inputs, target_opset=opsets, options=options
    )

    sample = features.sample(min(CHECKED_ROWS, len(features)), random_state=0)
    is_scaled = any(hasattr(step, "scale_") for step in steps)
    if is_scaled and isinstance(model, Pipeline) and hasattr(model[-1], "get_booster"):
        lower_thresholds(exported, np.nanstd(model[:-1].transform(sample).astype(float), axis=0))
    check(exported, model, sample.dropna())
    Path(path).write_bytes(exported.SerializeToString())


def register_boosters() -> None:
    """skl2onnx knows neither library. One that was never imported cannot be in the model."""
    if xgboost := sys.modules.get("xgboost"):
        from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost

        register(xgboost.XGBClassifier, xgboost.XGBRegressor, convert_xgboost)
    if lightgbm := sys.modules.get("lightgbm"):
        from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm

        register(lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, convert_lightgbm)


def register(classifier: type, regressor: type, convert: Any) -> None:
    options = {"nocl": [True, False], "zipmap": [True, False]}
    for kind, shapes in [
        (classifier, shape_calculator.calculate_linear_classifier_output_shapes),
        (regressor, shape_calculator.calculate_linear_regressor_output_shapes),
    ]:
        own = options if kind is classifier else None
        skl2onnx.update_registered_converter(kind, kind.__name__, shapes, convert, options=own)


def steps_of(model: Any) -> list[Any]:
    parts = getattr(model, "steps", None) or getattr(model, "transformers_", [])
    return [model, *(step for part in parts for step in steps_of(part[1]))]


def prepare(step: Any) -> None:
    """Changes what a converter would refuse or misread."""
    if hasattr(step, "get_booster"):
        step.get_booster().feature_names = step.get_booster().feature_types = None
    if isinstance(step, SimpleImputer) and step.statistics_.dtype == object:
        step.missing_values = ""
    # Python's None would be written as the text "None".
    for categories in getattr(step, "categories_", []):
        if categories.dtype == object and pd.isna(categories).sum() == 1:
            categories[pd.isna(categories)] = np.nan


def type_of(column: pd.Series) -> Any:
    if column.dtype == "category":
        column = column.cat.categories.to_series()
    if column.dtype.kind == "O":
        return data_types.StringTensorType
    is_long = column.dtype.kind in "iu" and column.abs().max() >= 2**24
    return data_types.Int64TensorType if is_long else data_types.FloatTensorType


def lower_thresholds(exported: ModelProto, deviations: Any) -> None:
    """XGBoost splits at values of the data, which a scaler in float32 may put just below."""
    for node in exported.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if "nodes_values" in attributes:
            margins = SCALING_ERROR * np.fmin(deviations, 1)[attributes["nodes_featureids"].ints]
            thresholds = attributes["nodes_values"].floats
            thresholds[:] = np.array(thresholds) - margins


def check(exported: ModelProto, model: Any, rows: pd.DataFrame) -> None:
    """The converters get some settings wrong without a word."""
    if rows.empty:
        return
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feeds = {}
    for given, (_, column) in zip(session.get_inputs(), rows.items(), strict=True):
        cells = column.astype(str) if given.type == "tensor(string)" else column
        feeds[given.name] = cells.to_numpy(DTYPES[given.type]).reshape(-1, 1)
    answers = pd.DataFrame(session.run(None, feeds)[-1]).to_numpy()
    method = next(filter(None, (getattr(model, name, None) for name in METHODS)))
    expected = method(rows).reshape(len(rows), -1)
    # Of two classes, either side may give only the second.
    shared = min(answers.shape[1], expected.shape[1])
    gaps = np.abs(answers[:, -shared:] - expected[:, -shared:]).max(axis=1)
    agreement = np.mean(gaps <= 1e-3 * np.abs(expected).max())
    if agreement < LEAST_AGREEMENT:
        raise ValueError(
            f"The export agrees with the model on {agreement:.0%} of rows. Known causes are sparse "
            "input to XGBoost (fit with sparse_threshold=0), and LightGBM's own categories or "
            "zero_as_missing."
        )
