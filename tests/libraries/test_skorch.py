import pickle

import pytest

skorch = pytest.importorskip("skorch")

import torch
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

X, LABELS = make_classification(80, 6, random_state=0)
X = X.astype("float32")


class Network(nn.Sequential):
    def __init__(self, width=8):
        super().__init__(nn.Linear(6, width), nn.ReLU(), nn.Dropout(), nn.Linear(width, 2), nn.Softmax(-1))


def classifier(**options):
    torch.manual_seed(0)
    return skorch.NeuralNetClassifier(
        Network, max_epochs=2, lr=0.1, batch_size=32, iterator_train__shuffle=True, **options
    )


def test_a_pipeline_is_fitted_pickled_and_fitted_further(mode, recorded):
    callbacks = [skorch.callbacks.LRScheduler("StepLR", step_size=1), skorch.callbacks.GradientNormClipping(0.5)]
    pipeline = make_pipeline(StandardScaler(), classifier(optimizer=torch.optim.Adam, callbacks=callbacks))
    copy = pickle.loads(pickle.dumps(pipeline.fit(X, LABELS)))
    recorded([copy.predict_proba(X[:3]), copy[-1].partial_fit(X, LABELS).history[:, "valid_loss"]])


def test_a_grid_search(mode, recorded):
    grid = {"lr": [0.01, 0.1], "module__width": [4, 8]}
    search = GridSearchCV(classifier(train_split=False), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    recorded(search.fit(X, LABELS).cv_results_["mean_test_score"])
