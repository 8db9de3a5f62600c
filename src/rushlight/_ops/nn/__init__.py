"""The ops of `nn.functional`. `pad` is in `shape/`, and distances are in `linalg/`.

activations    relu, elu, selu, gelu, silu and the rest
softmax        softmax, log_softmax, softmin, gumbel_softmax
linear         linear, bilinear
quantized      the ops of quantized linear layers
embedding      embedding, one_hot
embedding_bag  embedding_bag
convolution    conv1d to conv_transpose3d
pooling        all pooling and unpooling
normalization  layer_norm, batch_norm and their kin, normalize
dropout        all kinds of dropout
attention      scaled_dot_product_attention, with its softmax in attention_weights
multi_head     multi_head_attention_forward
interpolation  interpolate
grid_sampling  grid_sample, affine_grid
fold_shuffle   unfold, fold, pixel_shuffle, channel_shuffle
cross_entropy  cross_entropy, nll_loss, binary_cross_entropy
ctc_loss       ctc_loss
losses         mse_loss, kl_div, margin losses and all the others
"""

from rushlight._ops.nn import (
    activations,
    attention,
    convolution,
    cross_entropy,
    ctc_loss,
    dropout,
    embedding,
    embedding_bag,
    fold_shuffle,
    grid_sampling,
    interpolation,
    linear,
    losses,
    multi_head,
    normalization,
    pooling,
    quantized,
    softmax,
)
