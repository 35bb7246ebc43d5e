"""PyTorch's global state belongs to the caller: a fit neither depends on it nor leaves it changed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def isolated(threads: int, device: torch.device) -> Iterator[None]:
    """Float32 with gradients on, so many threads, and generators that may be seeded."""
    before, dtype = torch.get_num_threads(), torch.get_default_dtype()
    flushed = not torch.tensor(1e-20, dtype=torch.float32, device="cpu").square().item()
    torch.set_num_threads(threads)
    torch.set_default_dtype(torch.float32)
    torch.set_flush_denormal(True)  # shrunken weights would otherwise reach the slow subnormal floats
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False),
        ):
            yield
    finally:
        torch.set_flush_denormal(flushed)
        torch.set_default_dtype(dtype)
        torch.set_num_threads(before)


def reseed(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would reseed the caller's other devices too."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
