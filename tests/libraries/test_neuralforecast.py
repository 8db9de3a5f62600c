import pytest

neuralforecast = pytest.importorskip("neuralforecast")

from neuralforecast import models
from neuralforecast.losses.pytorch import DistributionLoss, MQLoss
from neuralforecast.utils import AirPassengersPanel

SMALL = {"h": 3, "input_size": 12, "max_steps": 2, "windows_batch_size": 8, "scaler_type": "robust"}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
MODELS = {
    "NBEATS": lambda: {"mlp_units": [[8, 8]] * 3},
    "NHITS": lambda: {"mlp_units": [[8, 8]] * 3, "loss": DistributionLoss("StudentT", level=[80], num_samples=20)},
    "LSTM": lambda: {"encoder_hidden_size": 8, "decoder_hidden_size": 8, "loss": MQLoss(level=[80])},
    "TFT": lambda: {"hidden_size": 8, "hist_exog_list": ["trend"]},
    "PatchTST": lambda: {"hidden_size": 8, "n_heads": 2, "linear_hidden_size": 8, "patch_len": 4, "stride": 4},
    "RMoK": lambda: {"n_series": 2},
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_fitted_saved_and_loaded(name, mode, recorded, tmp_path):
    model = getattr(models, name)(**SMALL, **QUIET, **MODELS[name]())
    forecaster = neuralforecast.NeuralForecast([model], freq="ME")
    forecaster.fit(AirPassengersPanel, val_size=3)
    forecaster.save(str(tmp_path), overwrite=True)
    recorded(neuralforecast.NeuralForecast.load(str(tmp_path)).predict().select_dtypes("number").to_numpy())
