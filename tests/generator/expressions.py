"""The expressions and writes that generated programs are made of.

Each function takes the writer and the name of a tensor, and gives source text. It may give text
that fails on the writer's sample values; the writer then usually tries again.
"""

import math

CASTS = ["torch.float32", "torch.float64", "torch.int64", "torch.int32", "torch.float16"]


def memory_format(w, x):
    formats = ["contiguous_format", "preserve_format"]
    formats += {4: ["channels_last"] * 3, 5: ["channels_last_3d"] * 3}.get(w.rank(x), [])
    return "memory_format=torch." + w.choice(formats)


def subscript(w, x):
    parts = []
    for size in w.shape(x)[: w.integer(1, 3)]:
        start = w.integer(0, max(size - 1, 0))
        plain = [":", ":", f"{start}:", f":{start + 1}", "::2", "1:", ":-1", str(start), "-1"]
        parts.append(
            w.choice([*plain, f"{w.scalar_int()} % {max(size, 1)}", f":{w.scalar_int()} + 1"])
        )
    if not parts or w.integer(0, 4) == 0:
        parts.insert(0, "None")
    return f"{x}[{', '.join(parts)}]"


def view(w, x):
    dim, other, shape = w.dim(x), w.dim(x), w.shape(x)
    size = shape[dim] if shape else 1
    return w.choice(
        [
            subscript(w, x),
            subscript(w, x),
            subscript(w, x),
            f"{x}.transpose({dim}, {other})",
            f"{x}.permute({w.permutation(len(shape))})",
            f"{x}.unsqueeze({dim})",
            f"{x}.squeeze({dim})",
            f"{x}.diagonal({w.integer(-1, 1)}, {dim}, {other})",
            f"{x}.narrow({dim}, {size // 2}, {size - size // 2})",
            f"{x}.unfold({dim}, {min(size, 2)}, {w.integer(1, 2)})",
            f"{x}.expand({[2, *shape]})",
            f"{x}.chunk(2, {dim})[{w.integer(-1, 0)}]",
            f"{x}.unbind({dim})[-1]",
            f"{x}.view(-1)",
            f"{x}.view({w.regrouped(shape)})",
            f"{x}.detach()",
        ]
    )


def view_or_copy(w, x):
    return w.choice(
        [
            f"{x}.reshape({w.regrouped(w.shape(x))})",
            f"{x}.flatten({w.dim(x)})",
            f"{x}.contiguous()",
            f"{x}.contiguous({memory_format(w, x)})",
            f"{x}.to({w.choice(CASTS)})",
            f"{x}.to(dtype={w.choice([*CASTS, f'{x}.dtype'])}, {memory_format(w, x)})",
            f"{x}.float()",
            f"{x}.type_as({w.tensor()})",
            f"torch.dropout({x}, 0.5, False)",
        ]
    )


def clone(w, x):
    return w.choice([f"{x}.clone()", f"{x}.clone({memory_format(w, x)})"])


def elementwise(w, x):
    y, z, number = w.partner(x), w.partner(x), w.scalar()
    text = w.choice(
        [
            f"({x} + {y})",
            f"({y} + {x})",
            f"({x} - {y})",
            f"({x} * {y}).clamp(-9, 9)",
            f"torch.add({x}, {y}, alpha=2)",
            f"torch.maximum({x}, {y})",
            f"torch.where({x} > {y}, {z}, {x})",
            f"({x} * {number})",
            f"({x} + {number})",
            f"({number} - {x})",
            f"({x} / 2)",
            f"({x} >= {y})",
            f"{x}.masked_fill({y} > 0, {number})",
            f"{x}.relu()",
            f"{x}.neg()",
            f"{x}.abs()",
        ]
    )
    return text + w.choice(["", "", "", ".relu()", ".add(1)", ".neg_()"])


def other_operator(w, x):
    dim, shape = w.dim(x), w.shape(x)
    return w.choice(
        [
            f"{x}.sum({dim}, keepdim={w.flip()})",
            f"{x}.amax({dim}, keepdim=True)",
            f"{x}.cumsum({dim})",
            f"{x}.flip([{dim}])",
            f"{x}.roll(1, {dim})",
            f"torch.cat([{x}, {w.twin(x)}], {dim})",
            f"torch.stack([{x}, {w.twin(x)}], {dim})",
            f"torch.zeros_like({x})",
            f"torch.full_like({x}, 2, {memory_format(w, x)})",
            f"torch.ones({shape})",
            f"torch.zeros({x}.shape)",
            f"torch.tensor([1.0, -2.0, 3.0])[{w.integer(0, 2)}]",
            f"torch.arange({math.prod(shape)}).view({shape})",
            f"{x}[torch.tensor([-1, 0])]",
            f"{x}[{w.twin(x)} > 0]",
            f"{x}.index_select({dim}, torch.tensor([0, 0]))",
            f"({x} @ {w.twin(x)}.transpose(-1, -2)).clamp(-9, 9)",
            f"torch.constant_pad_nd({x}, [1, 0])",
        ]
    )


def layer(w, x):
    """Operators on weights, which the passes fold, pack and fuse."""
    shape, width = w.shape(x), w.choice([1, 3, 8])
    if len(shape) == 4 and w.integer(0, 3):
        kernel, channels = w.choice([1, 3]), shape[1]
        groups, width = w.choice([(1, width), (1, channels), (channels, channels)])
        weight = w.weight([width, channels // max(groups, 1), kernel, kernel])
        bias = w.choice(["None", w.weight([width])])
        text = f"torch.conv2d({x}, {weight}, {bias}, 1, {kernel // 2}, 1, {groups})"
    else:
        width = w.choice([width, *shape[-1:]])
        weight = w.weight([width, *shape[-1:]])
        text = w.choice([f"F.linear({x}, {weight}, {w.weight([width])})", f"({x} @ {weight}.t())"])
    return text + w.choice(["", ".relu()", ".relu_()", ".clamp(-6, 6)", f".add_({w.twin(x)})"])


def write(w, x):
    target = w.choice([x, x, view(w, x), subscript(w, x), view_or_copy(w, x)])
    y, number = w.partner(target), w.scalar()
    if w.integer(0, 2) == 0:
        y = w.choice([elementwise, clone])(w, y)
    part = subscript(w, x)
    return w.choice(
        [
            f"{target}.copy_({y})",
            f"{target}.copy_({y})",
            f"{target}.add_({y})",
            f"{target}.sub_({y}, alpha=2)",
            f"{target}.mul_({number})",
            f"{target}.add_({number})",
            f"{target}.fill_({number})",
            f"{target}.zero_()",
            f"{target}.relu_()",
            f"{target}.clamp_(-2, 2)",
            f"{target}.masked_fill_({y} > 0, {number})",
            f"{target}.index_put_([torch.tensor([0, 0, -1])], {target}.new_ones([]), True)",
            f"torch.add({w.twin(target)}, {y}, out={target})",
            f"{part} = {elementwise(w, w.partner(part))}",
            f"{part} = {number}",
            f"{part} += {w.partner(part)}",
            f"{x}[{x} < 0] = 1",
            f"{x} += {w.partner(x)}",
        ]
    )


def observation(w, x):
    """A list of ints that shows metadata or identity."""
    return w.choice(
        [
            f"{x}.stride()",
            f"{x}.size()",
            f"[int({x}.is_contiguous())]",
            f"[{x}.dim(), {x}.numel(), {x}.dtype]",
            f"[int({x} is {w.twin(x)})]",
            f"[int({x}.sum())]",
        ]
    )


MAKERS = [view] * 4 + [view_or_copy] * 2 + [clone] * 3 + [elementwise] * 5 + [other_operator] * 2
