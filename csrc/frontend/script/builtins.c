#include "frontend/script/builtins.h"

#include <string.h>

#include "base/status.h"

/* clang-format off */

/* Up to version 3, `div` of two integers truncated. The test of `other` comes first, since that is
 * mostly a constant, and the branch then folds away. */
#define OLD_DIVISION(name, parameters, other_is_float, call)                                       \
    "def " name "(self: Tensor, " parameters ") -> Tensor:\n"                                      \
    "  if " other_is_float ":\n"                                                                   \
    "    result = " call ")\n"                                                                     \
    "  else:\n"                                                                                    \
    "    if torch.is_floating_point(self):\n"                                                      \
    "      result = " call ")\n"                                                                   \
    "    else:\n"                                                                                  \
    "      result = " call ", rounding_mode='trunc')\n"                                            \
    "  return result\n"

#define OPTIONS                                                                                    \
    "dtype: Optional[int]=None, layout: Optional[int]=None, device: Optional[Device]=None, "       \
    "pin_memory: Optional[bool]=None"
#define PASS_OPTIONS "dtype=dtype, layout=layout, device=device, pin_memory=pin_memory"

static const char upgraders[] =
    OLD_DIVISION("div_tensor", "other: Tensor", "torch.is_floating_point(other)", "torch.div(self, other")
    OLD_DIVISION("div_scalar", "other: number", "isinstance(other, float)", "torch.div(self, other")
    OLD_DIVISION("div__tensor", "other: Tensor", "torch.is_floating_point(other)", "torch.div_(self, other")
    OLD_DIVISION("div__scalar", "other: number", "isinstance(other, float)", "torch.div_(self, other")
    OLD_DIVISION("div_out", "other: Tensor, out: Tensor",
                 "torch.__or__(torch.is_floating_point(other), torch.is_floating_point(out))",
                 "torch.div(self, other, out=out")
    "def full(size: List[int], value: number, " OPTIONS ") -> Tensor:\n"
    "  if torch.__is__(dtype, None):\n"
    "    result = torch.full(size, float(value), " PASS_OPTIONS ")\n"
    "  else:\n"
    "    result = torch.full(size, value, " PASS_OPTIONS ")\n"
    "  return result\n";

/* `steps` could once be left out. */
#define OLD_SPACE(name, parameters, arguments)                                                     \
    "def " name "(start: number, end: number, steps: Optional[int]=None, " parameters OPTIONS      \
    ", out: Optional[Tensor]=None) -> Tensor:\n"                                                   \
    "  count = 100\n"                                                                              \
    "  if torch.__isnot__(steps, None):\n"                                                         \
    "    count = unchecked_cast(int, steps)\n"                                                     \
    "  if torch.__is__(out, None):\n"                                                              \
    "    result = torch." name "(start, end, count, " arguments PASS_OPTIONS ")\n"                 \
    "  else:\n"                                                                                    \
    "    result = torch." name "(start, end, count, " arguments "out=unchecked_cast(Tensor, out))\n" \
    "  return result\n"

#define LINEAR_MODE(mode, operator)                                                                \
    "  if torch.eq(mode, '" mode "'):\n"                                                           \
    "    result = torch." operator "(input, sizes, corners, factors)\n"
#define BY_RANK(mode, operator, arguments)                                                         \
    "  if torch.eq(mode, '" mode "'):\n"                                                           \
    "    if torch.eq(rank, 1):\n"                                                                  \
    "      result = torch." operator "1d(input, " arguments ")\n"                                  \
    "    if torch.eq(rank, 2):\n"                                                                  \
    "      result = torch." operator "2d(input, " arguments ")\n"                                  \
    "    if torch.eq(rank, 3):\n"                                                                  \
    "      result = torch." operator "3d(input, " arguments ")\n"

#define NUMBER_FIRST(name, result)                                                                 \
    "def " name "(a: Union[int, float, complex], b: Tensor) -> Tensor:\n"                          \
    "  return " result "\n"

/* The transforms of PyTorch 1.7 and before, over the last `dims` dims. They kept a complex number as
 * a pair in one more dim. */
#define OLD_TRANSFORM(name, parameters)                                                            \
    "def " name "(self: Tensor, dims: int, normalized: bool=False" parameters ") -> Tensor:\n"     \
    "  axes = torch.slice([-3, -2, -1], torch.sub(3, dims), 3, 1)\n"                               \
    "  norm : Optional[str] = None\n"                                                              \
    "  if normalized:\n"                                                                           \
    "    norm = 'ortho'\n"
#define COMPLEX_SELF "torch.view_as_complex(torch.contiguous(self))"
#define RETURN_PAIRS(complex) "  return torch.contiguous(torch.view_as_real(" complex "))\n"

static const char aten[] =
    /* PyTorch has these in TorchScript too, and tries them after its operators. */
    NUMBER_FIRST("add", "torch.add(b, a)")
    NUMBER_FIRST("sub", "torch.add(torch.neg(b), a)")
    NUMBER_FIRST("mul", "torch.mul(b, a)")
    NUMBER_FIRST("div", "torch.mul(torch.reciprocal(b), a)")
    NUMBER_FIRST("eq", "torch.eq(b, a)")
    NUMBER_FIRST("ne", "torch.ne(b, a)")
    NUMBER_FIRST("lt", "torch.gt(b, a)")
    NUMBER_FIRST("le", "torch.ge(b, a)")
    NUMBER_FIRST("gt", "torch.lt(b, a)")
    NUMBER_FIRST("ge", "torch.le(b, a)")
    "def floordiv(self: Tensor, other: Union[Tensor, number]) -> Tensor:\n"
    "  if isinstance(other, Tensor):\n"
    "    result = torch.floor_divide(self, unchecked_cast(Tensor, other))\n"
    "  else:\n"
    "    result = torch.floor_divide(self, unchecked_cast(number, other))\n"
    "  return result\n"

    /* Operators and overloads of old versions. */
    "def list_with_default(sizes: List[int], defaults: List[int]) -> List[int]:\n"
    "  return sizes\n"
    "def frobenius_norm(self: Tensor) -> Tensor:\n"
    "  return torch.norm(self, 2)\n"
    "def max_values(self: Tensor, dim: List[int], keepdim: bool=False) -> Tensor:\n"
    "  return torch.amax(self, dim, keepdim)\n"
    "def min_values(self: Tensor, dim: List[int], keepdim: bool=False) -> Tensor:\n"
    "  return torch.amin(self, dim, keepdim)\n"
    "def solve(self: Tensor, A: Tensor) -> Tuple[Tensor, Tensor]:\n"
    "  return (torch.linalg_solve(A, self), (torch.linalg_lu_factor(A))[0])\n"
    "def symeig(self: Tensor, eigenvectors: bool=False, upper: bool=True) -> Tuple[Tensor, Tensor]:\n"
    "  triangle = 'L'\n"
    "  if upper:\n"
    "    triangle = 'U'\n"
    "  values, vectors = torch.linalg_eigh(self, triangle)\n"
    "  if torch.__not__(eigenvectors):\n"
    "    vectors = torch.new_empty(self, [0])\n"
    "  return (values, vectors)\n"
    OLD_TRANSFORM("fft", "") RETURN_PAIRS("torch.fft_fftn(" COMPLEX_SELF ", None, axes, norm)")
    OLD_TRANSFORM("ifft", "") RETURN_PAIRS("torch.fft_ifftn(" COMPLEX_SELF ", None, axes, norm)")
    OLD_TRANSFORM("rfft", ", onesided: bool=True")
    "  if onesided:\n"
    "    spectrum = torch.fft_rfftn(self, None, axes, norm)\n"
    "  else:\n"
    "    spectrum = torch.fft_fftn(self, None, axes, norm)\n"
    RETURN_PAIRS("spectrum")
    OLD_TRANSFORM("irfft", ", onesided: bool=True, signal_sizes: List[int]=[]")
    "  sizes : Optional[List[int]] = None\n"
    "  if torch.gt(torch.len(signal_sizes), 0):\n"
    "    sizes = signal_sizes\n"
    "  if torch.__not__(onesided):\n"
    "    sizes = torch.slice(torch.size(self), torch.sub(-1, dims), -1, 1)\n"
    "  return torch.contiguous(torch.fft_irfftn(" COMPLEX_SELF ", sizes, axes, norm))\n"
    OLD_SPACE("linspace", "", "")
    OLD_SPACE("logspace", "base: float=10., ", "base, ")

    /* What F.interpolate was in scripts up to PyTorch 1.4. */
    "def __interpolate(input: Tensor, size: Union[int, List[int], None],\n"
    "    scale: Union[float, List[float], None], mode: str, align_corners: Optional[bool],\n"
    "    recompute: Optional[bool], antialias: bool) -> Tensor:\n"
    "  rank = torch.sub(torch.dim(input), 2)\n"
    "  if isinstance(size, int):\n"
    "    lengths = torch.mul([unchecked_cast(int, size)], rank)\n"
    "  else:\n"
    "    if torch.__isnot__(size, None):\n"
    "      lengths = unchecked_cast(List[int], size)\n"
    "    else:\n"
    "      lengths = annotate(List[int], [])\n"
    "  sizes : Optional[List[int]] = lengths\n"
    "  factors : Optional[List[float]] = None\n"
    "  if torch.__is__(size, None):\n"
    "    if isinstance(scale, float):\n"
    "      scales = torch.mul([unchecked_cast(float, scale)], rank)\n"
    "    else:\n"
    "      scales = unchecked_cast(List[float], torch._unwrap_optional(scale))\n"
    "    for i in range(rank):\n"
    "      length = torch.size(input, torch.add(i, 2))\n"
    "      torch.append(lengths, torch.floor(torch.mul(length, scales[i])))\n"
    "    if torch.__is__(recompute, False):\n"
    "      sizes, factors = None, scales\n"
    "  corners = torch.__is__(align_corners, True)\n"
    "  result : Optional[Tensor] = None\n"
    BY_RANK("nearest", "upsample_nearest", "sizes, factors")
    BY_RANK("area", "adaptive_avg_pool", "lengths")
    LINEAR_MODE("linear", "upsample_linear1d")
    LINEAR_MODE("bilinear", "upsample_bilinear2d")
    LINEAR_MODE("bicubic", "upsample_bicubic2d")
    LINEAR_MODE("trilinear", "upsample_trilinear3d")
    "  if torch.__is__(result, None):\n"
    "    ops.prim.RaiseException(torch.format('cannot interpolate {} dims in the mode {}', rank, mode))\n"
    "  return unchecked_cast(Tensor, result)\n"

    /* What a model has after it was frozen on a GPU. */
    "def cudnn_convolution_relu(self: Tensor, weight: Tensor, bias: Optional[Tensor],\n"
    "    stride: List[int], padding: List[int], dilation: List[int], groups: int) -> Tensor:\n"
    "  return torch.relu(torch.conv2d(self, weight, bias, stride, padding, dilation, groups))\n"
    "def cudnn_convolution_add_relu(self: Tensor, weight: Tensor, z: Tensor, alpha: Optional[number],\n"
    "    bias: Optional[Tensor], stride: List[int], padding: List[int], dilation: List[int],\n"
    "    groups: int) -> Tensor:\n"
    "  y = torch.conv2d(self, weight, bias, stride, padding, dilation, groups)\n"
    "  if torch.__is__(alpha, None):\n"
    "    y = torch.add(y, z)\n"
    "  else:\n"
    "    y = torch.add(y, z, alpha=unchecked_cast(number, alpha))\n"
    "  return torch.relu(y)\n"
    "def cudnn_convolution(self: Tensor, weight: Tensor, padding: List[int], stride: List[int],\n"
    "    dilation: List[int], groups: int, benchmark: bool, deterministic: bool,\n"
    "    allow_tf32: bool=True) -> Tensor:\n"
    "  return torch.convolution(self, weight, None, stride, padding, dilation, False, [0], groups)\n";

#define BOOL_MASK "torch.to(mask, 11)"
#define OLD_MASKED_FILL(name)                                                                      \
    "def " name "(self: Tensor, mask: Tensor, value: Union[Tensor, number]) -> Tensor:\n"          \
    "  if isinstance(value, Tensor):\n"                                                            \
    "    result = torch." name "(self, " BOOL_MASK ", unchecked_cast(Tensor, value))\n"            \
    "  else:\n"                                                                                    \
    "    result = torch." name "(self, " BOOL_MASK ", unchecked_cast(number, value))\n"            \
    "  return result\n"
#define OLD_MASKED(name, parameters, arguments)                                                    \
    "def " name "(self: Tensor, mask: Tensor" parameters ") -> Tensor:\n"                          \
    "  return torch." name "(self, " BOOL_MASK arguments ")\n"
#define FRAMES                                                                                     \
    "self: Tensor, n_fft: int, hop_length: Optional[int]=None, win_length: Optional[int]=None, "   \
    "window: Optional[Tensor]=None, "
#define PASS_FRAMES "n_fft, hop_length, win_length, window, "

/* Masks could be of bytes, and a spectrogram was of pairs unless complex numbers were asked for. */
static const char before_2_1[] =
    OLD_MASKED_FILL("masked_fill")
    OLD_MASKED_FILL("masked_fill_")
    OLD_MASKED("masked_select", "", "")
    OLD_MASKED("masked_scatter", ", source: Tensor", ", source")
    OLD_MASKED("masked_scatter_", ", source: Tensor", ", source")
    "def stft(" FRAMES "normalized: bool=False, onesided: Optional[bool]=None,\n"
    "    return_complex: Optional[bool]=None) -> Tensor:\n"
    "  if torch.__is__(return_complex, None):\n"
    "    is_complex = torch.is_complex(self)\n"
    "    if torch.__isnot__(window, None):\n"
    "      is_complex = torch.__or__(is_complex, torch.is_complex(unchecked_cast(Tensor, window)))\n"
    "  else:\n"
    "    is_complex = unchecked_cast(bool, return_complex)\n"
    "  return torch.stft(self, " PASS_FRAMES "normalized, onesided, is_complex)\n"
    "def istft(" FRAMES "center: bool=True, normalized: bool=False, onesided: Optional[bool]=None,\n"
    "    length: Optional[int]=None, return_complex: bool=False) -> Tensor:\n"
    "  if torch.__not__(torch.is_complex(self)):\n"
    "    self = " COMPLEX_SELF "\n"
    "  return torch.istft(self, " PASS_FRAMES "center, normalized, onesided, length, return_complex)\n";

static const char prim[] =
    "def shape(self: Tensor) -> List[int]:\n"
    "  return torch.size(self)\n"
    "def StringIndex(string: str, index: int) -> str:\n"
    "  return string[index]\n";

static const char torchvision[] =
    "def _new_empty_tensor_op(input: Tensor, shape: List[int]) -> Tensor:\n"
    "  return torch.new_empty(input, shape)\n"
    "def roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int,\n"
    "    samples: int) -> Tensor:\n"
    "  return ops.torchvision.roi_align(input, rois, scale, height, width, samples, False)\n";

/* optimize_for_mobile packs each linear layer and convolution with the clamp that follows it. */

#define XNNPACK "__torch__.torch.classes.xnnpack"
#define WEIGHT_FIELDS "  weight : Tensor\n  bias : Optional[Tensor]\n"
#define CLAMP_FIELDS "  low : Optional[number]\n  high : Optional[number]\n"

static const char xnnpack_classes[] =
    "class LinearOpContext:\n" WEIGHT_FIELDS CLAMP_FIELDS
    "class Conv2dOpContext:\n" WEIGHT_FIELDS
    "  stride : List[int]\n"
    "  padding : List[int]\n"
    "  dilation : List[int]\n"
    "  groups : int\n" CLAMP_FIELDS
    "class TransposeConv2dOpContext:\n" WEIGHT_FIELDS
    "  stride : List[int]\n"
    "  padding : List[int]\n"
    "  output_padding : List[int]\n"
    "  dilation : List[int]\n"
    "  groups : int\n" CLAMP_FIELDS;

#define PACKED_LAYER(name, class, parameters, assignments, result)                                 \
    "def " name "_clamp_prepack(weight: Tensor, bias: Optional[Tensor]=None, " parameters          \
    "output_min: Optional[number]=None, output_max: Optional[number]=None) -> " XNNPACK class ":\n" \
    "  p = " XNNPACK class ".__new__(" XNNPACK class ")\n"                                         \
    "  p.weight = weight\n"                                                                        \
    "  p.bias = bias\n" assignments                                                                \
    "  p.low = output_min\n"                                                                       \
    "  p.high = output_max\n"                                                                      \
    "  return p\n"                                                                                 \
    "def " name "_clamp_run(x: Tensor, p: " XNNPACK class ") -> Tensor:\n"                         \
    "  y = " result "\n"                                                                           \
    "  if torch.__or__(torch.__isnot__(p.low, None), torch.__isnot__(p.high, None)):\n"            \
    "    y = torch.clamp(y, p.low, p.high)\n"                                                      \
    "  return y\n"
#define SET_WINDOW                                                                                 \
    "  p.stride = stride\n  p.padding = padding\n  p.dilation = dilation\n  p.groups = groups\n"

static const char prepacked[] =
    PACKED_LAYER("linear", ".LinearOpContext", "", "", "torch.linear(x, p.weight, p.bias)")
    PACKED_LAYER("conv2d", ".Conv2dOpContext",
                 "stride: List[int], padding: List[int], dilation: List[int], groups: int, ",
                 SET_WINDOW,
                 "torch.conv2d(x, p.weight, p.bias, p.stride, p.padding, p.dilation, p.groups)")
    PACKED_LAYER("conv2d_transpose", ".TransposeConv2dOpContext",
                 "stride: List[int], padding: List[int], output_padding: List[int], "
                 "dilation: List[int], groups: int, ",
                 SET_WINDOW "  p.output_padding = output_padding\n",
                 "torch.conv_transpose2d(x, p.weight, p.bias, p.stride, p.padding, p.output_padding, "
                 "p.groups, p.dilation)");

/* clang-format on */

const char *tl_builtin_code(const char *qualifier) {
    static const char *const files[][2] = {
        {"upgraders", upgraders},         {"ops.aten", aten},           {"ops.prim", prim},
        {"ops.torchvision", torchvision}, {"ops.prepacked", prepacked}, {XNNPACK, xnnpack_classes},
        {"before_2_1.aten", before_2_1},
    };
    for (size_t i = 0; i < TL_COUNT_OF(files); i++)
        if (!strcmp(files[i][0], qualifier)) return files[i][1];
    return NULL;
}

const char *tl_upgrader_for(const char *overload, int version) {
    static const struct {
        const char *overload;
        int last_version;
        const char *function;
    } changed[] = {
        {"aten::div.Tensor", 3, "upgraders.div_tensor"},
        {"aten::div.Scalar", 3, "upgraders.div_scalar"},
        {"aten::div_.Tensor", 3, "upgraders.div__tensor"},
        {"aten::div_.Scalar", 3, "upgraders.div__scalar"},
        {"aten::div.out", 3, "upgraders.div_out"},
        {"aten::full", 4, "upgraders.full"},
    };
    for (size_t i = 0; i < TL_COUNT_OF(changed); i++)
        if (version <= changed[i].last_version && !strcmp(changed[i].overload, overload))
            return changed[i].function;
    return NULL;
}
