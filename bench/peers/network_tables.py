"""scikit-learn's MLP on scaled, one-hot inputs and a scaled target. Only its fit is timed.

Arguments: the training and test files, the target (a name, or a number from 1 without a header), and columns to drop.
"""

import sys
import warnings

import pandas as pd
from harness import serve
from measure import stopwatch
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor

warnings.simplefilter("ignore")
target = sys.argv[3]
train, test = (pd.read_csv(path, sep=None, engine="python", header=None if target.isdigit() else 0) for path in sys.argv[1:3])
table, n = pd.concat([train, test]).drop(columns=sys.argv[4:]), len(train)
y = table.pop(int(target) - 1 if target.isdigit() else target)
numbers = table.select_dtypes("number")
table[numbers.columns] = ((numbers - numbers[:n].mean()) / numbers[:n].std()).fillna(0)
x = pd.get_dummies(table).to_numpy("float32")


def fit(stopping):
    settings = {"hidden_layer_sizes": (128, 64), "early_stopping": stopping == "early", "random_state": 0}
    if pd.api.types.is_numeric_dtype(y):
        model, scaled = MLPRegressor(**settings), ((y - y.mean()) / y.std()).to_numpy("float32")
        result = stopwatch(lambda: model.fit(x[:n], scaled[:n]).loss_)
        return result | {"quality": float(root_mean_squared_error(y[n:], model.predict(x[n:]) * y.std() + y.mean()))}
    model, classes = MLPClassifier(**settings), pd.factorize(y)[0]
    result = stopwatch(lambda: model.fit(x[:n], classes[:n]).loss_)
    return result | {"quality": float(log_loss(classes[n:], model.predict_proba(x[n:])))}


serve(fit)
