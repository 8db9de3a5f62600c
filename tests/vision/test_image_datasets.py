import gzip
import hashlib
import http.server
import io
import os
import pickle
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import rushlight
from rushlight.utils.data import DataLoader, Subset, default_collate
from rushlight.vision import datasets, models, transforms
from rushlight.vision.transforms import v2

GREYS = np.random.RandomState(0).randint(0, 256, (6, 28, 28)).astype(np.uint8)
ROWS = np.random.RandomState(1).randint(0, 256, (6, 3072)).astype(np.uint8)
LABELS = [3, 1, 4, 1, 5, 9]
IMAGES_FILE, LABELS_FILE = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def md5(data):
    return hashlib.md5(data).hexdigest()


def idx(values):
    array = np.asarray(values, np.uint8)
    return struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def mnist(root, replaced=(), **options):
    write(root / "MNIST" / "raw", {IMAGES_FILE: idx(GREYS), LABELS_FILE: idx(LABELS), **dict(replaced)})
    return datasets.MNIST(root, **options)


def cifar_files(protocol=2):
    batch = pickle.dumps({b"data": ROWS, b"fine_labels": LABELS}, protocol)
    return {"train": batch, "test": batch, "meta": pickle.dumps({"fine_label_names": list("abcdefghij")})}


def cifar_class(files):
    """As if these were the published files."""

    class Small(datasets.CIFAR100):
        train_list, test_list = ([[name, md5(files[name])]] for name in ("train", "test"))
        meta = datasets.CIFAR100.meta | {"md5": md5(files["meta"])}

    return Small


def cifar(root, replaced=(), protocol=2, **options):
    write(root / "cifar-100-python", cifar_files(protocol) | dict(replaced))
    return cifar_class(cifar_files(protocol))(root, **options)


@pytest.fixture
def server(monkeypatch):
    """It serves `files` at `url`. Under "cut/" it closes the connection halfway through one."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            local.requests.append(self.path)
            content = local.files.get(self.path[1:].removeprefix("cut/"))
            if content is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content[: len(content) // 2] if "cut/" in self.path else content)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.files, local.requests, local.url = {}, [], f"http://127.0.0.1:{local.server_port}/"
        thread = threading.Thread(target=local.serve_forever, args=(0.01,))
        thread.start()
        yield local
        local.shutdown()
        thread.join()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_mnist(tmp_path):
    dataset = mnist(tmp_path)
    image, target = dataset[2]
    assert (len(dataset), image.mode, target, type(target)) == (6, "L", 4, int)
    np.testing.assert_array_equal(image, GREYS[2])
    assert (dataset.data.dtype, dataset.targets.dtype) == (rushlight.uint8, rushlight.int64)
    assert dataset.class_to_idx["7 - seven"] == 7
    assert repr(dataset).splitlines()[::3] == ["Dataset MNIST", "    Split: Train"]
    with pytest.raises(RuntimeError, match=r"no .*t10k-images-idx3-ubyte\. You can use download=True"):
        datasets.MNIST(tmp_path, train=False)


def test_mnist_is_read_from_archives_even_if_a_browser_unpacked_one(tmp_path):
    files = {f"{IMAGES_FILE}.gz": gzip.compress(idx(GREYS)), f"{LABELS_FILE}.gz": idx(LABELS)}
    write(tmp_path / "FashionMNIST" / "raw", files)
    dataset = datasets.FashionMNIST(tmp_path)
    np.testing.assert_array_equal(dataset.data, GREYS)
    assert dataset.targets.tolist() == LABELS


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar(tmp_path, protocol):
    dataset = cifar(tmp_path, protocol=protocol)
    assert (dataset.data.shape, dataset.targets, dataset.classes[2]) == ((6, 32, 32, 3), LABELS, "c")
    assert dataset[4][0].getpixel((2, 1)) == tuple(ROWS[4, 34::1024])


def test_cifar_as_python_2_wrote_it(tmp_path):
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
    array += dtype + b"\x89T\x00\x0c\x00\x00" + ROWS[0].tobytes() + b"tb"
    batch = b"\x80\x02}(U\x04data" + array + b"U\x0bfine_labels]K\x07au."
    with pytest.warns(UserWarning, match="not the published files, by their checksums: train in"):
        dataset = cifar(tmp_path, {"train": batch})
    np.testing.assert_array_equal(dataset.data.transpose(0, 3, 1, 2).ravel(), ROWS[0])
    assert dataset.targets == [7]


class Call:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("read", "name", "content", "cause"),
    [
        (mnist, IMAGES_FILE, idx(GREYS)[:-1], r"truncated, with 4703 bytes for the shape \(6, 28, 28\)"),
        (mnist, IMAGES_FILE, idx(GREYS)[:9], "truncated within its header"),
        (mnist, IMAGES_FILE, idx(GREYS) + b"\n", "too long"),
        (mnist, IMAGES_FILE, idx(LABELS), "an IDX file of images starts with"),
        (mnist, IMAGES_FILE, gzip.compress(idx(GREYS), mtime=0)[:-20], "archive is truncated"),
        (mnist, IMAGES_FILE, b"", "it is empty"),
        (mnist, IMAGES_FILE, b"<!DOCTYPE html>", "a web page"),
        (mnist, LABELS_FILE, idx(LABELS[:5]), "5 labels for the 6"),
        (mnist, LABELS_FILE, idx([10] * 6), "the label 10"),
        (cifar, "train", cifar_files()["train"][:500], "truncated"),
        (cifar, "train", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (cifar, "train", pickle.dumps(Call()), r"it names \w+\.getcwd"),
        (cifar, "train", pickle.dumps({"data": np.array([None])}), "only integers"),
        (cifar, "train", pickle.dumps({"data": ROWS[:, :9]}), "3072 to a row"),
        (cifar, "train", pickle.dumps({"data": ROWS, "labels": [1]}), "a label for each of its 6"),
        (cifar, "meta", pickle.dumps([]), "a dict is expected"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, read, name, content, cause):
    with pytest.raises(RuntimeError, match=f"cannot read .*{name}: .*{cause}"):
        read(tmp_path, {name: content})


@pytest.mark.filterwarnings("ignore:not the published")
@pytest.mark.parametrize(
    ("read", "name", "content"),
    [(mnist, IMAGES_FILE, idx(GREYS)), (cifar, "train", cifar_files(4)["train"])],
    ids=["mnist", "cifar"],
)
def test_damage_to_any_byte_of_a_header_is_refused_or_leaves_the_shape(tmp_path, read, name, content):
    shape = read(tmp_path).data.shape
    for position in range(160 if read is cifar else 16):
        damaged = bytearray(content)
        damaged[position] ^= 0x11
        try:
            assert read(tmp_path, {name: damaged}).data.shape == shape
        except RuntimeError as error:
            assert f"{name}: " in str(error)


def served_mnist(server, *folders):
    archives = {name: gzip.compress(idx(GREYS if "images" in name else LABELS)) for name, _ in datasets.MNIST.resources}
    server.files |= archives
    resources = [(name, md5(content)) for name, content in archives.items()]
    return type(
        "MNIST", (datasets.MNIST,), {"mirrors": [server.url + each for each in folders], "resources": resources}
    )


def test_mnist_is_downloaded_once_from_the_first_mirror_that_works(tmp_path, server):
    served = served_mnist(server, "gone/", "cut/", "")
    for train in (True, False):
        assert served(tmp_path, train, download=True).targets.tolist() == LABELS
        assert len(server.requests) == 12
    assert len(files_in(tmp_path)) == 8


def test_a_whole_archive_is_not_downloaded_again_and_a_cut_one_is(tmp_path, server):
    served = served_mnist(server, "")
    archives = {name: gzip.compress(gzip.decompress(content), 1) for name, content in server.files.items()}
    write(tmp_path / "MNIST" / "raw", archives | {f"{IMAGES_FILE}.gz": archives[f"{IMAGES_FILE}.gz"][:99]})
    assert len(served(tmp_path, download=True)) == 6
    assert server.requests == [f"/{IMAGES_FILE}.gz"]


def test_a_failed_download_says_why_and_leaves_nothing(tmp_path, server):
    served = served_mnist(server, "gone/", "cut/", "")
    server.files[f"{IMAGES_FILE}.gz"] = b"<html>Sign in</html>"
    with pytest.raises(RuntimeError, match=r"(?s)fetch it yourself to .*404.*after 10 of 20 bytes.*md5 checksum"):
        served(tmp_path, download=True)
    assert files_in(tmp_path) == []


def test_cifar_is_downloaded_and_only_its_files_are_unpacked(tmp_path, server):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as members:
        for name, content in (cifar_files() | {"../stray": b"x"}).items():
            member = tarfile.TarInfo(f"cifar-100-python/{name}")
            member.size = len(content)
            members.addfile(member, io.BytesIO(content))
    server.files["all"] = archive.getvalue()
    served = cifar_class(cifar_files())
    served.url, served.tgz_md5 = f"{server.url}all", md5(archive.getvalue())
    write(tmp_path, {served.filename: b"an earlier, broken download"})
    assert served(tmp_path, download=True).targets == LABELS
    assert files_in(tmp_path) == ["cifar-100-python.tar.gz", "meta", "test", "train"]


def test_weights_are_downloaded_to_pytorchs_cache(tmp_path, server, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(models._registry, "_MODELS", {})
    resnet18 = models._registry.builder(models.ResNet18_Weights, rushlight.nn.Linear, 1, 1, bias=False)
    rushlight.save({"weight": rushlight.tensor([[7.0]])}, saved := io.BytesIO())
    name = f"resnet18-{hashlib.sha256(saved.getvalue()).hexdigest()[:8]}.pth"
    monkeypatch.setattr(models.ResNet18_Weights.DEFAULT.value, "url", server.url + name)
    with pytest.raises(RuntimeError, match=r"could not download .* fetch it yourself to .*hub.checkpoints"):
        resnet18(weights="DEFAULT")
    server.files[name] = saved.getvalue()
    for options in ({"weights": models.ResNet18_Weights.IMAGENET1K_V1}, {"pretrained": True}):
        assert resnet18(**options).weight.item() == 7
    assert (len(server.requests), files_in(tmp_path)) == (2, [name])


def test_hub_fetches_a_checkpoint_once_and_a_file_every_time(tmp_path, server, monkeypatch):
    monkeypatch.setattr(rushlight.hub, "_chosen_folder", None)
    rushlight.hub.set_dir(tmp_path)
    rushlight.save({"weight": rushlight.tensor(7.0)}, saved := io.BytesIO())
    server.files["net-00000000.pth"], url = saved.getvalue(), f"{server.url}net-00000000.pth"
    with pytest.raises(RuntimeError, match="sha256 checksum 00000000"):
        rushlight.hub.load_state_dict_from_url(url, check_hash=True)
    for load in rushlight.hub.load_state_dict_from_url, rushlight.utils.model_zoo.load_url:
        assert load(url)["weight"].item() == 7
    assert len(server.requests) == 2
    server.files["new"], path = b"newer", tmp_path / "checkpoints" / "net-00000000.pth"
    assert path.read_bytes() == saved.getvalue()
    rushlight.hub.download_url_to_file(f"{server.url}new", path)
    assert path.read_bytes() == b"newer"


def test_resnet18_has_torchvisions_parameters():
    model = models.resnet18()
    assert sum(each.numel() for each in model.parameters()) == 11_689_512
    keys = list(model.state_dict())
    assert (len(keys), keys[6], keys[42], keys[-1]) == (
        122,
        "layer1.0.conv1.weight",
        "layer2.0.downsample.0.weight",
        "fc.bias",
    )


NORMALIZE = transforms.Normalize((0.13,), (0.31,))
PIPELINES = {
    "to_tensor": transforms.ToTensor(),
    "normalized": transforms.Compose([transforms.Compose([transforms.ToTensor()]), NORMALIZE]),
    "augmented": transforms.Compose(
        [transforms.RandomCrop(28, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor(), NORMALIZE]
    ),
    "through_an_array": transforms.Compose([lambda image: np.asarray(image) / 2, transforms.ToTensor(), NORMALIZE]),
    "flattened": transforms.Compose([transforms.ToTensor(), rushlight.flatten]),
    "second_version": v2.Compose([v2.ToImage(), v2.ToDtype(rushlight.float32, scale=True), NORMALIZE]),
}


@pytest.mark.parametrize("read", [mnist, cifar])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_loaders_batch_is_identical_to_its_samples_collated(tmp_path, read, name):
    dataset = read(tmp_path, transform=PIPELINES[name])
    batches = iter(DataLoader(Subset(dataset, [5, 0, 3, 0]), 4))
    rushlight.manual_seed(0)
    got = next(batches)
    rushlight.manual_seed(0)
    for one, other in zip(got, default_collate([dataset[index] for index in (5, 0, 3, 0)]), strict=True):
        assert one.dtype is other.dtype and one.equal(other) and one.is_contiguous()


def test_batches_follow_replaced_data_and_need_no_pillow_image(tmp_path, monkeypatch):
    dataset = mnist(tmp_path, transform=PIPELINES["normalized"])
    dataset.data, dataset.targets = GREYS[4:], [8, 2]
    monkeypatch.delattr(PIL.Image, "fromarray")
    ((images, targets),) = DataLoader(dataset, 9)
    np.testing.assert_allclose(images[:, 0], (GREYS[4:] / 255 - 0.13) / 0.31, atol=1e-6)
    assert targets.tolist() == [8, 2]


def png(mode):
    PIL.Image.fromarray(GREYS[0]).convert(mode).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_image_folder(tmp_path):
    write(tmp_path, {"dog/b.PNG": png("L"), "dog/a/z.png": png("RGBA"), "cat/c.png": png("P"), "cat/notes.txt": b""})
    dataset = datasets.ImageFolder(tmp_path, transforms.ToTensor(), target_transform=float)
    assert (dataset.classes, dataset.targets) == (["cat", "dog"], [0, 1, 1])
    assert [Path(path).name for path, _ in dataset.imgs] == ["c.png", "b.PNG", "z.png"]
    ((images, targets),) = DataLoader(dataset, 3)
    np.testing.assert_allclose(images * 255, np.broadcast_to(GREYS[0], (3, 3, 28, 28)), atol=1e-4)
    assert targets.dtype is rushlight.float64


def test_what_is_wrong_with_an_image_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="any class folder"):
        datasets.ImageFolder(tmp_path)
    write(tmp_path, {"a/cut.png": png("L")[:200], "a/page.jpg": b"<html>", "b/notes.txt": b""})
    with pytest.raises(FileNotFoundError, match="for the classes b;"):
        datasets.ImageFolder(tmp_path)
    dataset = datasets.ImageFolder(tmp_path, allow_empty=True)
    with pytest.raises(OSError, match=r"cut\.png: the image is truncated"):
        dataset[0]
    with pytest.raises(OSError, match=r"page\.jpg: it starts with b'<html>'"):
        dataset[1]
