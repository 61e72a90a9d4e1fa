"""An ensemble of fully connected networks, as one torch module."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from bptorch.errors import InputError
from bptorch.model.part import Layer
from bptorch.nn.functions import FUNCTIONS, misses
from bptorch.nn.initialisation import starting_layer
from bptorch.nn.sizing import weight_count
from bptorch.settings import ACTIVATIONS, INITIALISATIONS, OUTPUTS, check_choice, check_count


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors shaped as ``MLP.tensors`` into (members, parameters). ``MLP.layers`` is the inverse."""
    return torch.cat([tensor.detach().flatten(1) for tensor in tensors], dim=1)


def propagate(
    x: Tensor, layers: list[tuple[Tensor, Tensor]], masks: Sequence[Tensor], activation: str
) -> list[Tensor]:
    """The forward pass (eq. 1 and 2). ``MLP.signals`` describes the result."""
    signals = [x.expand(len(layers[0][0]), -1, -1)]
    for (weight, bias), mask in zip(layers, masks, strict=False):
        if activation == "tanh" and not torch.is_grad_enabled():  # 2·sigmoid(2x) - 1 is several times faster
            out = torch.baddbmm(bias[:, None], signals[-1], weight.mT, beta=2, alpha=2).sigmoid_()
            signals.append(out.sub_(0.5).mul_(2 * mask[:, None]))
        else:
            signals.append(
                FUNCTIONS[activation](torch.baddbmm(bias[:, None], signals[-1], weight.mT)) * mask[:, None]
            )
    weight, bias = layers[-1]
    return [*signals, torch.baddbmm(bias[:, None], signals[-1], weight.mT)]


class MLP(nn.Module):
    """An ensemble of independent multilayer perceptrons of the same shape.

    A node computes ``f(W·x + b)``; the textbooks' threshold θ is ``-b``. Layer ``l`` has ``weights[l]``,
    (members, nodes, inputs), and ``biases[l]``, (members, nodes). A hidden node whose entry in ``masks[l]``
    is 0 is pruned.

    Methods that take ``flat``, (members, parameters), use those weights instead of the module's.

    Args:
        sizes: The number of inputs, the nodes of each hidden layer, and the outputs, such as ``[8, 17, 1]``.
        activation: The activation function of the hidden layers: "tanh" or "sigmoid".
        output: The function of the output layer: "linear", "sigmoid", "tanh" or "softmax".
        members: The number of networks.
        init: How the starting weights are drawn: "glorot", "nguyen_widrow", "uniform", "half_uniform",
            "gaussian", "spread" or "normalised".
        init_scale: Multiplies the starting weights and biases of the first layer.
        seed: A member's starting weights depend only on this and on the member's position.
        dtype: The floating-point type of the weights.
    """

    mask: Tensor

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str = "tanh",
        output: str = "linear",
        *,
        members: int = 1,
        init: str = "glorot",
        init_scale: float = 1.0,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        if len(sizes) < 2:
            raise InputError(
                "too_few_sizes", "sizes needs at least the inputs and the outputs, such as [8, 17, 1]."
            )
        for size in sizes:
            check_count("sizes", size, 1)
        check_count("members", members, 1)
        check_choice("activation", activation, ACTIVATIONS)
        check_choice("output", output, OUTPUTS)
        check_choice("init", init, INITIALISATIONS)
        self.sizes = tuple(int(size) for size in sizes)
        self.members = members
        self.activation = activation
        self.output = output

        generators = [np.random.default_rng([seed, member]) for member in range(members)]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for depth, (inputs, nodes) in enumerate(pairwise(self.sizes), start=2):
            function = output if depth == len(sizes) else activation
            drawn = [starting_layer(init, inputs, nodes, function, rng, depth == 2) for rng in generators]
            gain = init_scale if depth == 2 else 1.0
            self.weights.append(torch.tensor(gain * np.stack([weight for weight, _ in drawn]), dtype=dtype))
            self.biases.append(torch.tensor(gain * np.stack([bias for _, bias in drawn]), dtype=dtype))
        self.register_buffer("mask", torch.ones(members, sum(self.sizes[1:-1]), dtype=dtype))

    @property
    def masks(self) -> tuple[Tensor, ...]:
        """For each hidden layer, a view of ``mask``: (members, nodes)."""
        return self.split_mask(self.mask)

    def split_mask(self, mask: Tensor) -> tuple[Tensor, ...]:
        return mask.split_with_sizes(self.sizes[1:-1], dim=1) if len(self.sizes) > 2 else ()

    def layers(self, flat: Tensor | None = None) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weights and biases; views, when they come from ``flat``."""
        if flat is None:
            return list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))
        shapes = list(pairwise(self.sizes))
        parts = flat.split_with_sizes(
            [count for inputs, nodes in shapes for count in (nodes * inputs, nodes)], dim=1
        )
        return [
            (parts[2 * depth].view(-1, nodes, inputs), parts[2 * depth + 1])
            for depth, (inputs, nodes) in enumerate(shapes)
        ]

    def tensors(self, flat: Tensor | None = None) -> list[Tensor]:
        """The weights and biases in the order that ``flatten`` joins them."""
        return [tensor for layer in self.layers(flat) for tensor in layer]

    def flatten(self) -> Tensor:
        """A copy of all weights and biases: (members, parameters)."""
        return joined(self.tensors())

    @torch.no_grad()
    def assign(self, flat: Tensor) -> None:
        for tensor, given in zip(self.tensors(), self.tensors(flat), strict=True):
            tensor.copy_(given)

    def member(self, index: int, flat: Tensor | None = None) -> list[Layer]:
        """A copy of one member's layers, with its pruned nodes cut out."""
        row = joined([tensor[index, None] for tensor in self.tensors()])[0] if flat is None else flat[index]
        values = row.numpy(force=True)
        return [Layer(values[weight], values[bias]) for weight, bias in self._places(index)]

    @torch.no_grad()
    def put_member(self, index: int, layers: Sequence[Layer], flat: Tensor | None = None) -> None:
        """The reverse of ``member``. The weights of pruned nodes become zero."""
        values = np.zeros(weight_count(self.sizes))
        for (weight, bias), layer in zip(self._places(index), layers, strict=True):
            values[weight], values[bias] = layer
        if flat is not None:
            flat[index] = torch.from_numpy(values)
            return
        for tensor, given in zip(self.tensors(), self.tensors(torch.from_numpy(values)[None]), strict=True):
            tensor[index] = given[0]

    def _places(self, index: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Where each layer's unpruned weights and biases lie in the member's row of ``flatten``."""
        start = 0
        for (width, height), (inputs, nodes) in zip(
            pairwise(self.sizes), pairwise(self.living(index)), strict=True
        ):
            yield (start + width * nodes)[:, None] + inputs, start + width * height + nodes
            start += (width + 1) * height

    def living(self, index: int) -> list[np.ndarray]:
        """The positions of one member's unpruned nodes in each layer, inputs and outputs included."""
        mask = self.mask[index].numpy(force=True)
        ends = accumulate(self.sizes[1:-1], initial=0)
        hidden = [mask[start:end].nonzero()[0] for start, end in pairwise(ends)]
        return [np.arange(self.sizes[0]), *hidden, np.arange(self.sizes[-1])]

    def signals(self, x: Tensor, flat: Tensor | None = None, mask: Tensor | None = None) -> list[Tensor]:
        """The inputs, each hidden layer's outputs, and the output layer's net input.

        ``x`` is (rows, inputs), or (members, rows, inputs). Each result is (members, rows, nodes).
        """
        masks = self.split_mask(self.mask if mask is None else mask)
        return propagate(x, self.layers(flat), masks, self.activation)

    def forward(self, x: Tensor, flat: Tensor | None = None) -> Tensor:
        """Return each member's outputs, (members, rows, outputs).

        Args:
            x: The inputs: (rows, inputs), or (members, rows, inputs) to give each member different rows.
            flat: Weights to use instead of the module's, (members, parameters), as ``flatten`` gives them.
        """
        return FUNCTIONS[self.output](self.signals(x, flat)[-1])

    def error(self, net: Tensor, targets: Tensor) -> Tensor:
        """Half the squared error (eq. 4), or the cross-entropy under softmax: (members, rows).

        ``net`` is the output layer's net input, which is the last of ``signals``.
        """
        if self.output == "softmax":
            return -(targets * net.log_softmax(-1)).sum(-1)
        return 0.5 * misses(targets, FUNCTIONS[self.output](net)).square().sum(-1)

    def extra_repr(self) -> str:
        return f"{'-'.join(map(str, self.sizes))}, {self.activation}, {self.output}, members={self.members}"
