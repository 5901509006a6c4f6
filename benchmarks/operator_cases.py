"""The expressions that operators.py times, and the tensors that they name."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, rand, randint, randn


def distinct(*shape: int) -> Tensor:
    """Values from -2 to 2 with no two equal, so that every sort has one answer."""
    count = math.prod(shape)
    return (torch.randperm(count) * (4 / count) - 2).reshape(shape)


def nhwc(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


# A name that ends in _t is transposed, and one that ends in _cl is channels-last.
INPUTS: dict[str, Callable[[], Tensor]] = {
    "mat": lambda: distinct(768, 1000), "mat_t": lambda: distinct(1000, 768).t(),
    "small": lambda: distinct(64, 1000), "small_t": lambda: distinct(1000, 64).t(),
    "vec": lambda: distinct(40_000), "points": lambda: randn(100_000, 3),
    "unit": lambda: rand(256, 1000) * 0.98 + 0.01, "f64": lambda: randn(256, 1000).double(),
    "f16": lambda: randn(768, 1000).half(), "bf16": lambda: randn(768, 1000).bfloat16(),
    "ints": lambda: randint(1000, (256, 1000)), "ids": lambda: randint(768, (40_000,)),
    "rows": lambda: randint(768, (1024,)), "mask": lambda: rand(768, 1000) < 0.3,
    "edges": lambda: torch.linspace(-2, 2, 256), "offsets": lambda: torch.arange(0, 1024, 8),
    "maps": lambda: distinct(2, 64, 56, 56), "maps_cl": lambda: nhwc(distinct(2, 64, 56, 56)),
    "rgb": lambda: rand(1, 3, 360, 480), "rgb_cl": lambda: nhwc(rand(1, 3, 360, 480)),
    "u8": lambda: randint(256, (1, 3, 480, 640), dtype=torch.uint8),
    "u8_cl": lambda: nhwc(randint(256, (1, 3, 480, 640), dtype=torch.uint8)),
    "volume": lambda: randn(1, 16, 16, 24, 24), "grid": lambda: rand(1, 224, 224, 2) * 2 - 1,
    "sequence": lambda: randn(1, 128, 1000), "audio": lambda: randn(2, 48_000),
    "window": lambda: torch.hann_window(400), "gain": lambda: rand(64) + 0.5,
    "k1d": lambda: randn(128, 128, 3), "k1d_depth": lambda: randn(128, 1, 31),
    "k2d": lambda: randn(32, 64, 3, 3), "k2d_group": lambda: randn(64, 8, 3, 3),
    "k2d_depth": lambda: randn(64, 1, 7, 7), "k2d_up": lambda: randn(64, 16, 4, 4),
    "k3d": lambda: randn(16, 16, 3, 3, 3), "heads": lambda: randn(1, 8, 256, 64),
    "square": lambda: randn(256, 256), "square64": lambda: randn(256, 256).double(),
    "square16": lambda: randn(96, 96).half(), "square_bf16": lambda: randn(96, 96).bfloat16(),
    "square_int": lambda: randint(100, (128, 128)), "tiny": lambda: randn(4096, 4, 4),
    "spd": lambda: torch.cov(randn(192, 1000)), "spds": lambda: torch.eye(3) + rand(2000, 3, 3) / 4,
}  # fmt: skip

CASES = [
    # Reductions
    "mat.sum(0)", "mat.sum(1)", "mat_t.sum(1)", "points.sum(0)", "points.mean(1)",
    "maps.mean([2, 3])", "maps_cl.mean([2, 3])", "mat.amax(0)", "mat.max(1)", "mat.argmax(0)",
    "maps.argmax(1)", "mat.var(1)", "mat_t.std(1)", "mat.logsumexp(1)", "mask.any(0)",
    "mask.sum(1)", "f16.sum(1)", "torch.linalg.vector_norm(points, 2, 1)",
    # Sorting and searching
    "small.sort(1)", "small_t.sort(0)", "vec.argsort()", "mat.topk(5)", "vec.topk(1000)",
    "small.median(1)", "torch.unique(ids, return_inverse=True)", "torch.bincount(ints.flatten())",
    "torch.bucketize(small, edges)", "torch.histc(mat, 64, -2, 2)",
    # Indexing
    "mat[rows]", "mat_t[rows]", "mat[:, rows]", "mat[ids, ids]", "mat.index_select(1, rows)",
    "unit.gather(1, ints)", "unit.scatter_add(1, ints, unit)",
    "mat.index_put([ids, ids], vec, True)",
    "unit.scatter_reduce(1, ints, unit, 'amax')", "mat.index_add(0, rows[:768], mat)", "mat[mask]",
    "mask.nonzero()", "mat.masked_fill(mask, 0.0)", "torch.where(mask, mat, mat_t)",
    "F.embedding_bag(rows, mat, offsets)", "F.one_hot(rows, 768)",
    # Moving
    "torch.cat([mat, mat], 1)", "torch.cat([maps_cl, maps_cl], 1)", "torch.stack([unit, unit], -1)",
    "F.pad(maps, [1, 1, 1, 1])", "F.pad(maps_cl, [2, 2, 2, 2], 'reflect')", "mat.roll(7, 1)",
    "mat.flip(1)", "u8_cl.flip(1)", "unit.repeat_interleave(3, 1)", "F.pixel_shuffle(maps, 2)",
    "F.unfold(rgb, 8, stride=8)", "mat.tril()",
    # Scans
    "mat.cumsum(0)", "mat.cumsum(1)", "ints.cumsum(1)", "unit.cummax(1)",
    # Resizing and sampling
    "F.interpolate(maps, scale_factor=2.0)", "F.interpolate(maps_cl, scale_factor=2.0)",
    "F.interpolate(rgb, [224, 224], mode='bilinear')",
    "F.interpolate(rgb, [224, 224], mode='area')",
    "F.interpolate(maps_cl, [80, 80], mode='bilinear')",
    "F.interpolate(rgb_cl, [224, 224], mode='bicubic')",
    "F.interpolate(rgb, [224, 224], mode='bilinear', antialias=True)",
    "F.interpolate(u8, [224, 224], mode='nearest-exact')",
    "F.interpolate(u8, [224, 224], mode='bilinear')",
    "F.interpolate(u8_cl, [224, 224], mode='bicubic', antialias=True)",
    "F.interpolate(sequence, [2500], mode='linear')",
    "F.interpolate(volume, [24, 36, 36], mode='trilinear')",
    "F.grid_sample(rgb, grid)", "F.grid_sample(rgb_cl, grid, 'bicubic', 'border')",
    # Pooling
    "F.max_pool2d(maps, 3, 2, 1)", "F.max_pool2d(maps_cl, 3, 2, 1)", "F.avg_pool2d(maps, 2)",
    "F.adaptive_avg_pool2d(maps_cl, 7)", "F.max_pool1d(sequence, 3, 1)", "F.avg_pool3d(volume, 2)",
    # Convolutions, with weights that are arguments
    "F.conv1d(sequence, k1d, dilation=4)", "F.conv1d(sequence, k1d_depth, groups=128)",
    "F.conv2d(maps, k2d, dilation=2)", "F.conv2d(maps_cl, k2d_group, padding=1, groups=8)",
    "F.conv2d(maps, k2d_depth, padding=3, groups=64)", "F.conv3d(volume, k3d, padding=1)",
    "F.conv_transpose1d(sequence, k1d, stride=2)", "F.conv_transpose2d(maps, k2d_up, stride=2)",
    # Products
    "square @ square.t()", "square64 @ square64", "square16 @ square16", "square_int @ square_int",
    "square_bf16 @ square_bf16", "torch.bmm(tiny, tiny)", "mat_t @ mat[0]",
    "torch.einsum('bhid,bhjd->bhij', heads, heads)", "torch.cdist(square, square + 1)",
    "F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)",
    # Fourier transforms
    "torch.fft.rfft(unit)", "torch.fft.fft2(square)", "torch.fft.rfft(audio)",
    "torch.stft(audio, 400, 160, window=window, return_complex=True)",
    # Norms
    "F.layer_norm(mat, [1000])", "F.group_norm(maps_cl, 8, gain, gain)", "F.instance_norm(maps)",
    "F.batch_norm(maps, gain, gain, gain, gain)", "mat.softmax(1)", "maps.softmax(1)",
    "mat_t.log_softmax(1)", "bf16.softmax(1)",
    # Elementwise and special functions
    "mat + mat_t", "f16 * f16", "F.gelu(mat)", "unit.pow(2.2)", "torch.atan2(unit, unit.flip(0))",
    "f64.exp()", "f64.tanh()", "unit.lgamma()", "unit.erfinv()", "ints % 7", "unit.acos()",
    # Random numbers
    "torch.rand_like(unit)", "torch.randn_like(unit)", "torch.bernoulli(unit)",
    "torch.multinomial(unit[:32], 1)", "torch.randperm(vec.numel())",
    # Linear algebra
    "torch.linalg.cholesky(spd)", "torch.linalg.solve(spd, spd + 1)", "torch.linalg.inv(spds)",
    "torch.linalg.eigvalsh(spd)", "torch.linalg.svdvals(spd)",
    # Creation and casts
    "torch.full_like(mat, 2.0)", "torch.arange(mat.numel())", "torch.linspace(0, 1, mat.numel())",
    "mat.half()", "bf16.float()", "u8.float()", "mat.long()", "maps_cl.contiguous()",
]  # fmt: skip

# A wider sample of the same kinds: other dtypes, other dims and rarer functions.
INPUTS |= {
    "unit64": lambda: rand(128, 1000).double() * 0.98 + 0.01,
    "unit32": lambda: rand(128, 1000) * 0.98 + 0.01,
    "c64": lambda: randn(128, 500, dtype=torch.complex64),
    "c128": lambda: randn(128, 500, dtype=torch.complex128),
    "i32": lambda: randint(1000, (256, 1000), dtype=torch.int32),
    "octets": lambda: randint(256, (768, 1000), dtype=torch.uint8),
    "i16": lambda: randint(1000, (256, 1000), dtype=torch.int16),
    "i8": lambda: randint(100, (768, 1000), dtype=torch.int8),
    "maps64": lambda: randn(2, 16, 56, 56).double(),
    "square_complex": lambda: randn(96, 96, dtype=torch.complex64),
    "tiny64": lambda: randn(4096, 3, 3).double(),
    "wide_ids": lambda: randint(1 << 30, (40000,)),
    "volume_grid": lambda: rand(1, 12, 16, 16, 3) * 2 - 1,
}
FUNCTIONS = """exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh
    atanh erf erfc erfinv sigmoid logit lgamma digamma sqrt rsqrt sinc frac i0 round"""
ACTIVATIONS = "gelu silu softplus mish elu hardswish logsigmoid softshrink hardshrink"
MORE_CASES = [
    *(f"{x}.{name}()" for name in FUNCTIONS.split() for x in ("unit32", "unit64")),
    *(f"F.{name}(f64)" for name in ACTIVATIONS.split()),
    "F.softshrink(unit)", "F.hardshrink(unit)", "(unit32+1).acosh()", "(unit64+1).acosh()",
    "unit64.pow(2.2)", "unit64.pow(unit64)", "unit32.pow(unit32)", "torch.pow(2.0, unit32)",
    "unit32.pow(4)", "unit64.pow(5)", "unit64.pow(-2)", "torch.atan2(unit64, unit64 - 0.5)",
    "torch.hypot(unit32, unit32)", "torch.logaddexp(unit32, unit32 * 2)",
    "torch.xlogy(unit32, unit32)", "torch.copysign(unit32, unit32 - 0.5)",
    "torch.fmod(unit32, 0.3)", "unit32 % 0.3", "unit32 // 0.3", "torch.special.ndtr(unit32)",
    "torch.special.ndtri(unit32)", "torch.special.entr(unit32)", "torch.special.erfcx(unit32)",
    "torch.special.log_ndtr(unit32)", "torch.special.i0e(unit32)", "torch.special.i1(unit32)",
    "torch.special.polygamma(1, unit32)", "torch.fmax(unit32, unit32 * 2)",
    "torch.heaviside(unit32, unit32)", "unit32.round(decimals=2)", "torch.isclose(unit32, unit32)",
    "torch.signbit(unit32)", "c64 * c64", "c64 + c64", "c64 * 2.0", "c64 / (c64 + 3)", "c64.abs()",
    "c64.angle()", "c64.exp()", "c64.log()", "c64.sqrt()", "c64.pow(2)", "c64.conj() * c64",
    "torch.polar(unit32, unit32)", "torch.complex(unit32, unit32)", "c64.sum(1)", "c64.sum(0)",
    "c64.real.contiguous()", "c128 * c128", "c128.abs()", "c128.exp()", "c128 + c128",
    "square_complex @ square_complex", "ints // 7", "i32 // 7", "i32 % 7", "i32 * i32", "i32 >> 2",
    "i32.abs()", "i32.neg()", "ints * ints", "ints.float()", "ints.int()", "ints.double()",
    "f64.long()", "f64.float()", "octets + octets", "octets > 7", "octets // 3", "octets >> 1",
    "i8 + i8", "i16 * i16", "mat.to(torch.uint8)", "mat.int()", "mat.to(torch.bfloat16)", "mat > 0",
    "bf16 + bf16", "f16.exp()", "f16 + 1", "ints.sum(0)", "ints.sum(1)", "ints.sum()", "i32.sum(1)",
    "i32.sum(0)", "octets.sum(1)", "octets.sum(0)", "octets.amax(1)", "octets.max(0)",
    "ints.amax(1)", "ints.argmax(1)", "ints.prod(1)", "i32.amin(0)", "mask.all(1)", "mask.any()",
    "torch.count_nonzero(mat, 1)", "f64.sum(0)", "f64.sum(1)", "f64.var(1)", "f64.amax(1)",
    "f64.argmax(1)", "f64.softmax(1)", "f64.log_softmax(0)", "f64.logsumexp(1)",
    "F.layer_norm(f64, [1000])", "bf16.sum(0)", "bf16.mean(1)", "f16.amax(1)",
    "F.layer_norm(bf16, [1000])", "mat[:, ::2].sum(1)", "mat[::2, ::3].amax(0)", "mat.prod(1)",
    "mat.nansum(1)", "mat.var(0)", "mat.norm()", "mat.norm(1, 0)", "torch.aminmax(mat)",
    "mat.argmin(1)", "mat.argmax()", "points.amax(0)", "points.argmax(1)", "F.normalize(points)",
    "mat.softmax(0)", "points.softmax(1)", "unit.cumprod(1)", "unit.cummin(0)",
    "unit.logcumsumexp(1)", "f64.cumsum(1)", "vec.cumsum(0)", "ints.cumsum(0)", "vec.sort()",
    "wide_ids.sort()", "ints[:64].sort(dim=1, stable=True)", "f64[:64].sort(1)", "points.sort(1)",
    "small.kthvalue(10, 1)", "vec.median()", "small.topk(100, 1)", "small.topk(3, 0)",
    "torch.quantile(small, 0.3, 1)", "ints[:64].mode(1)[0]", "torch.searchsorted(edges, vec)",
    "torch.unique(wide_ids)", "torch.unique_consecutive(ids)", "torch.isin(ids, rows)",
    "torch.bincount(ids, vec)", "mat.index_select(0, rows)", "vec[ids]", "points[ids]",
    "vec.index_select(0, ids)", "mat.take(ids)", "mat.gather(0, ints % 768)",
    "unit.take_along_dim(ints, 1)", "vec.index_add(0, ids, vec)",
    "points.index_add(0, ids, points[:40000])", "vec.scatter_add(0, ids, vec)",
    "mat.index_fill(1, rows, 0.0)", "mat.masked_select(mask)", "mat.masked_scatter(mask, mat)",
    "mat.index_put([mask], mat[0, 0])", "F.embedding(rows, mat)", "torch.where(mask)",
    "mat.flip(0)", "maps.flip([2, 3])", "maps_cl.flip(3)", "torch.rot90(mat)", "mat.repeat(2, 1)",
    "torch.stack([mat, mat])", "torch.cat([points, points], 1)",
    "F.pad(maps, [2, 2, 2, 2], 'replicate')", "F.pad(maps, [2, 2, 2, 2], 'circular')",
    "F.pixel_unshuffle(maps, 2)",
    "F.fold(mat[:192].unsqueeze(0)[:, :, :900], [240, 240], 8, stride=8)", "torch.diff(mat)",
    "u8.permute(0, 2, 3, 1).contiguous()", "u8_cl.contiguous()", "u8_cl.float() / 255",
    "F.interpolate(u8_cl, [224, 224], mode='bilinear')",
    "F.interpolate(u8_cl, [224, 224], mode='bilinear', antialias=True)",
    "F.interpolate(u8, [224, 224], mode='bicubic')",
    "F.interpolate(u8_cl, [224, 224], mode='nearest')",
    "F.interpolate(u8_cl, [720, 960], mode='bilinear')",
    "F.interpolate(rgb, [720, 960], mode='bicubic')",
    "F.interpolate(rgb_cl, [224, 224], mode='bilinear')",
    "F.interpolate(maps64, [80, 80], mode='bilinear')", "F.grid_sample(rgb, grid, 'nearest')",
    "F.grid_sample(rgb, grid, 'bilinear', 'reflection')",
    "F.grid_sample(maps[:1], grid[:, :56, :56])", "F.grid_sample(volume, volume_grid)",
    "F.avg_pool1d(sequence, 3, 1)", "F.max_pool1d(sequence, 2)", "F.max_pool1d(sequence, 9, 1, 4)",
    "F.max_pool3d(volume, 2)", "F.adaptive_max_pool2d(maps, [7, 7])", "F.max_pool2d(maps64, 2)",
    "F.conv2d(maps64, maps64[0, :, :3, :3].expand(16, 16, 3, 3))", "torch.fft.fft(c64)",
    "torch.fft.irfft(c64)", "torch.fft.fft(c128)", "torch.fft.rfft(f64)",
    "torch.fft.rfft(unit, dim=0)", "torch.fft.rfft2(maps)", "torch.fft.rfft(unit[:, :997])",
    "torch.fft.fft(vec)", "torch.fft.rfft(mat[:, :512])", "torch.fft.fftn(volume)",
    "torch.bmm(tiny64, tiny64)", "tiny @ tiny[:, :, :1]",
    "torch.linalg.cross(points, points.flip(0))", "torch.outer(edges, edges)",
    "points @ points[:3]", "torch.rand_like(f64)", "torch.randn_like(f64)",
    "torch.randint_like(ints, 100)", "torch.empty_like(unit).exponential_()",
    "F.dropout(unit, 0.3, True)", "torch.poisson(unit32)", "torch.multinomial(unit[:32], 50, True)",
    "torch.arange(0, 1, 1 / unit.numel())", "torch.logspace(0, 1, unit.numel())",
    "torch.eye(mat.size(0))", "torch.zeros_like(mat)", "torch.hann_window(vec.numel())",
    "torch.tril_indices(small.size(1), 500)",
    "F.max_pool2d_with_indices(maps_cl, 3, 2, 1)", "F.adaptive_max_pool2d(maps_cl, [1, 1])",
    "F.adaptive_max_pool1d(sequence, [10])", "F.avg_pool2d(maps64, 2)", "F.max_pool2d(u8, 2)",
    "F.local_response_norm(maps, 5)", "F.grid_sample(rgb_cl, grid)",
    "F.grid_sample(maps_cl[:1], grid[:, :56, :56])",
    "F.interpolate(maps_cl, scale_factor=0.5, mode='bilinear')",
    "F.conv2d(rgb[:, :1], k2d_depth[:1, :, :3, :3])",
    "F.conv_transpose2d(maps, k2d_depth[:, :, :4, :4], stride=2, groups=64)",
    "F.conv_transpose2d(maps, k2d_up[:, :8], stride=2, groups=8)",
    "F.conv1d(audio.unsqueeze(1), window.view(1, 1, -1))", "f16 @ f16[0]", "vec @ vec",
    "torch.addr(square, edges, edges)", "torch.bmm(c64.view(-1, 2, 2), c64.view(-1, 2, 2))",
    "torch.linalg.svdvals(spds)", "F.pdist(square)", "mat.view(-1, 1024).sum(0)", "mat.nansum(0)",
    "mat.prod(0)", "ints.prod(0)", "c64.prod(0)", "mat.norm(3, 1)",
    "torch.linalg.vector_norm(f64, 2, 1)", "volume.sum([1, 3])", "maps_cl.sum(1)", "f16.sum(0)",
    "f16.amax(0)", "mat[:, 1::3].mean(0)", "i32.cumsum(1)", "mask.cumsum(1)",
    "torch.unique(octets)", "torch.bincount(octets.flatten())", "torch.histogram(vec, 100)",
    "f16.topk(5)[0]", "small.median(0)", "mat.index_reduce(0, rows[:768], mat, 'amax')",
    "f64.scatter_add(1, ints, f64)", "F.channel_shuffle(maps_cl, 4)", "F.pixel_shuffle(maps_cl, 2)",
    "torch.fft.rfft(f64.view(-1, 512))", "torch.fft.rfft(mat.view(-1, 16))",
    "torch.fft.rfft(mat.view(-1, 2048))", "torch.nextafter(unit32, unit32 * 2)",
    "torch.frexp(unit32)", "torch.logaddexp2(unit32, unit32 * 2)", "torch.special.i1e(unit32)",
    "torch.special.modified_bessel_k0(unit32)", "torch.special.bessel_j0(unit32)",
    "torch.special.legendre_polynomial_p(unit32, 5)", "c64.sgn()", "c64.reciprocal()", "c64.pow(3)",
    "c64 == c64", "i8.abs()", "i16 >> 3", "torch.gcd(i32, i32 + 6)", "F.hardtanh(f16)",
    "F.prelu(maps, gain)", "mat - mat[:, :1]", "mat.to(torch.int16)",
    "torch.bartlett_window(vec.numel())",
]  # fmt: skip
