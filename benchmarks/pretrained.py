"""What a user would pick instead of `train`: a linear head on ImageNet's ResNet-18, in PyTorch."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

from keras_fbr.data import Split, load_data
from keras_fbr.data.splits import as_given

SIDE, BATCH_SIZE = 224, 16
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
DECAYS = [10.0**power for power in range(-4, 1)]
FOLDS = 3


def linear_head(folder: Path, side: int) -> np.ndarray:
    """Return the confusion matrix on `test`. Cross-validation on `train` chooses the decay."""
    data = load_data(folder, image_size=side, split=as_given)
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    train, test = _features(weights, data.train), _features(weights, data.test)
    train, test = ((x - train.mean(0)) / (train.std(0) + 1e-3) for x in (train, test))
    labels, classes = torch.tensor(data.train.labels).long(), len(data.class_names)
    folds = [torch.arange(len(train)) % FOLDS == fold for fold in range(FOLDS)]

    def right(decay: float) -> int:
        heads = [_fit(train[~held], labels[~held], classes, decay) for held in folds]
        pairs = zip(heads, folds, strict=True)
        return sum(int((head(train[x]).argmax(1) == labels[x]).sum()) for head, x in pairs)

    answers = _fit(train, labels, classes, max(DECAYS, key=right))(test).argmax(1).numpy()
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (data.test.labels, answers), 1)
    return confusion


@torch.no_grad()
def _features(weights: dict[str, torch.Tensor], split: Split) -> torch.Tensor:
    def normalized(x: torch.Tensor, convolution: str, norm: str, stride: int) -> torch.Tensor:
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    parts = []
    for start in range(0, len(split), BATCH_SIZE):
        x = torch.tensor(split.pixels[start : start + BATCH_SIZE]).permute(0, 3, 1, 2)
        x = (functional.interpolate(x, SIDE, mode="bicubic") - MEAN) / DEVIATION
        x = functional.max_pool2d(normalized(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in (0, 1)):
            halves = f"{block}.downsample.0.weight" in weights
            branch = normalized(x, f"{block}.conv1", f"{block}.bn1", 1 + halves).relu()
            if halves:
                x = normalized(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            x = (x + normalized(branch, f"{block}.conv2", f"{block}.bn2", 1)).relu()
        parts.append(x.mean((2, 3)))
    return torch.cat(parts)


def _fit(x: torch.Tensor, labels: torch.Tensor, classes: int, decay: float) -> torch.nn.Linear:
    torch.manual_seed(0)
    head = torch.nn.Linear(x.shape[1], classes)
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = functional.cross_entropy(head(x), labels) + decay * head.weight.square().sum()
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return head
