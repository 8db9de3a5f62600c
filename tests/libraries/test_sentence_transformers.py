"""Encoding, ranking and training, with a tiny model so that nothing is downloaded."""

import pytest

sentence_transformers = pytest.importorskip("sentence_transformers")

import torch
import transformers

QUESTIONS = ["the cat sat", "a dog ran far", "the bird flew", "a fish swam far"]
ANSWERS = ["a cat", "the dog ran", "a bird flew far", "the fish"]


@pytest.fixture
def folder(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(QUESTIONS + ANSWERS).split()))]
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), num_labels=1, initializer_range=0.3, **sizes, **no_dropout)
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path)
    return str(tmp_path)


def test_encoding_and_searching(folder, mode, recorded):
    model = sentence_transformers.SentenceTransformer(folder)
    questions, answers = model.encode(QUESTIONS, batch_size=3), model.encode(ANSWERS, convert_to_tensor=True)
    hits = sentence_transformers.util.semantic_search(questions, answers, top_k=2)
    recorded([questions, model.similarity(questions, answers), hits])


def test_a_cross_encoder_ranks(folder, mode, recorded):
    recorded(sentence_transformers.CrossEncoder(folder).rank(QUESTIONS[0], ANSWERS))


@pytest.mark.parametrize("loss", ["MultipleNegativesRankingLoss", "CachedMultipleNegativesRankingLoss"])
def test_training_and_saving(loss, folder, mode, recorded, tmp_path):
    data = pytest.importorskip("datasets").Dataset.from_dict({"anchor": QUESTIONS, "positive": ANSWERS})
    model = sentence_transformers.SentenceTransformer(folder)
    objective = getattr(sentence_transformers.sentence_transformer.losses, loss)(model)
    args = sentence_transformers.SentenceTransformerTrainingArguments(tmp_path / "run", learning_rate=1e-2, optim="sgd")
    result = sentence_transformers.SentenceTransformerTrainer(model, args, data, loss=objective).train()
    model.save(str(tmp_path / "trained"))
    embeddings = sentence_transformers.SentenceTransformer(str(tmp_path / "trained")).encode(QUESTIONS[:2])
    recorded([result.training_loss, embeddings], atol=1e-4)
