"""Architectures from tiny configurations and one seed, compared in their outputs and gradients."""

import inspect

import numpy as np
import pytest

transformers = pytest.importorskip("transformers")

import torch

FAMILIES = {
    "encoders": "bert roberta distilbert albert electra deberta-v2 mpnet modernbert longformer xlnet convbert fnet",
    "decoders": "gpt2 gpt_neox gptj opt bloom falcon llama mistral qwen2 qwen3 gemma2 gemma3_text phi3 olmo2 mamba",
    "mixtures of experts": "mixtral qwen3_moe deepseek_v3 gpt_oss granitemoe switch_transformers",
    "sequence to sequence": "t5 bart marian pegasus m2m_100 longt5",
    "vision": "vit deit beit dinov2 resnet regnet mobilenet_v2 poolformer videomae",
    "speech": "whisper wav2vec2 hubert wavlm sew-d",
    "multimodal": "clip siglip blip owlvit",
}
ARCHITECTURES = " ".join(FAMILIES.values()).split()

# The families have many words for the same few sizes.
_SIZES = {
    32: """hidden_size d_model n_embd dim embed_dim emb_dim embedding_size word_embed_proj_dim projection_dim
        pooler_hidden_size output_hidden_size out_hidden_size entity_emb_size true_hidden_size image_size""",
    48: """intermediate_size ffn_dim d_ff d_inner n_inner dff hidden_dim encoder_ffn_dim decoder_ffn_dim
        ffn_hidden_size moe_intermediate_size shared_expert_intermediate_size intermediate_size_mlp mlp_dim""",
    2: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers depth
        num_encoder_layers num_key_value_heads num_experts_per_tok""",
    4: """num_attention_heads num_heads n_head n_heads attention_heads encoder_attention_heads decoder_attention_heads
        num_encoder_attention_heads num_decoder_attention_heads num_local_experts num_experts n_routed_experts
        rotary_dim sliding_window num_conv_pos_embedding_groups""",
    8: "head_dim d_kv d_head patch_size kv_lora_rank q_lora_rank qk_rope_head_dim qk_nope_head_dim v_head_dim",
    16: "num_conv_pos_embeddings max_source_positions num_mel_bins state_size",
    99: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size entity_vocab_size vocab_size_per_layer_input",
    1: "n_group topk_group first_k_dense_replace",
}
SIZES = {name: size for size, names in _SIZES.items() for name in names.split()}


def tiny_settings(config):
    """Arguments that make a configuration of this class small."""
    settings = {}
    for name, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = type(value)(**tiny_settings(value))
        elif type(value) is int and name in SIZES and value:
            settings[name] = SIZES[name]
        elif type(value) is int and name.endswith(("token_id", "token_index")) and value >= SIZES["vocab_size"]:
            settings[name] = 90 + len(name) % 9
        elif name in ("hidden_sizes", "conv_dim") and value:
            settings[name] = [16] * len(value)
        elif name == "depths" and value:
            settings[name] = [1] * len(value)
    if "num_key_value_heads" in settings and "kv_lora_rank" in settings:
        settings["num_key_value_heads"] = SIZES["num_attention_heads"]
    return settings


def inputs_of(model):
    config, taken = model.config, inspect.signature(model.forward).parameters
    inputs = {}
    if "input_ids" in taken:
        inputs["input_ids"] = torch.randint(4, 80, (2, 8))
        if "attention_mask" in taken:
            inputs["attention_mask"] = torch.tensor([[1] * 8, [1] * 6 + [0] * 2])
    if "decoder_input_ids" in taken:
        inputs["decoder_input_ids"] = torch.randint(4, 80, (2, 5))
    if "pixel_values" in taken and (not inputs or taken["pixel_values"].default or "return_loss" in taken):
        vision = getattr(config, "vision_config", config)
        side = getattr(vision, "image_size", None) or 64
        frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
        sides = side if isinstance(side, list | tuple) else (side, side)
        inputs["pixel_values"] = torch.randn(2, *frames, getattr(vision, "num_channels", 3), *sides)
    if model.main_input_name == "input_values":
        inputs["input_values"] = torch.randn(2, 2000)
    if model.main_input_name == "input_features":
        inputs["input_features"] = torch.randn(2, 16, 32)
    return inputs


def summary(tensors):
    """The size of all of them together, and a few projections of it that depend on every element's place."""
    values = torch.cat([each.detach().flatten() for each in tensors]).double().numpy()
    size = np.linalg.norm(values)
    return [float(np.log(size)), *(float(values @ np.sin(np.arange(len(values)) * step) / size) for step in (1.1, 2.3))]


def outputs_and_gradients(model, inputs):
    results = torch.utils._pytree.tree_leaves(model(**inputs))
    outputs = [each for each in results if torch.is_tensor(each) and each.requires_grad and each.isfinite().all()]
    sum((each * torch.randn(each.shape)).sum() for each in outputs).backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    return {"counts": [len(outputs), len(gradients)], "outputs": summary(outputs), "gradients": summary(gradients)}


def tiny_model(name):
    default = transformers.AutoConfig.for_model(name)
    config = type(default)(**tiny_settings(default))
    torch.manual_seed(0)
    return transformers.AutoModel.from_config(config).eval()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_outputs_and_gradients(name, mode, recorded):
    model = tiny_model(name)
    recorded(outputs_and_gradients(model, inputs_of(model)), rtol=0, atol=2e-4)
