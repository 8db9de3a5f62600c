import pytest

pl = pytest.importorskip("pytorch_lightning")

import lightning_fabric
import torch
import torchmetrics
from pytorch_lightning import callbacks
from pytorch_lightning.utilities.model_summary import ModelSummary
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def loader(size=48, **options):
    x = torch.randn(size, 4, generator=torch.Generator().manual_seed(size))
    return DataLoader(TensorDataset(x, x[:, :3].argmax(1)), 16, **options)


class Classifier(pl.LightningModule):
    def __init__(self, lr=0.02):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Dropout(0.1), nn.Linear(5, 3))
        self.accuracy = torchmetrics.Accuracy(task="multiclass", num_classes=3)
        self.example_input_array = torch.ones(2, 4)

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, index):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch, index):
        self.accuracy(self(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)

    test_step = validation_step

    def predict_step(self, batch, index):
        return self(batch[0][:1])

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.hparams.lr)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


class Manual(Classifier):
    automatic_optimization = False

    def training_step(self, batch, index):
        optimizer = self.optimizers()
        with self.toggled_optimizer(optimizer):
            optimizer.zero_grad()
            self.manual_backward(super().training_step(batch, index))
            self.clip_gradients(optimizer, 0.1, "value")
            optimizer.step()


@pytest.fixture
def make_trainer(tmp_path):
    pl.seed_everything(0)
    defaults = {"default_root_dir": tmp_path, "max_epochs": 2, "logger": pl.loggers.CSVLogger(tmp_path)}
    return lambda **options: pl.Trainer(**(defaults | options), enable_progress_bar=False)


def outcome(trainer, model):
    return trainer.callback_metrics, model.net[3].bias


def test_every_stage_runs_and_a_checkpoint_resumes(mode, recorded, make_trainer):
    trainer, model = make_trainer(), Classifier()
    trainer.fit(model, loader(shuffle=True), loader(32))
    recorded([trainer.validate(model, loader()), trainer.test(model, loader()), trainer.predict(model, loader())])
    path, trainer, model = trainer.checkpoint_callback.best_model_path, make_trainer(max_epochs=3), Classifier()
    trainer.fit(model, loader(), loader(32), ckpt_path=path)
    recorded([outcome(trainer, model), Classifier.load_from_checkpoint(path).net[3].bias], "resumed")


OPTIONS = {
    "accumulated": lambda: {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1},
    "bf16": lambda: {"precision": "bf16-mixed"},
    "averaged": lambda: {"callbacks": callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=1, device=None)},
    "pruned": lambda: {"callbacks": callbacks.ModelPruning("l1_unstructured", amount=0.3)},
    "stopped": lambda: {"callbacks": callbacks.EarlyStopping("accuracy", min_delta=1, patience=0), "max_epochs": 5},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_of_the_trainer(name, mode, recorded, make_trainer):
    trainer, model = make_trainer(**OPTIONS[name]()), Classifier()
    trainer.fit(model, loader(shuffle=True), loader(32))
    recorded(outcome(trainer, model), rtol=2**-7 if name == "bf16" else 1e-4)  # bfloat16's last place


def test_manual_optimization_with_persistent_workers(mode, recorded, make_trainer):
    trainer, model = make_trainer(), Manual()
    trainer.fit(model, loader(shuffle=True, num_workers=1, persistent_workers=True))
    recorded(outcome(trainer, model))


def test_the_tuner_finds_a_learning_rate(recorded, make_trainer):
    found = pl.tuner.Tuner(make_trainer(max_epochs=9)).lr_find(Classifier(), loader(), max_lr=0.1, num_training=14)
    recorded(found.results)


def test_a_compiled_module_trains_as_the_plain_one(make_trainer):
    def trained(wrap):
        torch.manual_seed(0)
        model = Classifier()
        model.log = lambda *args, **kwargs: None  # with which PyTorch's compiler fails
        make_trainer(max_epochs=1).fit(wrap(model), loader(32))
        return model.state_dict()

    torch.testing.assert_close(
        trained(lambda model: torch.compile(model, backend="eager")), trained(lambda model: model)
    )


def test_the_summary_counts_flops_and_the_module_follows_its_dtype(mode, recorded):
    model = Classifier()
    recorded([str(ModelSummary(model, max_depth=-1)), model.to("cpu", torch.double).dtype is torch.double])


def test_fabric(mode, recorded, tmp_path):
    fabric = lightning_fabric.Fabric()
    fabric.seed_everything(0)
    with fabric.init_module():
        net = Classifier().net
    model, optimizer = fabric.setup(torch.compile(net, backend="eager"), torch.optim.AdamW(net.parameters(), 0.01))
    for x, y in fabric.setup_dataloaders(loader(96, shuffle=True)):
        optimizer.zero_grad()
        fabric.backward(nn.functional.cross_entropy(model(x), y))
        fabric.clip_gradients(model, optimizer, max_norm=0.5)
        optimizer.step()
    fabric.save(tmp_path / "state", {"model": model, "optimizer": optimizer})
    recorded(fabric.load(tmp_path / "state")["model"])
