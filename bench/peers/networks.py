"""Times inference or a training step in PyTorch: with its defaults, or channels-last in bfloat16."""
import torch
from exchange import answer, load, median_seconds, save, task
from torch_networks import Networks

is_best, method = task["best"], task["method"].replace("-", "_")
arrays = {name: load(name, *shape) for name, shape in task["weights"].items()}
networks = Networks(arrays, torch.channels_last if is_best else torch.contiguous_format)
inputs = {name: torch.tensor(load(name, *shape)) for name, shape in task["inputs"].items()}


def infer():
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, is_best):
        return getattr(networks, method)(*inputs.values())[0]


def step():
    with torch.autocast("cpu", torch.bfloat16, is_best):
        losses = getattr(networks, f"{method}_losses")(**inputs)
    for loss, group in zip(losses, groups):
        loss.backward(inputs=group, retain_graph=loss is not losses[-1])
    length = torch.nn.utils.clip_grad_norm_(groups[0], 1)
    optimiser.step()
    optimiser.zero_grad()
    return [losses[0].item(), length.item()]


if task["training"]:
    named = [(name.startswith("critics"), weight.requires_grad_()) for name, weight in networks.weights.items()]
    groups = [[weight for is_critic, weight in named if is_critic == wanted] for wanted in (False, True)]
    optimiser = torch.optim.Adam(networks.weights.values(), 1e-5, fused=is_best or None)
work = step if task["training"] else infer
result = work()
if not task.get("rank"):
    save("theirs", result)
answer(version=torch.__version__, seconds=median_seconds(work))
