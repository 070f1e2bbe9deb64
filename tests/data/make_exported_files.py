"""Writes exported/: one small network as PyTorch saves and exports it, and arrays as NumPy saves them.

Needs torch, onnx, onnxscript and safetensors.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).parent / "exported"


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.Hardswish())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + x


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, bias=False)
        self.norm = nn.BatchNorm2d(4)
        self.block = Block()
        self.wide = nn.Conv2d(4, 8, 3)
        self.fc = nn.Linear(8, 3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(self.norm(self.conv(x)).relu(), 2, ceil_mode=True)
        x = nn.functional.adaptive_avg_pool2d(self.wide(self.block(x)), 1)
        return self.fc(x.view(x.size(0), -1))


def export(net: nn.Module, x: torch.Tensor, name: str, **options: object) -> None:
    path = FOLDER / name
    torch.onnx.export(net, (x[:1],), path, input_names=["x"], **options)
    model = onnx.load(path, load_external_data=False)
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.initializer):
        del part.metadata_props[:]  # stack traces
    path.write_bytes(model.SerializeToString())


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    net, x = Net(), torch.randn(3, 2, 9, 9)
    with torch.no_grad():
        for _ in range(5):
            net(x)
        np.save(FOLDER / "x.npy", x.numpy())
        np.save(FOLDER / "y.npy", net.eval()(x).numpy())
    export(net, x, "dynamo.onnx", dynamo=True)
    export(net, x, "legacy.onnx", dynamo=False)
    free = {"x": {0: "n", 2: "h", 3: "w"}}
    export(net, x, "free_opset11.onnx", dynamo=False, opset_version=11, dynamic_axes=free, do_constant_folding=False)
    for name, dtype in ("f32", torch.float32), ("f16", torch.float16), ("bf16", torch.bfloat16), ("f64", torch.float64):
        state = {key: value.to(dtype) if value.is_floating_point() else value for key, value in net.state_dict().items()}
        save_file(state, FOLDER / f"weights_{name}.safetensors")
    np.save(FOLDER / "fortran_big_endian.npy", np.asfortranarray(np.arange(1, 25, dtype=">f8").reshape(2, 3, 4)))


if __name__ == "__main__":
    main()
