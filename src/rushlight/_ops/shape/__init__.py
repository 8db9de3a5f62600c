"""Views, and the copies that rearrange, join or convert a tensor's elements.

views        view, reshape, flatten, squeeze, permute, transpose, expand, broadcasting, atleast_1d
slices       select, narrow, unfold, diagonal, diag, block_diag
cat_split    cat, stack, split, chunk, unbind, tensor_split
copies       clone, contiguous, to, copy_, fill_
flip_repeat  flip, rot90, roll, repeat, tile, repeat_interleave
padding      pad
strided      as_strided, resize_, set_, and in-place views such as t_
view_copies  the *_copy and *_scatter form of each view
"""

from rushlight._ops.shape import cat_split, copies, flip_repeat, padding, slices, strided, view_copies, views
