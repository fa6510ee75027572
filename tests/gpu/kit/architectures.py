"""The six benchmark models, written once for Tenon and for PyTorch.

Each takes a set of layers and its inputs. The layers make a weight whenever they are called.
"""

IMAGE_SIZE = 224


def mlp(nn, x):
    return nn.softmax(nn.dense(nn.dense(nn.dense(x, 256, "relu"), 128, "relu"), 10))


def ranker(nn, dense, ids):
    bottom = nn.dense(nn.dense(dense, 64, "relu"), 16, "relu")
    fields = nn.stack([bottom, *(nn.embed(ids[:, i], 20_000, 16) for i in range(26))])
    top = nn.dense(nn.concat([bottom, nn.pairwise_products(fields)]), 256, "relu")
    return nn.dense(nn.dense(top, 64, "relu"), 1, "sigmoid")


def lstm(nn, x):
    return nn.dense(nn.lstm(nn.lstm(x, 128), 128)[:, -1], 10)


def bert_mini(nn, ids):
    x = nn.layer_norm(nn.embed(ids, 30_522, 256))
    for _ in range(4):
        mixed = nn.attention(*(nn.dense(x, 256) for _ in range(3)), heads=4)
        x = nn.layer_norm(x + nn.dense(mixed, 256))
        x = nn.layer_norm(x + nn.dense(nn.dense(x, 1024, "gelu"), 256))
    return x


def mobilenet_v2(nn, image):
    x, width = nn.conv(nn.image(image), 32, 3, 2, "relu6"), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    for expansion, channels, blocks, stride in [*stages, (6, 160, 3, 2), (6, 320, 1, 1)]:
        for block in range(blocks):
            y = nn.conv(x, width * expansion, 1, 1, "relu6") if expansion > 1 else x
            y = nn.conv(y, None, 3, 1 if block else stride, "relu6")
            x, width = nn.conv(y, channels, 1, 1, residual=x if block else None), channels
    return nn.dense(nn.average(nn.conv(x, 1280, 1, 1, "relu6")), 1000)


def resnet50(nn, image):
    x = nn.max_pool(nn.conv(nn.image(image), 64, 7, 2, "relu"))
    for width, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            shortcut = x if block else nn.conv(x, 4 * width, 1, stride)
            y = nn.conv(nn.conv(x, width, 1, 1 if block else stride, "relu"), width, 3, 1, "relu")
            x = nn.conv(y, 4 * width, 1, 1, "relu", residual=shortcut)
    return nn.dense(nn.average(x), 1000)


# Each input is a shape without the batch, and for integers their limit. None is the image size.
MODELS = {
    "mlp": (mlp, [((64,), None)]),
    "ranker": (ranker, [((13,), None), ((26,), 20_000)]),
    "lstm": (lstm, [((64, 40), None)]),
    "bert_mini": (bert_mini, [((128,), 30_522)]),
    "mobilenet_v2": (mobilenet_v2, [((None, None, 3), None)]),
    "resnet50": (resnet50, [((None, None, 3), None)]),
}
