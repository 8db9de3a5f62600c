from op_table import Input, Row

WIDE = ("float32", "float64")
SEQUENCES = (Input((3, 2, 4), -1, 1), Input((2, 2, 4), -1, 1))


def packed(t, x, y, inward, bias, outward):
    return t.nn.functional.multi_head_attention_forward(
        x, y, y, 4, 2, inward, bias, None, None, False, 0, outward, None
    )


def separate_and_static(t, x, y, weight, keys):
    weights = {f"{part}_proj_weight": weight for part in "qkv"}
    options = {"use_separate_proj_weight": True, "static_k": keys, "need_weights": False, **weights}
    attend = t.nn.functional.multi_head_attention_forward
    return attend(x, y, y, 4, 2, None, None, None, None, True, 0, weight, None, **options)[0]


def small(*shapes):
    return tuple(Input(shape, -1, 1) for shape in shapes)


ROWS = [
    Row("nn.multi_head_attention_forward", packed, (*SEQUENCES, *small((12, 4), (12,), (4, 4))), WIDE),
    Row("nn.multi_head_attention_forward-static", separate_and_static, (*SEQUENCES, *small((4, 4), (4, 2, 2))), WIDE),
]
