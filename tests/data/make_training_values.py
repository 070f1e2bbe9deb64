"""Writes training_values.txt: what PyTorch gives for the losses, optimizers and schedules.

Run it from this folder. Each line is a name, a rank, the sizes and the values. PyTorch computes in float64,
from inputs that float32 holds exactly.
"""

import torch
import torch.nn.functional as F
from torch import optim
from torch.optim import lr_scheduler

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
lines = []


def put(name, values):
    values = torch.as_tensor(values).detach()
    numbers = [values.dim(), *values.shape, *(f"{v:.8g}" for v in values.flatten().tolist())]
    lines.append(" ".join(map(str, [name, *numbers])))
    return values


def draw(*shape, scale=1):
    return (torch.randn(shape) * scale * 64).round() / 64


def put_loss(name, loss, x, *arguments, **options):
    x = x.clone().requires_grad_()
    value = loss(x, *arguments, **options)
    value.backward()
    put(name + ".value", value.reshape(1))
    put(name + ".gradient", x.grad)


weights = torch.tensor([0.5, 2, 1, 0.25])
for name, shape in {"flat": (19, 4), "pixels": (2, 4, 3, 7)}.items():
    x = put(name + ".x", draw(*shape, scale=4))
    labels = put(name + ".labels", torch.randint(4, (shape[0], *shape[2:])))
    put_loss(name + ".plain", F.cross_entropy, x, labels)
    put_loss(name + ".weighted", F.cross_entropy, x, labels, weight=weights)
    put_loss(name + ".smooth", F.cross_entropy, x, labels, label_smoothing=0.1)
    put_loss(name + ".all", F.cross_entropy, x, labels, weight=weights, label_smoothing=0.1, ignore_index=2)

x = put("pair.x", torch.cat([draw(17, scale=3), torch.tensor([-90, 90, 0, 20.0])]))
p = put("pair.p", torch.randint(1, 64, (21,)) / 64)
targets = put("pair.targets", torch.randint(5, (21,)) / 4)
put_loss("squared", F.mse_loss, x, targets)
put_loss("binary", F.binary_cross_entropy, p, targets)
put_loss("logits", F.binary_cross_entropy_with_logits, x, targets)

# Each step's gradient is a row of `gradients`.
start = put("start", draw(21))
gradients = put("gradients", draw(10, 21))


def put_run(name, make, schedule=None, clip=None, **options):
    w = start.clone().requires_grad_()
    optimizer = make([w], lr=0.1, **options)
    scheduler = schedule(optimizer) if schedule else None
    for gradient in gradients:
        w.grad = gradient.clone()
        if clip:
            clip(w)
        optimizer.step()
        if scheduler:
            scheduler.step()
    put(name, w)


def one_cycle(optimizer):
    return lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)


put_run("sgd", optim.SGD)
put_run("momentum", optim.SGD, momentum=0.9, weight_decay=0.05)
put_run("nesterov", optim.SGD, momentum=0.8, nesterov=True, weight_decay=0.05)
put_run("adam", optim.Adam)
put_run("adam_options", optim.Adam, betas=(0.8, 0.9), eps=0.01, weight_decay=0.2)
put_run("adamw", optim.AdamW)
put_run("adamw_cycle", optim.AdamW, one_cycle, weight_decay=0.3)
put_run("momentum_cycle", optim.SGD, one_cycle, momentum=0.9)
put_run("step_decay", optim.SGD, lambda o: lr_scheduler.StepLR(o, 4, 0.5))
put_run("cosine", optim.SGD, lambda o: lr_scheduler.CosineAnnealingLR(o, 10, 0.02))
put_run("clip_norm", optim.SGD, clip=lambda w: torch.nn.utils.clip_grad_norm_(w, 4.5))
put_run("clip_values", optim.SGD, clip=lambda w: torch.nn.utils.clip_grad_value_(w, 0.5))

with open("training_values.txt", "w", encoding="ascii") as out:
    out.write("\n".join(lines) + "\n")
