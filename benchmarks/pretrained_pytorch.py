"""GPT-2 and ResNet-18 as they are usually written for eager PyTorch, over the tensors of their published files."""

import torch
from torch.nn import functional as F


def gpt2_logits(weights, config, tokens, past):
    """Those after the last token. `past` has the keys and values of each layer, and grows by these tokens'."""

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], *pair(name), config["layer_norm_epsilon"])

    def dense(x, name):
        weight, bias = pair(name)
        return torch.addmm(bias, x, weight)

    def pair(name):
        return weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]

    embedding, start = weights["transformer.wte.weight"], past[0][0].shape[2] if past else 0
    x = F.embedding(tokens, embedding) + weights["transformer.wpe.weight"][start : start + len(tokens)]
    for layer in range(config["n_layer"]):
        mixed = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        query, *new = mixed.view(1, len(tokens), 3, config["n_head"], -1).permute(2, 0, 3, 1, 4)
        past[layer] = [torch.cat(both, 2) for both in zip(past[layer], new, strict=True)] if start else new
        attended = F.scaled_dot_product_attention(query, *past[layer], is_causal=not start)
        x = x + dense(attended[0].transpose(0, 1).flatten(1), f"h.{layer}.attn.c_proj")
        hidden = F.gelu(dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"), approximate="tanh")
        x = x + dense(hidden, f"h.{layer}.mlp.c_proj")
    return F.linear(norm(x[-1], "ln_f"), embedding)


def gpt2_greedy(weights, config, prompt, count):
    tokens, past = torch.tensor(prompt), {}
    for _ in range(count):
        tokens = gpt2_logits(weights, config, tokens, past).argmax(0, keepdim=True)
        yield tokens.item()


class ResNet18(torch.nn.Module):
    """For evaluation only."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def layer(self, x, convolution, norm, stride):
        weight = self.weights[f"{convolution}.weight"]
        statistics = (self.weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *statistics)

    def forward(self, x):
        x = F.max_pool2d(self.layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
            stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
            branch = self.layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu_()
            branch = self.layer(branch, f"{name}.conv2", f"{name}.bn2", 1)
            shortcut = self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride == 2 else x
            x = branch.add_(shortcut).relu_()
        return F.linear(x.mean((2, 3)), self.weights["fc.weight"], self.weights["fc.bias"])
