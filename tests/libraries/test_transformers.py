"""Saving, generating and training, with tiny models so that nothing is downloaded."""

import pytest

transformers = pytest.importorskip("transformers")

import torch

SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
PROMPTS = {"input_ids": [[0, 0, 5, 6], [7, 8, 9, 10]], "attention_mask": [[0, 0, 1, 1], [1, 1, 1, 1]]}
STRATEGIES = {
    "greedy": {},
    "sampling": {"do_sample": True, "top_k": 20, "top_p": 0.9, "temperature": 0.8},
    "beams": {"num_beams": 3, "num_return_sequences": 2, "no_repeat_ngram_size": 2},
    "sampled beams": {"num_beams": 2, "do_sample": True},
    "penalties": {"repetition_penalty": 1.5, "bad_words_ids": [[3, 4]], "min_new_tokens": 3},
    "static cache": {"cache_implementation": "static"},
}


def prompts():
    return {name: torch.tensor(value) for name, value in PROMPTS.items()}


def decoder():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SIZES, pad_token_id=0, initializer_range=0.3, tie_word_embeddings=True)
    return transformers.LlamaForCausalLM(config).eval()


def classifier():
    torch.manual_seed(0)
    return transformers.BertForSequenceClassification(transformers.BertConfig(**SIZES, initializer_range=0.3)).eval()


@pytest.mark.parametrize("make", ["decoder", "classifier"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_saved_model_loads_with_its_buffers_and_ties(make, dtype, mode, recorded, tmp_path):
    """It is built on the meta device, and buffers such as `position_ids` are then made afresh."""
    model = globals()[make]()
    model.save_pretrained(tmp_path, max_shard_size="8KB")
    loaded = type(model).from_pretrained(tmp_path, dtype=dtype)
    assert len(list(loaded.parameters())) == len(list(model.parameters()))
    logits = loaded(**prompts()).logits
    recorded([str(logits.dtype), logits[1].flatten()[:8]], atol=1e-4 if dtype == "float32" else 0.1)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_generating(strategy, mode, recorded):
    recorded(decoder().generate(**prompts(), max_new_tokens=6, **STRATEGIES[strategy]))


def test_generating_from_an_encoder(mode, recorded):
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, decoder_start_token_id=0)).eval()
    options = {"num_beams": 2, "output_scores": True, "return_dict_in_generate": True}
    result = model.generate(**prompts(), max_new_tokens=5, **options)
    recorded([result.sequences, result.sequences_scores])


def test_a_compiled_model_follows_its_inputs():
    model = decoder()
    compiled = torch.compile(model)
    for shift in range(5):
        inputs = prompts()
        inputs["input_ids"] += shift
        with torch.no_grad():
            torch.testing.assert_close(compiled(**inputs).logits, model(**inputs).logits, rtol=1e-4, atol=1e-4)


def test_the_trainer_evaluates_saves_and_resumes(mode, recorded, tmp_path):
    pytest.importorskip("accelerate")
    data = [{"input_ids": [1 + each % 7, 2 + each % 5, 3 + each], "labels": each % 2} for each in range(12)]

    def trainer():
        every_two = {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 2, "logging_steps": 2}
        batches = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "gradient_checkpointing": True}
        args = transformers.TrainingArguments(tmp_path, max_steps=4, learning_rate=1e-2, **every_two, **batches)
        model = classifier()
        for layer in model.modules():
            if isinstance(layer, torch.nn.Dropout):  # on some processors PyTorch draws masks another way
                layer.p = 0.0
        return transformers.Trainer(model, args, train_dataset=data, eval_dataset=data[:4])

    whole, resumed = trainer(), trainer()
    whole.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-2"))
    history = [entry[key] for entry in whole.state.log_history for key in ("loss", "eval_loss") if key in entry]
    recorded([history, whole.predict(data[:3]).predictions, resumed.predict(data[:3]).predictions], atol=1e-3)
