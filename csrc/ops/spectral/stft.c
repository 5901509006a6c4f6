/* The short-time Fourier transform and its inverse. */
#include "ops/spectral/transform.h"

/* Arguments 1 to 4 of every schema here. */
typedef struct framing {
    int64_t size, hop;
    tl_value window; /* padded to `size`; None if it would be all ones */
} framing;

static tl_status read_framing(tl_call *call, framing *frames) {
    int64_t size = tl_arg_int(call, 1), width = tl_arg_int_or(call, 3, size);
    *frames = (framing){size, tl_arg_int_or(call, 2, size / 4), call->args[4]};
    TL_REQUIRE(call, size > 0 && frames->hop > 0, "expected n_fft and hop_length to be positive");
    TL_REQUIRE(call, width > 0 && width <= size, "expected 0 < win_length <= n_fft");
    TL_REQUIRE(call,
               !tl_has_arg(call, 4) ||
                   (tl_arg_layout(call, 4)->rank == 1 && tl_arg_layout(call, 4)->sizes[0] == width),
               "expected a 1D window tensor of size equal to win_length");
    if (width == size) return TL_OK;
    if (!tl_has_arg(call, 4))
        frames->window = TL_DO(call, "ones", TL_INTS(call, width),
                               tl_int(tl_dtype_real(tl_arg_layout(call, 0)->dtype)));
    int64_t left = (size - width) / 2;
    frames->window =
        TL_DO(call, "constant_pad_nd", frames->window, TL_INTS(call, left, size - width - left));
    return call->status;
}

/* A row's variant: the position of `normalized`, which `onesided` and `return_complex` follow. */
enum { PLAIN = 5, CENTERED = 7 };

static tl_status run_stft(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int options = call->op->variant;
    bool centers = options == CENTERED && tl_arg_bool(call, 5);
    TL_REQUIRE(call, tl_dtype_is_inexact(input->dtype) && (input->rank == 1 || input->rank == 2),
               "expected a 1D or 2D tensor of floating point or complex values");
    TL_REQUIRE(call, !centers || !tl_has_arg(call, options + 3),
               "align_to_window should only be set when center is false");
    framing frames;
    TL_TRY(read_framing(call, &frames));
    tl_value signal = input->rank == 1 ? tl_unsqueezed(call, call->args[0], 0) : call->args[0];
    if (centers)
        signal = TL_DO(call, "pad", signal, TL_INTS(call, frames.size / 2, frames.size / 2),
                       call->args[6]);
    TL_TRY(call->status);
    TL_REQUIRE(call, frames.size <= signal.tensor->layout.sizes[1],
               "expected n_fft to be at most the signal's length");
    if (tl_arg_bool(call, options + 3)) {
        int64_t margin = (frames.size - tl_arg_int_or(call, 3, frames.size)) / 2;
        signal = TL_DO(call, "pad", signal, TL_INTS(call, margin, margin),
                       options == CENTERED ? call->args[6] : tl_make_string(call, "constant"));
    }
    tl_value pieces =
        TL_DO(call, "unfold", signal, tl_int(1), tl_int(frames.size), tl_int(frames.hop));
    if (!tl_is_none(frames.window)) pieces = tl_times(call, pieces, frames.window);
    TL_TRY(call->status);
    bool is_complex = tl_dtype_is_complex(pieces.tensor->layout.dtype);
    TL_REQUIRE(call, is_complex || tl_has_arg(call, options + 2),
               "the return_complex parameter must be given for real inputs");
    tl_transform transform = {.kind = is_complex ? TL_FFT_COMPLEX : TL_FFT_FROM_REAL,
                              .scaling =
                                  tl_arg_bool(call, options) ? TL_BY_ROOT_OF_LENGTH : TL_UNSCALED,
                              .count = 1,
                              .dims = {2},
                              .onesided = tl_arg_int_or(call, options + 1, !is_complex)};
    TL_REQUIRE(call, !is_complex || !transform.onesided,
               "cannot have onesided output if window or input is complex");
    tl_value spectrum = tl_transposed(call, tl_fourier(call, pieces, &transform));
    if (input->rank == 1) spectrum = TL_DO(call, "squeeze.dim", spectrum, tl_int(0));
    return tl_return(call, tl_arg_int_or(call, options + 2, true)
                               ? spectrum
                               : TL_DO(call, "view_as_real", spectrum));
}

/* Sums frames of shape (batch, count, size) that start `hop` apart. Cut into columns of one hop, no
 * two frames overlap within a column. */
static tl_value overlap_add(tl_call *call, tl_value pieces, const framing *frames, int64_t length) {
    if (call->status != TL_OK) return pieces;
    const tl_layout *layout = &pieces.tensor->layout;
    tl_value signal =
        TL_DO(call, "zeros", TL_INTS(call, layout->sizes[0], length), tl_int(layout->dtype));
    size_t mark = tl_mark(call);
    for (int64_t at = 0; at < frames->size && call->status == TL_OK; at += frames->hop) {
        int64_t width = TL_MIN(frames->hop, frames->size - at);
        tl_value reach = tl_slice_along(call, signal, 1, at, at + width + length - frames->size);
        TL_DO(call, "add_.Tensor",
              TL_DO(call, "unfold", reach, tl_int(1), tl_int(width), tl_int(frames->hop)),
              tl_slice_along(call, pieces, 2, at, at + width));
        tl_release_to_mark(call, mark);
    }
    return signal;
}

static tl_status run_istft(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_REQUIRE(call,
               tl_dtype_is_complex(input->dtype) && (input->rank == 2 || input->rank == 3) &&
                   tl_numel(input) > 0,
               "expected a complex tensor with 2 or 3 dimensions that is not empty");
    framing frames;
    TL_TRY(read_framing(call, &frames));
    int64_t bins = input->sizes[input->rank - 2], count = input->sizes[input->rank - 1], covered;
    bool centered = tl_arg_bool(call, 5), onesided = tl_arg_int_or(call, 7, bins != frames.size);
    bool is_complex = tl_arg_bool(call, 9);
    TL_REQUIRE(call, bins == (onesided ? frames.size / 2 + 1 : frames.size),
               "the frequency dimension does not match n_fft");
    TL_REQUIRE(call, frames.hop <= tl_arg_int_or(call, 3, frames.size),
               "expected 0 < hop_length <= win_length");
    TL_REQUIRE(call,
               tl_checked_mul(frames.hop, count - 1, &covered) &&
                   tl_checked_add(covered, frames.size, &covered),
               "the signal is too long");
    if (tl_is_none(frames.window))
        frames.window =
            TL_DO(call, "ones", TL_INTS(call, frames.size), tl_int(tl_dtype_real(input->dtype)));
    TL_REQUIRE(call,
               is_complex ? !onesided : !tl_dtype_is_complex(frames.window.tensor->layout.dtype),
               "return_complex does not agree with onesided and the window");
    tl_value spectrum = tl_transposed(call, input->rank == 2 ? tl_unsqueezed(call, call->args[0], 0)
                                                             : call->args[0]);
    tl_transform transform = {.kind = is_complex ? TL_FFT_COMPLEX : TL_FFT_TO_REAL,
                              .inverse = true,
                              .scaling = tl_arg_bool(call, 6) ? TL_BY_ROOT_OF_LENGTH : TL_BY_LENGTH,
                              .count = 1,
                              .dims = {2},
                              .length = frames.size};
    tl_value pieces = tl_times(call, tl_fourier(call, spectrum, &transform), frames.window);
    tl_value weights = TL_DO(call, "expand", tl_times(call, frames.window, frames.window),
                             TL_INTS(call, 1, count, frames.size));
    int64_t start = centered ? frames.size / 2 : 0, end = covered - start;
    if (tl_has_arg(call, 8)) end = tl_wrapping_add(start, tl_arg_int(call, 8));
    tl_value signal =
        tl_slice_along(call, overlap_add(call, pieces, &frames, covered), 1, start, end);
    tl_value envelope =
        tl_slice_along(call, overlap_add(call, weights, &frames, covered), 1, start, end);
    bool has_gap = tl_holds_anywhere(call, TL_DO(call, "lt.Scalar",
                                                 TL_DO(call, "min", TL_DO(call, "abs", envelope)),
                                                 tl_float(1e-11)));
    TL_REQUIRE(call, !has_gap, "the overlapped windows add up to zero somewhere");
    signal = tl_over(call, signal, envelope);
    if (input->rank == 2) signal = TL_DO(call, "squeeze.dim", signal, tl_int(0));
    return tl_return(call, end > covered ? TL_DO(call, "constant_pad_nd", signal,
                                                 TL_INTS(call, 0, end - covered))
                                         : signal);
}

#define FRAMING                                                                                    \
    "(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
#define OPTIONS                                                                                    \
    "bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor"

static const tl_op rows[] = {
    {TL_DIRECT("aten::stft" FRAMING OPTIONS, TL_PURE, run_stft), .variant = PLAIN},
    {TL_DIRECT("aten::stft.center" FRAMING "bool center=True, str pad_mode=\"reflect\", " OPTIONS,
               TL_PURE, run_stft),
     .variant = CENTERED},
    {TL_DIRECT(
        "aten::istft" FRAMING
        "bool center=True, bool normalized=False, bool? onesided=None, int? length=None, bool return_complex=False) -> Tensor",
        TL_DATA_DEPENDENT, run_istft)},
};
TL_OPERATORS(stft, rows);
