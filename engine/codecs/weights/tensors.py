"""Takes a checkpoint's tensors strictly: each must be there in its shape, and none may be left over."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from ....common.errors import SetupError

WEIGHT_NORMS = (
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
    ("weight_g", "weight_v"),
)


class Tensors:
    """`tensors / "name"` is the part below that name."""

    def __init__(
        self, state: Mapping[str, Tensor], prefix: str = "", untaken: set[str] | None = None
    ) -> None:
        self._state, self._prefix = state, prefix
        self._untaken = set(state) if untaken is None else untaken

    @classmethod
    def within(cls, state: Mapping[str, Tensor], prefix: str) -> "Tensors":
        """The tensors with this prefix, if the file holds a larger model. Otherwise all of them."""
        inner = {name.removeprefix(prefix): each for name, each in state.items() if name.startswith(prefix)}
        return cls(inner or state)

    def __truediv__(self, name: str | int) -> "Tensors":
        return Tensors(self._state, f"{self._prefix}{name}.", self._untaken)

    def __bool__(self) -> bool:
        return any(name.startswith(self._prefix) for name in self._state)

    def numbered(self) -> list["Tensors"]:
        """The parts named 0, 1 and so on. The first is always listed, so that its absence is reported."""
        parts = [self / 0]
        while part := self / len(parts):
            parts.append(part)
        return parts

    def take(self, name: str, *shape: int | None) -> Tensor:
        """In float32. `None` stands for any size."""
        if (tensor := self._state.get(name := self._prefix + name)) is None:
            raise SetupError(f"it lacks the tensor {name}")
        if tensor.ndim != len(shape) or any(
            n not in (None, size) for n, size in zip(shape, tensor.shape, strict=True)
        ):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise SetupError(f"the tensor {name} has the shape {list(tensor.shape)}, not [{wanted}]")
        self._untaken.discard(name)
        return tensor.detach().float()

    def weight(self, *shape: int | None) -> Tensor:
        """With any weight norm folded in. That is over dimension 0, even in a transposed convolution."""
        for length, direction in WEIGHT_NORMS:
            if self._prefix + direction in self._state:
                weight = self.take(direction, *shape)
                norms = torch.linalg.vector_norm(weight, dim=(1, 2), keepdim=True)
                return weight * (self.take(length, len(weight), 1, 1) / norms)
        return self.take("weight", *shape)

    def affine(self, *shape: int | None) -> tuple[Tensor, Tensor]:
        """The weight and bias of a convolution, linear layer or layer norm."""
        weight = self.weight(*shape)
        return weight, self.take("bias", len(weight))

    def check_all_taken(self, but: str) -> None:
        """Refuses any tensor that was never taken, unless it matches the pattern `but`."""
        if left := sorted(name for name in self._untaken if not re.search(but, name)):
            raise SetupError(f"it has {len(left)} unexpected tensors, such as {left[0][:200]}")
