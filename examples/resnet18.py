"""Classify images with a pretrained ResNet-18, or fine-tune it on a folder that has a subfolder for each class.

    python examples/resnet18.py finetune photos/ --out tuned/ [--epochs 3] [--model NAME_OR_FOLDER]
    python examples/resnet18.py classify cat.jpg dog.jpg [--model NAME_OR_FOLDER]

A model is a config.json and a model.safetensors, as timm publishes them. `finetune` writes such a folder. It needs
Rushlight's `examples` extra.
"""

import argparse
import json
from pathlib import Path

import rushlight as torch
from rushlight import nn
from rushlight.utils.data import DataLoader
from rushlight.vision import datasets, models, transforms

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
FILES = ["config.json", "model.safetensors"]


def folder_of(model):
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=FILES))


def load(folder):
    """The network, ready to evaluate, and its settings."""
    config = json.loads((folder / "config.json").read_text())
    model = models.resnet18(num_classes=config["num_classes"])
    model.load_state_dict(torch.serialization.load_safetensors(folder / "model.safetensors"))
    return model.eval(), config


def save(model, config, folder):
    folder.mkdir(parents=True, exist_ok=True)
    torch.serialization.save_safetensors(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config, indent=2))


def preparation(config, augments=False):
    """From an image to the tensor that the weights expect."""
    settings = config["pretrained_cfg"]
    size, interpolation = settings["input_size"][-1], transforms.InterpolationMode(settings["interpolation"])
    if augments:
        crop = [
            transforms.RandomResizedCrop(size, (0.5, 1), interpolation=interpolation),
            transforms.RandomHorizontalFlip(),
        ]
    else:
        crop = [transforms.Resize(int(size / settings["crop_pct"]), interpolation), transforms.CenterCrop(size)]
    return transforms.Compose([*crop, transforms.ToTensor(), transforms.Normalize(settings["mean"], settings["std"])])


def classify(model, config, options):
    prepare, compiled = preparation(config), torch.compile(model, fullgraph=True)
    names = config.get("label_names") or [f"class {index}" for index in range(config["num_classes"])]
    for path in options.images:
        with torch.no_grad():
            logits = compiled(prepare(datasets.folder.default_loader(path))[None])[0]
        chances, classes = (each.tolist() for each in logits.softmax(0).topk(min(3, len(names))))
        print(
            f"{path}:",
            ", ".join(f"{names[index]} {chance:.1%}" for index, chance in zip(classes, chances, strict=True)),
        )


def make_step(model, optimizer):
    @torch.compile(fullgraph=True)
    def step(images, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def finetune(model, config, options):
    """Batch norms stay in evaluation mode, since a few small batches would spoil their statistics."""
    torch.manual_seed(0)
    images = datasets.ImageFolder(options.images, preparation(config, augments=True))
    loader = DataLoader(images, min(options.batch, len(images)), shuffle=True, drop_last=True)
    body = [parameter for name, parameter in model.named_parameters() if not name.startswith("fc.")]
    model.fc = nn.Linear(model.fc.in_features, len(images.classes))
    groups = [{"params": model.fc.parameters()}, {"params": body, "lr": options.lr / 100}]
    step = make_step(model, torch.optim.AdamW(groups, lr=options.lr))
    for epoch in range(1, options.epochs + 1):
        losses = [step(*batch).item() for batch in loader]
        print(f"epoch {epoch} loss {sum(losses) / len(losses):.4f}")
    save(model, config | {"num_classes": len(images.classes), "label_names": images.classes}, options.out)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    commands = parser.add_subparsers(required=True)
    classifying, tuning = commands.add_parser("classify"), commands.add_parser("finetune")
    for command, action in ((classifying, classify), (tuning, finetune)):
        command.add_argument("--model", default=DEFAULT_MODEL, help="a name on the Hugging Face Hub, or a folder")
        command.set_defaults(action=action)
    classifying.add_argument("images", nargs="+", type=Path)
    tuning.add_argument("images", type=Path, help="a folder with a subfolder for each class")
    tuning.add_argument("--out", type=Path, required=True)
    tuning.add_argument("--epochs", type=int, default=3)
    tuning.add_argument("--batch", type=int, default=16)
    tuning.add_argument("--lr", type=float, default=3e-3, help="of the new classifier; the rest gets a hundredth")
    options = parser.parse_args(arguments)
    options.action(*load(folder_of(options.model)), options)


if __name__ == "__main__":
    main()
