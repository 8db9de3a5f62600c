import pytest

pytest.importorskip("torchmetrics")

import torch
import torchmetrics.clustering

WORDS = ["the", "cat", "sat", "on", "a", "mat"]


def classes():
    labels = torch.randint(3, (20,))
    return (torch.randn(20, 3) + torch.nn.functional.one_hot(labels, 3)).softmax(1), labels


def numbers():
    target = torch.rand(20)
    return target + 0.3 * torch.rand(20), target


def images():
    clean = torch.rand(2, 3, 16, 16)
    return (clean + 0.2 * torch.randn_like(clean)).clamp(0, 1), clean


def sentences():
    predicted, target = (" ".join(WORDS[at] for at in row) for row in torch.randint(6, (2, 12)).tolist())
    return [predicted], [target]


FAMILIES = {
    "classification": (
        classes,
        {"task": "multiclass", "num_classes": 3},
        "F1Score AUROC AveragePrecision CalibrationError CohenKappa ConfusionMatrix JaccardIndex MatthewsCorrCoef",
    ),
    "regression": (numbers, {}, "MeanSquaredError R2Score PearsonCorrCoef SpearmanCorrCoef KendallRankCorrCoef"),
    "retrieval": (
        lambda: (torch.rand(20), torch.rand(20) > 0.5, torch.randint(3, (20,))),
        {},
        "RetrievalMAP RetrievalMRR RetrievalNormalizedDCG RetrievalPrecision",
    ),
    "text": (sentences, {}, "WordErrorRate CharErrorRate CHRFScore EditDistance TranslationEditRate"),
    "image": (images, {}, "StructuralSimilarityIndexMeasure UniversalImageQualityIndex SpectralAngleMapper"),
    "clustering": (lambda: torch.randint(3, (2, 20)), {}, "AdjustedRandScore MutualInfoScore VMeasureScore"),
    "nominal": (lambda: torch.randint(3, (2, 20)), {"num_classes": 3}, "CramersV TheilsU"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_metrics_accumulate_over_batches(family, mode, recorded):
    batch, options, names = FAMILIES[family]
    metrics = {name: getattr(getattr(torchmetrics, family), name)(**options) for name in names.split()}
    collection = torchmetrics.MetricCollection(metrics)
    torch.manual_seed(0)
    collection.update(*batch())
    recorded([collection(*batch()), collection.clone().compute()])
