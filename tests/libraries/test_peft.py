import pytest

peft = pytest.importorskip("peft")

import torch
import transformers

LAYERS = {"target_modules": ["q_proj", "v_proj"]}
METHODS = {
    "lora": lambda: peft.LoraConfig(r=2, **LAYERS),
    "dora": lambda: peft.LoraConfig(r=2, use_dora=True, **LAYERS),
    "ia3": lambda: peft.IA3Config(task_type="CAUSAL_LM"),
    "prefix": lambda: peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
}


def base():
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_attention_heads=2))


@pytest.mark.parametrize("method", METHODS)
def test_an_adapter_is_trained_saved_loaded_and_merged(method, mode, recorded, tmp_path):
    model, tokens = peft.get_peft_model(base(), METHODS[method]()), torch.arange(12).view(2, 6)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=2.0), []
    for _ in range(3):
        loss = model(input_ids=tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    model.save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(base(), tmp_path)
    loaded = loaded if method == "prefix" else loaded.merge_and_unload()
    recorded([losses, loaded(input_ids=tokens).logits[1, -1, :6]], atol=1e-4)
