"""Writes layer_values.safetensors: what PyTorch computes, in float64, for a grid of layers and a training run.

    python make_layer_values.py        # needs torch and safetensors; the file was made with PyTorch 2.10

A case is named by its layer's config, such as "Softmax axis=1", or if it has a function or layers inside, by a name
that pytorch_test.cpp knows. Inputs are small integers over 16, so they hold exact ties and land on kinks.
"""
import itertools
import pathlib

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
tensors = {}
cases = {}  # the file's metadata: each case's name, under the number that its tensors start with


def draw(name, shape, low=-32, high=33):
    tensors[name] = torch.randint(low, high, tuple(shape), dtype=torch.int8)
    return tensors[name].double() / 16


def keep(name, value):
    tensors[name] = value.detach().float().contiguous().clone()


def draw_state(name, module):
    for key, value in module.state_dict().items():
        if value.is_floating_point():
            value.copy_(draw(f"{name}/state/{key}", value.shape, 4 if key.endswith(("var", "std")) else -12, 13))


class Apply(nn.Module):
    """function(self, x), with layers, parameters or buffers as attributes."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for key, part in parts.items():
            self.register_buffer(key, part) if type(part) is torch.Tensor else setattr(self, key, part)

    def forward(self, x):
        return self.function(self, x)


def case(kind, layer, x, training=True, **options):
    """`x` is a shape, or the input times 16."""
    words = [f"{key}={value}".replace(" ", "").replace("(", "[").replace(")", "]") for key, value in options.items()]
    name = str(len(cases))
    cases[name] = " ".join([kind] + words) + ("" if training else " !inference")
    module = layer if isinstance(layer, nn.Module) else Apply(lambda _, x: layer(x))
    if torch.is_tensor(x):
        tensors[f"{name}/x"] = x.to(torch.int8)
    x = (x.double() / 16 if torch.is_tensor(x) else draw(f"{name}/x", x)).requires_grad_()
    draw_state(name, module)
    y = module.train(training)(x)
    y.backward(draw(f"{name}/dy", y.shape))
    keep(f"{name}/y", y)
    keep(f"{name}/dx", x.grad)
    for key, weight in module.named_parameters():
        keep(f"{name}/gradient/{key}", weight.grad)
    for key, value in module.named_buffers():
        keep(f"{name}/after/{key}", value)


def window(kernel, stride, padding=(0, 0), dilation=(1, 1), ceil_mode=False):
    sides = padding if padding == "same" else padding * 2
    return dict(kernel=kernel, stride=stride, padding=sides, dilation=dilation, ceil_mode=ceil_mode)


def curves():
    ramp = torch.arange(-112, 112, 4).reshape(2, 2, 2, 7)
    for kind in "ReLU ReLU6 Sigmoid Tanh SiLU Hardswish Identity Flatten".split():
        case(kind, getattr(nn, kind)(), ramp)
    for slope in (0.01, 0.0, -1.5):
        case("LeakyReLU", nn.LeakyReLU(slope), ramp, negative_slope=slope)
    for form in ("none", "tanh"):
        case("GELU", nn.GELU(form), ramp, approximate=form == "tanh")
    case("Hardsigmoid", nn.Hardsigmoid(), ramp, slope=1 / 6, offset=0.5)
    case("Hardsigmoid", lambda x: F.hardtanh(x / 4 + 0.25, 0, 1), ramp, slope=0.25, offset=0.25)
    case("Clamp", nn.Hardtanh(-1, 2), ramp, min=-1.0, max=2.0)
    case("Clamp", nn.Hardtanh(-torch.inf, 0.5), ramp, max=0.5)
    for kind, axis in itertools.product(("Softmax", "LogSoftmax"), (0, 1, 2, -1)):
        case(kind, getattr(nn, kind)(axis), (2, 19) if axis == -1 else (2, 3, 2, 3), axis=axis)
    case("Dropout", nn.Dropout(0.3), (2, 3, 4), training=False, probability=0.3)
    for probability in (0.0, 1.0):
        case("Dropout", nn.Dropout(probability), (2, 3, 4), probability=probability)


# kernel, stride, padding, dilation
WINDOWS = [
    ((2, 2), (2, 2), (0, 0), (1, 1)),
    ((3, 3), (1, 1), (1, 1), (1, 1)),
    ((3, 3), (2, 2), (1, 1), (1, 1)),
    ((1, 1), (2, 3), (0, 0), (1, 1)),
    ((2, 3), (1, 2), (1, 0), (2, 2)),
]


def convolutions():
    for (k, s, p, d), groups in itertools.product(WINDOWS + [((2, 4), (1, 1), "same", (1, 1))], (1, 2)):
        sizes = dict(in_channels=2, out_channels=2 * groups, groups=groups, bias=k != (1, 1))
        case("Conv2D", nn.Conv2d(**sizes, kernel_size=k, stride=s, padding=p, dilation=d), (2, 2, 4, 5),
             **sizes, **window(k, s, p, d))
        along = p if p == "same" else p[1]
        case("Conv1D", nn.Conv1d(**sizes, kernel_size=k[1], stride=s[1], padding=along, dilation=d[1]), (2, 2, 7),
             **sizes, **window((1, k[1]), (1, s[1]), p if p == "same" else (0, along), (1, d[1])))
        if p != "same":
            extra = (s[0] - 1, 0) if groups == 1 else (0, s[1] - 1)
            layer = nn.ConvTranspose2d(**sizes, kernel_size=k, stride=s, padding=p, dilation=d, output_padding=extra)
            case("ConvTranspose2D", layer, (2, 2, 2, 3), **sizes, **window(k, s, p, d), output_padding=extra)
    for bias, shape in ((True, (3, 5)), (False, (2, 3, 5))):
        case("Linear", nn.Linear(5, 4, bias), shape, in_features=5, out_features=4, bias=bias)


def pooling():
    for (k, s, p, d), ceil in itertools.product(WINDOWS, (False, True)):
        row = window((1, k[1]), (1, s[1]), (0, p[1]), (1, d[1]), ceil)
        tied = lambda *shape: 8 * torch.randint(-4, 3, shape)
        case("MaxPool2D", nn.MaxPool2d(k, s, p, d, ceil_mode=ceil), tied(2, 2, 5, 6), **window(k, s, p, d, ceil))
        case("MaxPool1D", nn.MaxPool1d(k[1], s[1], p[1], d[1], ceil_mode=ceil), tied(2, 2, 7 + ceil), **row)
        for count in (True, False)[: 0 if d != (1, 1) else 2 if any(p) else 1]:
            case("AvgPool2D", nn.AvgPool2d(k, s, p, ceil, count), (2, 2, 3, 6), **window(k, s, p, d, ceil),
                 count_include_pad=count)
            case("AvgPool1D", nn.AvgPool1d(k[1], s[1], p[1], ceil, count), (2, 2, 8), **row, count_include_pad=count)
    for kind in ("Max", "Avg"):
        adaptive = getattr(nn, f"Adaptive{kind}Pool2d")
        for size in ((2, 3), (3, 4), (5, 1)):
            case(f"Adaptive{kind}Pool2D", adaptive(size), (2, 2, 4, 6), size=size)
        case(f"Global{kind}Pool2D", nn.Sequential(adaptive(1), nn.Flatten()), (2, 3, 4, 5))
        case(f"Global{kind}Pool1D", nn.Sequential(getattr(nn, f"Adaptive{kind}Pool1d")(1), nn.Flatten()), (2, 3, 7))
    for scale in ((2, 2), (1, 3), (3, 2)):
        case("Upsample2D", nn.Upsample(scale_factor=scale), (2, 2, 2, 5), scale=scale)


def scaling():
    for (shape, epsilon, momentum, affine), training in itertools.product(
        [((5, 3), 1e-5, 0.1, True), ((2, 3, 4), 0.5, 1.0, False), ((2, 3, 2, 3), 1e-3, 0.25, True)], (True, False)
    ):
        layer = (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(3, epsilon, momentum, affine)
        case("BatchNorm", layer, shape, training, channels=3, epsilon=epsilon, momentum=momentum, affine=affine)
    for channels in (1, 3):
        layer = Apply(lambda m, x: (x - m.mean[:, None, None]) / m.std[:, None, None],
                      mean=torch.empty(channels), std=torch.empty(channels))
        case("Normalize", layer, (2, 3, 2, 3), channels=channels)
    for shape, axis, spread in (([3], 1, (3, 1, 1)), ([2, 4], 2, (2, 4))):
        layer = Apply(lambda m, x: x * m.weight.reshape(spread) + m.bias.reshape(spread),
                      weight=nn.Parameter(torch.empty(shape)), bias=nn.Parameter(torch.empty(shape)))
        case("ScaleShift", layer, (2, 3, 2, 4), shape=shape, axis=axis, learned=True)


def rearranging():
    for sizes in ([-1], [4, -1, 2]):
        case("Reshape", lambda x: x.reshape(2, *sizes), (2, 3, 2, 4), sizes=sizes)
    for order in ([0, 3, 1, 2], [0, 2, 3, 1], [0, 1, 3, 2]):
        case("Permute", lambda x: x.permute(order), (2, 3, 2, 4), order=order)
    for mode in ("constant", "reflect", "replicate", "circular"):
        amounts, value = ([2, -1, 0, 1], 1.5) if mode == "constant" else ([2, 1, 0, 1], 0.0)
        case("Pad", lambda x: F.pad(x, amounts, mode, value), (2, 2, 2, 3), amounts=amounts, mode=mode, value=value)


def by_name():
    images = (2, 2, 4, 5)
    conv = lambda: nn.Conv2d(2, 2, 3, padding=1)
    case("L2 pooling", nn.LPPool2d(2, 3, 1), images)
    case("global L2 pooling", lambda x: x.square().sum((2, 3)).sqrt(), images)
    case("cube", lambda x: x**3, images)
    case("sliding perceptron",
         Apply(lambda m, x: m.layer(F.unfold(x, (2, 3), (2, 1), 1, (1, 2)).mT).mT.reshape(2, 3, 4, 3),
               layer=nn.Sequential(nn.Linear(12, 4), nn.Tanh(), nn.Linear(4, 3))), images)

    def pool_unpool(m, x):
        pooled, indices = F.max_pool2d(x, 2, ceil_mode=True, return_indices=True)
        return F.max_unpool2d(m.inner(pooled), indices, 2, output_size=x.shape[2:])

    case("pool and unpool", Apply(pool_unpool, inner=conv()), images)
    case("residual", Apply(lambda m, x: m.body(x) + x, body=conv()), images)
    for name, merge in (("add", torch.add), ("multiply", torch.mul), ("concatenate", lambda a, b: torch.cat([a, b], 1))):
        second = nn.Sigmoid() if name == "concatenate" else nn.AdaptiveAvgPool2d(1)
        case(f"parallel {name}", Apply(lambda m, x: merge(*(f(x) for f in m.children())), **{"0": conv(), "1": second}),
             images)
    block = lambda: nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2))
    case("block", block(), images)
    case("block", block(), images, training=False)


def training_run():
    conv = lambda inputs: nn.Conv2d(inputs, 4, 3, padding=1, bias=False)
    body = nn.Sequential(conv(4), nn.BatchNorm2d(4), nn.ReLU(), conv(4), nn.BatchNorm2d(4))
    model = nn.Sequential(conv(1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
                          Apply(lambda m, x: m.body(x) + x, body=body), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3))
    draw_state("run", model)
    images = draw("run/images", (4, 6, 1, 8, 8))
    labels = tensors["run/labels"] = torch.randint(3, (4, 6))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=0.01)
    losses = []
    for step in range(20):
        optimizer.zero_grad()
        losses.append(F.cross_entropy(model(images[step % 4]), labels[step % 4]))
        losses[-1].backward()
        optimizer.step()
    keep("run/losses", torch.stack(losses))
    keep("run/logits", model.eval()(images[0]))
    for key, value in model.state_dict().items():
        keep(f"run/after/{key}", value)


for group in (curves, convolutions, pooling, scaling, rearranging, by_name, training_run):
    group()

save_file(tensors, pathlib.Path(__file__).with_name("layer_values.safetensors"), cases)
