"""The benchmark models in PyTorch, replayed as CUDA graphs."""

import torch
from torch.nn import functional

ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "relu6": functional.relu6,
    "sigmoid": torch.sigmoid,
    "gelu": functional.gelu,
}


class Layers:
    """The first pass makes the modules, and later ones take them in the same order."""

    def __init__(self, device):
        self.device, self.modules, self.position = device, [], 0

    def module(self, make):
        if self.position == len(self.modules):
            self.modules.append(make().to(self.device).eval())
        self.position += 1
        return self.modules[self.position - 1]

    def dense(self, x, units, activation=None):
        return ACTIVATIONS[activation](self.module(lambda: torch.nn.Linear(x.shape[-1], units))(x))

    # Batch norm is folded into the bias, as Tenon folds it.
    def conv(self, x, channels, size, stride, activation=None, residual=None):
        def make():
            width = x.shape[1]
            groups = 1 if channels else width
            made = torch.nn.Conv2d(width, channels or width, size, stride, size // 2, groups=groups)
            return made.to(memory_format=torch.channels_last)

        y = self.module(make)(x)
        return ACTIVATIONS[activation](y if residual is None else y + residual)

    def embed(self, ids, rows, width):
        return self.module(lambda: torch.nn.Embedding(rows, width))(ids)

    def layer_norm(self, x):
        return self.module(lambda: torch.nn.LayerNorm(x.shape[-1], 1e-3))(x)

    def lstm(self, x, units):
        return self.module(lambda: torch.nn.LSTM(x.shape[-1], units, batch_first=True))(x)[0]

    def attention(self, query, key, value, heads):
        parts = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
        return functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)

    def image(self, x):
        return x.permute(0, 3, 1, 2)

    def max_pool(self, x):
        return functional.max_pool2d(x, 3, 2, 1)

    def average(self, x):
        return x.mean((2, 3))

    def softmax(self, x):
        return x.softmax(-1)

    def stack(self, parts):
        return torch.stack(parts, 1)

    def concat(self, parts):
        return torch.cat(parts, 1)

    def pairwise_products(self, x):
        return (x @ x.transpose(1, 2)).flatten(1)


def is_usable():
    return torch.cuda.is_available()


@torch.no_grad()
def prepare(architecture, arrays, tf32):
    """Returns a function that, like Tenon's call, goes from the host's memory to the host's."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = True
    layers = Layers("cuda")
    on_host = [torch.from_numpy(array) for array in arrays]
    inputs = [x.cuda() for x in on_host]

    def forward():
        layers.position = 0
        return architecture(layers, *inputs)

    # Capturing needs the libraries warmed up, on a stream other than the default one.
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        for _ in range(3):
            forward()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = forward()

    def run(layers=layers):  # The graph holds only the weights' addresses.
        for target, source in zip(inputs, on_host):
            target.copy_(source)
        graph.replay()
        return output.cpu()

    return run
