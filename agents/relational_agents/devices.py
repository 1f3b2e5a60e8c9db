"""Where a network runs."""

import torch

from relational_gym.errors import one_of


def usable_device(name: str) -> torch.device:
    """From "cpu", "auto", or the name of an accelerator that is present."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    names = ["cpu", "auto"]
    if accelerator:
        names += [accelerator.type, *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if one_of("device", name, names) == "auto":
        return accelerator or torch.device("cpu")
    return torch.device(name)
