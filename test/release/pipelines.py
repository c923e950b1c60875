"""Fits pipelines on a made-up table, and writes each with its library's own answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from examples.tables.export import export
from lightgbm import LGBMClassifier, LGBMRegressor
from skl2onnx import to_onnx
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer as by_column
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline as chain
from sklearn.preprocessing import KBinsDiscretizer, PowerTransformer, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

ROWS = 500
random = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "age (years)": random.integers(18, 80, ROWS),
        "income.net": random.lognormal(10, 0.6, ROWS).round(2),
        "2nd rate": random.normal(0, 1, ROWS).round(3),
        "debt": random.gamma(2, 500, ROWS).round() + 1,
        "job": random.choice(["chef", "None", "nurse, night"], ROWS),
        "branch": random.choice([90210001, 90210002, 90210003, 17], ROWS),
        "owner": random.random(ROWS) < 0.4,
    }
)
NUMBERS = list(table.columns[:4])
merit = (
    StandardScaler().fit_transform(table[NUMBERS]) @ [1, 0.5, 1, -1]
    + (table.job == "None")
    - 2 * (table.branch == 90210002)
    + table.owner
)
two, three = (merit > 0).astype(int), np.digitize(merit, [-1, 1])
gaps = table.assign(debt=table.debt.mask(random.random(ROWS) < 0.2))
more_gaps = gaps.assign(job=table.job.mask(random.random(ROWS) < 0.2))
XGBOOST = {"n_estimators": 10, "max_depth": 3}
LIGHTGBM = {"n_estimators": 10, "num_leaves": 8, "verbose": -1}


def one_hot():
    return preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def mixed(numbers, model):
    codes = (one_hot(), ["job", "branch"])
    return chain(by_column((numbers, NUMBERS), codes, ("passthrough", ["owner"])), model)


def imputed(text):
    numbers = (chain(SimpleImputer(), StandardScaler()), NUMBERS)
    return chain(by_column(numbers, (text, ["job"]), (one_hot(), ["owner"])), LogisticRegression())


scorecard = by_column(
    (PowerTransformer("box-cox"), ["income.net"]),
    (PowerTransformer(), ["2nd rate"]),
    (KBinsDiscretizer(6, encode="ordinal"), ["age (years)"]),
    (chain(SimpleImputer(), KBinsDiscretizer(4, encode="onehot-dense")), ["debt"]),
)
ordinal = by_column(
    (preprocessing.OrdinalEncoder(), ["job", "branch"]),
    (preprocessing.Binarizer(threshold=40), ["age (years)"]),
)
PIPELINES = {
    "logistic": (mixed(StandardScaler(), LogisticRegression()), table, two),
    "category-dtype": (mixed(StandardScaler(), Ridge()), table.astype({"job": "category"}), merit),
    "imputed-text": (
        imputed(chain(SimpleImputer(strategy="most_frequent"), one_hot())),
        more_gaps,
        three,
    ),
    "missing-as-category": (imputed(one_hot()), more_gaps, two),
    "none-as-missing": (
        imputed(one_hot()),
        gaps.assign(job=table.job.astype(object).where(table.job != "None", None)),
        two,
    ),
    "xgboost-scaled": (mixed(StandardScaler(), XGBRegressor(**XGBOOST)), table, merit),
    "scorecard": (chain(scorecard, LogisticRegression()), gaps, two),
    "ordinal": (chain(ordinal, Ridge()), table, merit),
    "perceptron": (mixed(StandardScaler(), MLPClassifier([8], random_state=0)), table, three),
    "forest": (
        mixed("passthrough", ensemble.RandomForestClassifier(5, max_depth=4, random_state=0)),
        table,
        two,
    ),
    "histograms": (ensemble.HistGradientBoostingClassifier(max_iter=10), gaps[NUMBERS], two),
    "xgboost": (XGBClassifier(**XGBOOST), gaps[[*NUMBERS, "owner"]], two),
    "xgboost-pipeline": (mixed("passthrough", XGBClassifier(**XGBOOST)), gaps, three),
    "xgboost-regression": (mixed("passthrough", XGBRegressor(**XGBOOST)), gaps, merit),
    "lightgbm": (LGBMClassifier(**LIGHTGBM), gaps[NUMBERS], two),
    "lightgbm-pipeline": (mixed("passthrough", LGBMClassifier(**LIGHTGBM)), gaps, three),
    "lightgbm-regression": (mixed("passthrough", LGBMRegressor(**LIGHTGBM)), gaps, merit),
}


def write_answers(name, model, features):
    features.to_csv(f"{name}.csv", index=False)
    answers = getattr(model, "predict_proba", model.predict)(features).reshape(ROWS, -1)
    Path(f"{name}.json").write_text(json.dumps(answers.tolist()))


for name, (model, features, target) in PIPELINES.items():
    export(model.fit(features, target), features, f"{name}.onnx")
    write_answers(name, model, features)

# The converter's own defaults keep pandas' types: float64, int64 and bool.
for name in ["logistic", "perceptron", "forest"]:
    model, features, _ = PIPELINES[name]
    Path(f"{name}-defaults.onnx").write_bytes(to_onnx(model, features[:1]).SerializeToString())
    write_answers(f"{name}-defaults", model, features)

refusals = []
sparse = by_column((preprocessing.OneHotEncoder(), ["job", "branch", "age (years)"]))
for model, features, target in [
    (chain(sparse, XGBClassifier(**XGBOOST)), table, two),
    (LGBMClassifier(**LIGHTGBM), (table[["branch"]] % 10).astype("category"), two),
    (
        LGBMClassifier(zero_as_missing=True, **LIGHTGBM),
        gaps[["debt"]].fillna(0),
        ~(gaps.debt < 1500),
    ),
]:
    try:
        export(model.fit(features, target), features, "refused.onnx")
    except ValueError as error:
        refusals.append(str(error))
Path("refusals.json").write_text(json.dumps(refusals))
