"""Rows for `_ops/nn/attention.py`."""

from op_table import Input, Row
from op_table.nn import custom, row

HEADS = [Input((2, 4, 5, 6), -1, 1)] * 3
WIDE = ("float32", "float64")
SEQUENCES = (Input((3, 2, 4), -1, 1), Input((2, 2, 4), -1, 1))


def attention_with_an_empty_row(t, F, query, key, value, mask):
    return F.scaled_dot_product_attention(query, key, value, mask & (t.arange(5) != 2)[:, None])


def packed(t, x, y, inward, bias, outward):
    return t.nn.functional.multi_head_attention_forward(
        x, y, y, 4, 2, inward, bias, None, None, False, 0, outward, None
    )


def small(*shapes):
    return tuple(Input(shape, -1, 1) for shape in shapes)


def separate_and_static(t, x, y, weight, keys):
    weights = {f"{part}_proj_weight": weight for part in "qkv"}
    options = {"use_separate_proj_weight": True, "static_k": keys, "need_weights": False, **weights}
    attend = t.nn.functional.multi_head_attention_forward
    return attend(x, y, y, 4, 2, None, None, None, None, True, 0, weight, None, **options)[0]


ROWS = [
    row("scaled_dot_product_attention", HEADS),
    row("scaled_dot_product_attention-causal", [(2, 3, 4), (2, 5, 4), (2, 5, 6)], is_causal=True, scale=0.1),
    row("scaled_dot_product_attention-bias", [*HEADS, (4, 1, 5)]),
    row("scaled_dot_product_attention-dropout", HEADS, dropout_p=0.25, is_causal=True),
    row("scaled_dot_product_attention-grouped", [HEADS[0], (2, 2, 3, 6), (2, 2, 3, 6)], enable_gqa=True),
    custom("scaled_dot_product_attention-mask", attention_with_an_empty_row, [*HEADS, Input((5, 5), dtype="bool")]),
    Row("nn.multi_head_attention_forward", packed, (*SEQUENCES, *small((12, 4), (12,), (4, 4))), WIDE),
    Row("nn.multi_head_attention_forward-static", separate_and_static, (*SEQUENCES, *small((4, 4), (4, 2, 2))), WIDE),
]
