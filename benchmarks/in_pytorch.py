"""The models of `real_size.py` in PyTorch: channels last, fused Adam and a sparse embedding."""

from collections.abc import Callable

import torch
from real_size import EXPANSION, MOBILE_BLOCKS, RESNET_BLOCKS, TABLE_ROWS, WORDS
from torch import Tensor, nn
from workloads import POLICY, Workload


class Residual(nn.Module):
    def __init__(self, *body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class Mean(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)


class LastStates(nn.LSTM):
    def forward(self, x: Tensor) -> Tensor:
        _, (states, _) = super().forward(x)
        return torch.cat([states[-2], states[-1]], -1)


def convolved(before: int, after: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after))


def resnet() -> tuple[list[nn.Module], int]:
    layers, width = [convolved(3, 32, 3), nn.ReLU(True)], 32
    for filters, stride in RESNET_BLOCKS:
        body = convolved(width, filters, 3, stride), nn.ReLU(True), convolved(filters, filters, 3)
        shortcut = None if stride == 1 else convolved(width, filters, 1, stride)
        layers += [Residual(*body, shortcut=shortcut), nn.ReLU(True)]
        width = filters
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()], width


def mobilenet() -> tuple[list[nn.Module], int]:
    layers, width = [convolved(3, 16, 3, 2), nn.ReLU6(True)], 16
    for filters, stride in MOBILE_BLOCKS:
        wide = EXPANSION * width
        body = [convolved(width, wide, 1), nn.ReLU6(True), convolved(wide, wide, 3, stride, wide)]
        body += [nn.ReLU6(True), convolved(wide, filters, 1)]
        layers += [Residual(*body)] if stride == 1 else body
        width = filters
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()], width


def encoder() -> tuple[list[nn.Module], int]:
    blocks = [nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(3)]
    for block in blocks:  # The other libraries' blocks drop only what they add to their input.
        block.self_attn.dropout, block.dropout = 0.0, nn.Identity()
    return [nn.Embedding(WORDS, 256), *blocks, Mean()], 256


def bilstm() -> tuple[list[nn.Module], int]:
    recurrent = LastStates(128, 128, num_layers=2, batch_first=True, bidirectional=True)
    return [nn.Embedding(WORDS, 128), recurrent], 256


def embedding() -> tuple[list[nn.Module], int]:
    return [nn.Embedding(TABLE_ROWS, 32, sparse=True), Mean()], 32


MODELS = {make.__name__: make for make in (resnet, mobilenet, encoder, bilstm, embedding)}


def epoch_of(name: str, workload: Workload) -> Callable[[], object]:
    layers, width = MODELS[name]()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # As JAX does on a GPU: time cuDNN's algorithms, and multiply in TensorFloat-32.
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    precision = torch.autocast(device, torch.bfloat16, enabled=POLICY == "mixed_bfloat16")
    model = nn.Sequential(*layers, nn.Linear(width, workload.classes)).to(device)
    x, y = (torch.from_numpy(array).to(device) for array in workload.data())
    if is_image := x.ndim == 4:
        model = model.to(memory_format=torch.channels_last)
    if workload.optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
    else:
        optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def epoch() -> float:
        correct = torch.zeros((), device=device)
        for rows in torch.randperm(len(x), device=device).split(workload.batch_size):
            labels = y[rows].long()
            with precision:
                logits = model(x[rows].permute(0, 3, 1, 2) if is_image else x[rows])
                loss = nn.functional.cross_entropy(logits, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            correct += (logits.argmax(-1) == labels).sum()
        return float(correct)

    return epoch
