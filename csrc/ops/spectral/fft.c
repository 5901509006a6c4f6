/* torch.fft. */
#include "ops/spectral/transform.h"

/* A row's variant: a tl_fft_kind, and these. */
enum { KIND_MASK = 3, INVERSE = 4 };

/* The dims and their signal lengths, from arguments 2 and 1. A length of -1 in a list is the
 * input's, and is left so. */
static tl_status read_dims(tl_call *call, tl_transform *transform, int64_t *lengths) {
    int rank = tl_arg_layout(call, 0)->rank;
    tl_ints dims = {.count = 1, .at = {call->args[2].i}},
            sizes = {.count = 1, .at = {call->args[1].i}};
    if (call->args[2].tag != TL_TAG_INT) {
        TL_TRY(tl_arg_ints(call, 2, &dims));
        TL_TRY(tl_arg_ints(call, 1, &sizes));
    }
    if (!tl_has_arg(call, 2)) {
        dims.count = tl_has_arg(call, 1) ? sizes.count : rank;
        for (int k = 0; k < dims.count; k++) dims.at[k] = k - dims.count;
    }
    TL_REQUIRE(call, !tl_has_arg(call, 1) || sizes.count == dims.count,
               "dim and shape arguments must have the same length");
    TL_REQUIRE(call, dims.count <= rank, "got %d dims for a tensor with only %d", dims.count, rank);
    uint32_t seen = 0;
    for (int k = 0; k < dims.count; k++) {
        int dim;
        TL_TRY(tl_wrap_dim(dims.at[k], rank, &dim, call->err));
        TL_REQUIRE(call, !(seen >> dim & 1), "FFT dims must be unique");
        seen |= 1U << dim;
        transform->dims[k] = dim;
        lengths[k] = tl_has_arg(call, 1) ? sizes.at[k] : -1;
        TL_REQUIRE(call, lengths[k] > 0 || (lengths[k] == -1 && call->args[1].tag != TL_TAG_INT),
                   "invalid number of data points (%lld) specified", (long long)lengths[k]);
    }
    transform->count = dims.count;
    return TL_OK;
}

static tl_status read_scaling(tl_call *call, tl_transform *transform) {
    const tl_string *name = call->args[3].string;
    bool backward = !tl_has_arg(call, 3) || tl_string_is(name, "backward");
    transform->scaling = backward == transform->inverse ? TL_BY_LENGTH : TL_UNSCALED;
    if (backward || tl_string_is(name, "forward")) return TL_OK;
    TL_REQUIRE(call, tl_string_is(name, "ortho"), "invalid normalization mode");
    transform->scaling = TL_BY_ROOT_OF_LENGTH;
    return TL_OK;
}

/* Cut, or padded with zeros, to the lengths that are not -1. */
static tl_value resized(tl_call *call, tl_value x, const tl_transform *transform,
                        const int64_t *lengths) {
    int64_t padding[2 * TL_MAX_RANK] = {0};
    int rank = x.tensor->layout.rank;
    bool pads = false;
    for (int k = 0; k < transform->count && call->status == TL_OK; k++) {
        int dim = transform->dims[k];
        int64_t missing = lengths[k] < 0 ? 0 : lengths[k] - x.tensor->layout.sizes[dim];
        if (missing < 0) x = tl_slice_along(call, x, dim, 0, lengths[k]);
        if (missing > 0) padding[2 * (rank - dim) - 1] = missing;
        pads |= missing > 0;
    }
    return pads ? TL_DO(call, "constant_pad_nd", x, tl_make_ints(call, padding, 2 * (int64_t)rank))
                : x;
}

static tl_status run_fft(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_transform transform = {.kind = (tl_fft_kind)(call->op->variant & KIND_MASK),
                              .inverse = call->op->variant & INVERSE,
                              .onesided = true};
    int64_t lengths[TL_MAX_RANK];
    TL_TRY(read_dims(call, &transform, lengths));
    TL_TRY(read_scaling(call, &transform));
    int last = transform.count - 1;
    TL_REQUIRE(call, last >= 0 || transform.kind == TL_FFT_COMPLEX,
               "must transform at least one axis");
    if (tl_dtype_is_half(input->dtype)) return tl_raise_for_dtype(call, input->dtype);
    if (transform.kind == TL_FFT_COMPLEX && call->args[2].tag == TL_TAG_INT &&
        !tl_dtype_is_complex(input->dtype)) {
        transform.kind = TL_FFT_FROM_REAL;
        transform.onesided = false;
    }
    if (transform.kind == TL_FFT_TO_REAL) {
        int64_t bins = input->sizes[transform.dims[last]];
        transform.length = lengths[last] < 0 ? tl_wrapping_mul(2, bins - 1) : lengths[last];
        if (lengths[last] > 0) lengths[last] = lengths[last] / 2 + 1;
    }
    tl_dtype dtype = tl_dtype_is_inexact(input->dtype) ? input->dtype : TL_FLOAT32;
    tl_value x = tl_cast(call, call->args[0],
                         transform.kind == TL_FFT_FROM_REAL ? dtype : tl_complex_dtype_for(dtype));
    x = resized(call, x, &transform, lengths);
    /* hfft is the inverse transform of a conjugated copy in PyTorch, which shows in its strides. */
    if (transform.kind == TL_FFT_TO_REAL && !transform.inverse && last == 0) {
        x = TL_DO(call, "conj_physical", x);
        transform.inverse = true;
    }
    /* ihfftn takes two steps in PyTorch, which shows in its strides. */
    if (transform.kind == TL_FFT_FROM_REAL && transform.inverse && last > 0) {
        tl_transform first = transform;
        first.dims[0] = transform.dims[last];
        first.count = 1;
        x = tl_fourier(call, x, &first);
        transform.kind = TL_FFT_COMPLEX;
        transform.count--;
    }
    return tl_return(call, tl_fourier(call, x, &transform));
}

/* The schema is (self, dims, scaling, and one argument that depends on the kind). */
static tl_status run_primitive(tl_call *call) {
    tl_transform transform = {.kind = (tl_fft_kind)call->op->variant,
                              .onesided = tl_arg_bool(call, 3),
                              .length = tl_arg_int(call, 3)};
    transform.inverse = transform.kind == TL_FFT_TO_REAL ||
                        (transform.kind == TL_FFT_COMPLEX && !tl_arg_bool(call, 3));
    int rank = tl_arg_layout(call, 0)->rank;
    const tl_list *dims = tl_arg_list(call, 1);
    uint32_t distinct;
    TL_TRY(tl_arg_dim_set(call, 1, rank, &distinct));
    TL_REQUIRE(call, dims->count <= rank && (dims->count > 0 || transform.kind == TL_FFT_COMPLEX),
               "invalid dims");
    TL_REQUIRE(call, tl_arg_int(call, 2) >= TL_UNSCALED && tl_arg_int(call, 2) <= TL_BY_LENGTH,
               "invalid normalization mode");
    transform.scaling = (tl_fft_scaling)tl_arg_int(call, 2);
    for (; transform.count < dims->count; transform.count++)
        TL_TRY(tl_wrap_dim(dims->items[transform.count].i, rank, &transform.dims[transform.count],
                           call->err));
    return tl_return(call, tl_fourier(call, call->args[0], &transform));
}

static tl_status run_shift(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_ints dims = {.count = input->rank}, shifts;
    for (int d = 0; d < input->rank; d++) dims.at[d] = d;
    if (tl_has_arg(call, 1)) TL_TRY(tl_arg_ints(call, 1, &dims));
    for (int k = 0; k < dims.count; k++) {
        int dim;
        TL_REQUIRE(call, input->rank > 0, "a dimension was specified, but the tensor has none");
        TL_TRY(tl_wrap_dim(dims.at[k], input->rank, &dim, call->err));
        shifts.at[k] =
            input->sizes[dim] / 2 + (call->op->variant == INVERSE ? input->sizes[dim] % 2 : 0);
    }
    return tl_return(call,
                     TL_DO(call, "roll", call->args[0], tl_make_ints(call, shifts.at, dims.count),
                           tl_make_ints(call, dims.at, dims.count)));
}

static tl_status run_frequencies(tl_call *call) {
    int64_t length = tl_arg_int(call, 0);
    bool onesided = call->op->variant == TL_FFT_FROM_REAL;
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, 2, TL_FLOAT32, &dtype));
    TL_REQUIRE(call, tl_dtype_is_float(dtype), "expected a floating point dtype");
    tl_value bins = TL_DO(call, "arange", tl_int(onesided ? length / 2 + 1 : length));
    if (!onesided)
        TL_DO(call, "sub_.Scalar", tl_slice_along(call, bins, 0, length - length / 2, length),
              tl_int(length));
    return tl_return(call, tl_times(call, tl_cast(call, bins, dtype),
                                    tl_float(1 / ((double)length * tl_arg_float(call, 1)))));
}

#define ROW(schema, run, form)                                                                     \
    { TL_DIRECT("aten::" schema " -> Tensor", TL_PURE, run), .variant = (form) }
#define FAMILY(name, form)                                                                         \
    ROW("fft_" name "(Tensor self, SymInt? n=None, int dim=-1, str? norm=None)", run_fft, form),   \
        ROW("fft_" name "2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None)",  \
            run_fft, form),                                                                        \
        ROW("fft_" name "n(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None)",     \
            run_fft, form)
#define SPACING                                                                                    \
    "(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)"

static const tl_op rows[] = {
    FAMILY("fft", TL_FFT_COMPLEX),
    FAMILY("ifft", TL_FFT_COMPLEX | INVERSE),
    FAMILY("rfft", TL_FFT_FROM_REAL),
    FAMILY("ihfft", TL_FFT_FROM_REAL | INVERSE),
    FAMILY("hfft", TL_FFT_TO_REAL),
    FAMILY("irfft", TL_FFT_TO_REAL | INVERSE),
    ROW("_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward)", run_primitive,
        TL_FFT_COMPLEX),
    ROW("_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided)", run_primitive,
        TL_FFT_FROM_REAL),
    ROW("_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size)", run_primitive,
        TL_FFT_TO_REAL),
    ROW("fft_fftshift(Tensor self, int[1]? dim=None)", run_shift, 0),
    ROW("fft_ifftshift(Tensor self, int[1]? dim=None)", run_shift, INVERSE),
    ROW("fft_fftfreq" SPACING, run_frequencies, TL_FFT_COMPLEX),
    ROW("fft_rfftfreq" SPACING, run_frequencies, TL_FFT_FROM_REAL),
};
TL_OPERATORS(fft, rows);
