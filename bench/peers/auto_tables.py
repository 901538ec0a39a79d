"""CatBoost and LightGBM at their defaults, on one thread, with text columns as categories. Only the fit is timed."""

import time

import catboost
import lightgbm
import pandas as pd
from harness import serve
from sklearn.metrics import log_loss, root_mean_squared_error


def fit(library, train_path, test_path):
    train, test = (pd.read_csv(path, keep_default_na=False, na_values=["", "NA"]) for path in (train_path, test_path))
    x, row_count = pd.concat([train, test], ignore_index=True), len(train)
    y = x.pop("target")
    categories = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    x[categories] = x[categories].fillna("NA").astype(str).astype("category")
    classifies = not pd.api.types.is_numeric_dtype(y)
    y = pd.factorize(y, sort=True)[0] if classifies else y.to_numpy()
    if library == "catboost":
        kind = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
        model = kind(thread_count=1, verbose=0, cat_features=categories, allow_writing_files=False)
    else:
        model = (lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor)(n_jobs=1, verbose=-1)
    start = time.perf_counter()
    model.fit(x[:row_count], y[:row_count])
    seconds = time.perf_counter() - start
    if classifies:
        return {"seconds": seconds, "quality": float(log_loss(y[row_count:], model.predict_proba(x[row_count:])))}
    return {"seconds": seconds, "quality": float(root_mean_squared_error(y[row_count:], model.predict(x[row_count:])))}


serve(fit)
