"""Small Keras models that together use every family of built-in layers.

Each function gets `keras`, its `layers`, and `new(*shape)`, which makes an input; it returns the
outputs. Only the oracle calls them: see harness/zoo.py.
"""

import numpy as np
from harness.zoo import KERAS_2, KERAS_3, PLAIN_SAVE, SAVE_IN_MODULE, model

BOTH = (KERAS_3, KERAS_2)
WORDS = ["red", "green", "blue", "Cyan!", "magenta", "", "grün"]
SENTENCES = ["The red fox, and the BLUE hen.", "green", "", "a  blue\tmoon over the grün hill"]


@model(*BOTH, PLAIN_SAVE, SAVE_IN_MODULE)
def classifier(keras, layers, new):
    x = layers.BatchNormalization()(layers.Dense(17, "relu")(new(9)))
    return layers.Dense(5, "softmax")(layers.Dropout(0.5)(x))


@model(*BOTH)
def activation_functions(keras, layers, new):
    x = layers.Dense(11)(new(7))
    names = "elu exponential gelu hard_sigmoid mish relu selu sigmoid softmax softplus softsign"
    return [layers.Activation(name)(x) for name in (names + " swish tanh linear").split()]


@model(KERAS_3)
def newer_activation_functions(keras, layers, new):
    x = layers.Dense(12)(new(7))
    names = "celu glu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid log_softmax relu6"
    names += " soft_shrink sparse_plus sparsemax squareplus tanh_shrink"
    return [layers.Activation(name)(x) for name in names.split()]


@model(*BOTH)
def activation_layers(keras, layers, new):
    x = new(4, 5, 3)
    each = [layers.ELU(0.7), layers.LeakyReLU(0.2), layers.PReLU(shared_axes=[1, 2])]
    each += [layers.ReLU(1.5, 0.1, 0.2), layers.Softmax(axis=1), layers.Softmax(axis=(1, 2))]
    return [layer(x) for layer in each]


@model(*BOTH)
def einsum_dense(keras, layers, new):
    x = layers.EinsumDense("abc,cde->abde", (None, 3, 4), bias_axes="de")(new(None, 6))
    return layers.EinsumDense("abde,def->abf", (None, 5), "gelu")(x)


@model(*BOTH, PLAIN_SAVE)
def embedding(keras, layers, new):
    x = layers.Embedding(50, 8, mask_zero=True)(new(None, choices=range(6)))
    return layers.Dense(3)(layers.GlobalAveragePooling1D()(x))


@model(*BOTH)
def convolution_1d(keras, layers, new):
    x = layers.Conv1D(6, 3, padding="causal", dilation_rate=2, activation="relu")(new(None, 5))
    x = layers.SeparableConv1D(7, 3, 2, "same")(layers.DepthwiseConv1D(2, depth_multiplier=2)(x))
    return layers.Conv1DTranspose(3, 4, 2)(x)


@model(*BOTH, PLAIN_SAVE)
def convolution_2d(keras, layers, new):
    x = layers.Conv2D(12, 3, 2, "same")(new(19, 17, 3))
    x = layers.ReLU(6.0)(layers.BatchNormalization()(x))
    x = x + layers.Conv2D(12, (3, 2), padding="same", dilation_rate=2)(x)
    return layers.Dense(4)(layers.Flatten()(layers.Conv2D(5, 1, activation="tanh")(x)))


@model(*BOTH)
def separable_2d(keras, layers, new):
    x = layers.SeparableConv2D(9, 3, 2, "same", depth_multiplier=2)(new(None, None, 5))
    return layers.DepthwiseConv2D(3, padding="same", dilation_rate=2, activation="swish")(x)


@model(*BOTH)
def grouped_convolution(keras, layers, new):
    return layers.Conv2D(6, 3, groups=3)(layers.Conv2D(9, 1)(new(7, 7, 4)))


@model(*BOTH)
def transposed_2d(keras, layers, new):
    x = layers.Conv2DTranspose(5, 3, 2, "same", activation="relu")(new(5, 6, 4))
    return layers.Conv2DTranspose(2, (2, 4), (1, 3))(x)


@model(*BOTH)
def convolution_3d(keras, layers, new):
    x = layers.Conv3D(4, (2, 3, 3), (1, 2, 1), "same", activation="elu")(new(4, 6, 5, 2))
    return layers.Conv3DTranspose(3, 2, 2)(x)


@model(*BOTH)
def pooling(keras, layers, new):
    outputs = []
    for rank, x in enumerate([new(9, 3), new(9, 8, 3), new(5, 6, 7, 2)], 1):
        for kind in ("Max", "Average"):
            outputs.append(getattr(layers, f"{kind}Pooling{rank}D")(3, 2, "same")(x))
            outputs.append(getattr(layers, f"{kind}Pooling{rank}D")(2)(x))
            outputs.append(getattr(layers, f"Global{kind}Pooling{rank}D")(keepdims=rank == 2)(x))
    return outputs


@model(KERAS_3)
def adaptive_pooling(keras, layers, new):
    return [
        getattr(layers, f"Adaptive{kind}Pooling{rank}D")(3)(x)
        for rank, x in enumerate([new(10, 3), new(9, 8, 3), new(5, 6, 7, 2)], 1)
        for kind in ("Max", "Average")
    ]


@model(*BOTH)
def normalization(keras, layers, new):
    x = new(4, 5, 6)
    each = [layers.BatchNormalization(), layers.BatchNormalization(axis=1, scale=False)]
    each += [layers.LayerNormalization(), layers.LayerNormalization(axis=[1, 2], epsilon=1e-6)]
    each += [layers.GroupNormalization(3), layers.UnitNormalization()]
    return [layer(x) for layer in each]


@model(KERAS_3)
def rms_and_spectral_normalization(keras, layers, new):
    return layers.RMSNormalization()(layers.SpectralNormalization(layers.Dense(24))(new(None, 5)))


@model(*BOTH)
def regularization(keras, layers, new):
    x = new(3, 4, 5, 2)
    each = [layers.GaussianNoise(1.0), layers.GaussianDropout(0.3), layers.AlphaDropout(0.3)]
    each += [layers.SpatialDropout3D(0.3), layers.ActivityRegularization(0.1), layers.Identity()]
    flat = layers.SpatialDropout1D(0.3)(new(3, 4)), layers.SpatialDropout2D(0.3)(new(3, 4, 2))
    return [layer(x) for layer in each] + list(flat)


@model(*BOTH)
def merging(keras, layers, new):
    pair = [new(4, 6), new(4, 6)]
    each = [layers.Add(), layers.Subtract(), layers.Multiply(), layers.Average(), layers.Maximum()]
    each += [layers.Minimum(), layers.Concatenate(1), layers.Dot(2), layers.Dot(1, normalize=True)]
    return [layer(pair) for layer in each]


@model(*BOTH)
def reshaping(keras, layers, new):
    x = layers.Permute((2, 1))(layers.Reshape((-1, 4))(new(3, 8)))
    return layers.RepeatVector(3)(layers.Flatten()(x))


@model(*BOTH)
def padding_and_sampling(keras, layers, new):
    outputs = []
    for rank, x in enumerate([new(5, 3), new(5, 4, 3), new(3, 4, 5, 2)], 1):
        for kind, amount in (("ZeroPadding", 2), ("Cropping", 1), ("UpSampling", 2)):
            outputs.append(getattr(layers, f"{kind}{rank}D")(amount)(x))
    image, methods = new(5, 4, 3), ("bilinear", "bicubic", "lanczos3")
    return outputs + [layers.UpSampling2D((2, 3), interpolation=m)(image) for m in methods]


@model(*BOTH, PLAIN_SAVE)
def lstm(keras, layers, new):
    x = layers.LSTM(9, return_sequences=True)(new(None, 4))
    return layers.LSTM(5, go_backwards=True)(x)


@model(*BOTH)
def gru(keras, layers, new):
    x, state = layers.GRU(7, return_sequences=True, return_state=True)(new(None, 4))
    return layers.GRU(7, reset_after=False)(x, initial_state=state)


@model(*BOTH)
def simple_rnn(keras, layers, new):
    x = layers.SimpleRNN(6, return_sequences=True, unroll=True)(new(4, 3))
    return layers.SimpleRNN(3, "relu")(layers.TimeDistributed(layers.Dense(5))(x))


@model(*BOTH)
def masked_bidirectional(keras, layers, new):
    x = layers.Embedding(9, 6, mask_zero=True)(new(None, choices=range(3)))
    x = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(x)
    return layers.Bidirectional(layers.GRU(3), "sum")(x)


@model(*BOTH)
def stacked_cells(keras, layers, new):
    cells = layers.StackedRNNCells([layers.LSTMCell(5), layers.GRUCell(4), layers.SimpleRNNCell(3)])
    return layers.RNN(cells)(layers.Masking()(new(6, 1, choices=[0.0, 0.5, -1.0])))


@model(*BOTH)
def convolutional_lstm(keras, layers, new):
    return [
        layers.ConvLSTM1D(3, 2)(new(3, 6, 2)),
        layers.ConvLSTM2D(3, 3, padding="same", return_sequences=True)(new(3, 5, 4, 2)),
        layers.ConvLSTM3D(2, 2)(new(2, 3, 4, 3, 1)),
    ]


@model(*BOTH)
def attention(keras, layers, new):
    pair = [new(5, 6), new(7, 6)]
    each = [layers.Attention(True), layers.Attention(score_mode="concat")]
    causal = layers.Attention()([pair[0], pair[0]], use_causal_mask=True)
    return [layer(pair) for layer in each] + [layers.AdditiveAttention()(pair), causal]


@model(*BOTH, SAVE_IN_MODULE)
def transformer(keras, layers, new):
    memory = layers.Embedding(20, 12, mask_zero=True)(new(None, choices=range(20)))
    x = layers.Embedding(20, 12)(new(6, choices=range(20)))
    attended = layers.MultiHeadAttention(3, 4)(x, x, use_causal_mask=True)
    x = layers.LayerNormalization()(x + attended)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 5, 3)(x, memory))
    return layers.Dense(12)(layers.Dense(20, "gelu")(x))


@model(*BOTH)
def spatial_attention(keras, layers, new):
    x = new(3, 4, 6)
    return layers.MultiHeadAttention(2, 3, attention_axes=(1, 2))(
        x, x, return_attention_scores=True
    )


@model(KERAS_3)
def grouped_query_attention(keras, layers, new):
    x = new(None, 8)
    return layers.GroupQueryAttention(4, 4, 2)(x, x, use_causal_mask=True)


@model(*BOTH)
def lambdas(keras, layers, new):
    return layers.Lambda(lambda x: abs(x[:, ::-2, None]) ** 0.5 - x[:, :1, None] // 0.3)(new(7))


@model(KERAS_2)
def locally_connected(keras, layers, new):
    return [
        layers.LocallyConnected1D(3, 2)(new(5, 2)),
        layers.LocallyConnected2D(2, 2, implementation=2)(new(4, 4, 2)),
        layers.LocallyConnected2D(2, 2, implementation=3)(new(4, 4, 2)),
        layers.ThresholdedReLU(0.5)(new(6)),
    ]


@model(*BOTH)
def numeric_preprocessing(keras, layers, new):
    x, normalize = new(4), layers.Normalization()
    normalize.adapt(np.arange(24.0).reshape(6, 4))
    bins = [layers.Discretization([-1.0, 0.0, 0.5], output_mode=m) for m in ("int", "multi_hot")]
    return [normalize(x), layers.Rescaling(0.5, -1)(x), *(layer(x) for layer in bins)]


@model(*BOTH)
def category_encoding(keras, layers, new):
    many, one = new(4, choices=range(6)), new(1, choices=range(6))
    outputs = [layers.CategoryEncoding(6, mode)(many) for mode in ("multi_hot", "count")]
    return [*outputs, layers.CategoryEncoding(6, "one_hot")(one)]


@model(*BOTH)
def hashing(keras, layers, new):
    words, numbers = new(1, choices=WORDS), new(1, choices=range(-5, 999))
    each = [layers.Hashing(97), layers.Hashing(97, salt=[3, 4]), layers.Hashing(8, mask_value="")]
    crossed = layers.HashedCrossing(31)((words, numbers))
    return [layer(words) for layer in each] + [layers.Hashing(97)(numbers), crossed]


@model(*BOTH)
def string_lookup(keras, layers, new):
    words, vocabulary = new(3, choices=WORDS), WORDS[:3]
    ids = layers.StringLookup(vocabulary=vocabulary, num_oov_indices=2, mask_token="")(words)
    counts = layers.StringLookup(vocabulary=vocabulary, output_mode="count")(words)
    return [ids, counts, layers.StringLookup(vocabulary=vocabulary, invert=True)(ids)]


@model(*BOTH)
def integer_lookup(keras, layers, new):
    numbers, adapted = new(3, choices=range(8)), layers.IntegerLookup(output_mode="multi_hot")
    adapted.adapt(np.array([[1, 5, 5], [7, 1, 2]]))
    return [adapted(numbers), layers.IntegerLookup(vocabulary=[4, 2], num_oov_indices=3)(numbers)]


@model(*BOTH)
def text_vectorization(keras, layers, new):
    each = [
        layers.TextVectorization(output_sequence_length=6),
        layers.TextVectorization(ngrams=2, output_mode="tf_idf"),
        layers.TextVectorization(split="character", output_mode="count"),
    ]
    for layer in each:
        layer.adapt(SENTENCES[:2])
    text = new(1, choices=SENTENCES)
    return [layer(text) for layer in each]


@model(*BOTH)
def image_preprocessing(keras, layers, new):
    image, methods = new(None, None, 3), ("bilinear", "nearest", "bicubic", "lanczos5")
    each = [layers.Resizing(7, 12, method) for method in methods]
    each += [layers.Resizing(6, 4, crop_to_aspect_ratio=True)]
    return [layer(image) for layer in each] + [layers.CenterCrop(4, 5)(new(9, 8, 3))]


@model(*BOTH)
def augmentation_at_rest(keras, layers, new):
    x = new(9, 8, 3)
    each = [layers.RandomFlip(), layers.RandomRotation(0.2), layers.RandomZoom(0.2)]
    each += [layers.RandomTranslation(0.2, 0.2), layers.RandomContrast(0.2)]
    each += [layers.RandomBrightness(0.2), layers.RandomCrop(5, 5)]
    return [layer(x) for layer in each]


def always_training(layers, layer, x):
    class Training(layers.Layer):
        def __init__(self):
            super().__init__()
            self.inner = layer

        def call(self, x):
            return self.inner(x, training=True)

    return Training()(x)


@model(KERAS_3)
def geometric_augmentation(keras, layers, new):
    """Keras 3 draws from seeds that it keeps in variables, so the runs are repeatable."""
    x = new(9, 8, 3)
    each = [layers.RandomFlip(), layers.RandomRotation(0.2), layers.RandomZoom(0.2)]
    each += [layers.RandomTranslation(0.2, 0.2), layers.RandomShear(0.2), layers.RandomCrop(5, 5)]
    each += [layers.RandomErasing(), layers.Dropout(0.4), layers.GaussianNoise(0.5)]
    return [always_training(layers, layer, x) for layer in each]


@model(KERAS_3)
def colour_augmentation(keras, layers, new):
    x, unit = new(9, 8, 3, choices=np.linspace(0.01, 0.99, 97).tolist()), {"value_range": (0, 1)}
    each = [layers.RandomBrightness(0.2, **unit), layers.RandomContrast(0.2, **unit)]
    each += [layers.RandomHue(0.2, **unit), layers.RandomSaturation(0.2, **unit)]
    each += [layers.RandomSharpness(0.5, **unit), layers.RandomGaussianBlur(**unit)]
    each += [layers.RandomGrayscale(), layers.RandomInvert(**unit), layers.Solarization(**unit)]
    each += [layers.AutoContrast(**unit), layers.RandomColorDegeneration(0.5, **unit)]
    return [always_training(layers, layer, x) for layer in each]


@model(KERAS_3)
def tonal_augmentation(keras, layers, new):
    x = new(8, 8, 3, choices=np.arange(0.5, 255).tolist())
    each = [layers.Equalization(), layers.RandomPosterization(4)]
    return [always_training(layers, layer, x) for layer in each]


@model(KERAS_3)
def tied_and_ternary_weights(keras, layers, new):
    table = layers.ReversibleEmbedding(11, 6)
    return table(layers.TernaryDense(6)(table(new(None, choices=range(11)))), reverse=True)


@model(KERAS_3)
def audio_preprocessing(keras, layers, new):
    sound = new(600)
    mel = layers.MelSpectrogram(128, 64, sampling_rate=8000, num_mel_bins=10)(sound)
    # Given by name, the window would need SciPy.
    spectrogram = layers.STFTSpectrogram("magnitude", 64, 32, window=np.hanning(64).tolist())
    short_time = spectrogram(layers.Reshape((600, 1))(sound))
    return [mel, short_time]


@model(KERAS_3)
def pipeline(keras, layers, new):
    return layers.Pipeline([layers.Rescaling(2.0), layers.CenterCrop(3, 3)])(new(5, 6, 2))


@model(KERAS_3)
def int8_dense(keras, layers, new):
    hidden = layers.Dense(8)
    output = hidden(new(6))
    hidden.quantize("int8")
    return output


@model(KERAS_3)
def array_operations(keras, layers, new):
    ops, x = keras.ops, new(5, 6)
    return [
        ops.argsort(x),
        ops.cumsum(x, 1),
        ops.einsum("bij,bkj->bik", x, x),
        ops.logsumexp(x, -1),
        ops.median(x, 1),
        ops.one_hot(ops.argmax(x, -1), 6),
        ops.roll(ops.flip(x, 1), 2, 2),
        ops.std(x, (1, 2)),
        ops.take_along_axis(x, ops.top_k(x, 2)[1], -1),
        ops.where(x > 0, ops.tril(x), ops.clip(x, -0.5, 0)),
    ]
