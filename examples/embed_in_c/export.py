"""Export a sentence embedding model from transformers for any batch and length, for embed.c to link with.

    python examples/embed_in_c/export.py build/embed
    gcc -O2 -I build/embed examples/embed_in_c/embed.c build/embed/embedder.o -lm -o embed
    printf 'A cat sat on the mat.\\nKittens nap.\\n' | ./embed build/embed/vocab.txt

It writes embedder.o, embedder.h and vocab.txt. It needs transformers, and no PyTorch.
"""

import argparse
from pathlib import Path

import rushlight

rushlight.compat.install()

import transformers  # noqa: E402, as it must find Rushlight under the name torch


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="an uncased BERT, or its folder"
    )
    parser.add_argument("--target", help="the processor, by default this one")
    args = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModel.from_pretrained(args.model).eval()

    def embed(ids, mask):
        """The mean of each sentence's token states, scaled to length 1."""
        states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        return rushlight.nn.functional.normalize((states * mask.unsqueeze(2)).sum(1))

    # The code is tuned for sizes near the example's.
    ids = rushlight.zeros(8, min(32, model.config.max_position_embeddings), dtype=rushlight.int64)
    axes = rushlight.export.Dim("batch"), rushlight.export.Dim("length", max=model.config.max_position_embeddings)
    args.folder.mkdir(parents=True, exist_ok=True)
    example = ids, rushlight.ones_like(ids)
    rushlight.export_native(embed, example, args.folder / "embedder", args.target, dynamic_shapes=[axes, axes])

    vocabulary = tokenizer.get_vocab()
    (args.folder / "vocab.txt").write_text(
        "".join(f"{word}\n" for word in sorted(vocabulary, key=vocabulary.get)), "utf-8"
    )


if __name__ == "__main__":
    main()
