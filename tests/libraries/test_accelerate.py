import pytest

accelerate = pytest.importorskip("accelerate")

import torch
from torch import nn


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))


def test_a_loop_accumulates_clips_and_saves_its_state(mode, recorded, tmp_path):
    accelerator, model = accelerate.Accelerator(gradient_accumulation_steps=2), network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    loader = torch.utils.data.DataLoader(torch.randn(16, 4), batch_size=4, shuffle=True)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.9)
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)

    def epoch():
        for batch in loader:
            with accelerator.accumulate(model):
                loss = (model(batch) - batch[:, :1]).square().mean()
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            yield accelerator.gather_for_metrics(loss).item()

    first = list(epoch())
    accelerator.save_state(tmp_path)
    second = list(epoch())
    accelerator.load_state(tmp_path)
    recorded([first, second, list(epoch())])


def test_an_empty_model_is_filled_from_a_checkpoint_and_offloaded(mode, recorded, tmp_path):
    torch.save(network().state_dict(), tmp_path / "weights.bin")
    with accelerate.init_empty_weights():
        model = network()
    assert model[0].weight.is_meta
    places = {"device_map": {"0": "cpu", "1": "cpu", "2": "disk"}, "offload_folder": tmp_path / "offloaded"}
    model = accelerate.load_checkpoint_and_dispatch(model, str(tmp_path / "weights.bin"), **places)
    recorded(model(torch.ones(2, 4)))
