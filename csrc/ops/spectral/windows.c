/* Window functions. */
#include <math.h>

#include "dispatch/op.h"
#include "kernels/apply.h"
#include "kernels/move.h"
#include "kernels/progressions.h"

typedef enum window_kind { BARTLETT, BLACKMAN, HAMMING, HANN, KAISER } window_kind;

enum { OPTION_COUNT = 4, PIECE = 512 };

/* The modified Bessel function of order 0, by its power series. */
static double bessel_i0(double x) {
    double term = 1, sum = 1;
    for (int k = 1; term > sum * 0x1p-54; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

/* The schema is (length[, periodic[, a[, b]]], options). */
static double argument_or(const tl_call *call, int i, double absent) {
    return i < call->arg_count - OPTION_COUNT ? tl_arg_float(call, i) : absent;
}

/* `phase` goes from 0 to 1 across a symmetric window, and `wave` is cos(2 pi phase). */
static double window_at(const tl_call *call, double phase, double wave) {
    double offset = 2 * phase - 1;
    switch ((window_kind)call->op->variant) {
    case BARTLETT: return 1 - fabs(offset);
    case BLACKMAN: return 0.42 - 0.5 * wave + 0.08 * (2 * wave * wave - 1);
    case HAMMING: return argument_or(call, 2, 0.54) - argument_or(call, 3, 0.46) * wave;
    case HANN: return 0.5 - 0.5 * wave;
    case KAISER: break;
    }
    double beta = argument_or(call, 2, 12);
    return bessel_i0(beta * sqrt(1 - offset * offset)) / bessel_i0(beta);
}

static tl_status plan_window(tl_call *call) {
    int64_t length = tl_arg_int(call, 0);
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, call->arg_count - OPTION_COUNT, TL_FLOAT32, &dtype));
    TL_REQUIRE(call, tl_dtype_is_float(dtype), "expected a floating point dtype");
    tl_contiguous_layout(tl_plan_result(call, 0), dtype, 1, &length);
    return TL_OK;
}

static tl_status run_window(tl_call *call) {
    tl_tensor *result = tl_result_tensor(call, 0);
    int64_t length = result->layout.sizes[0];
    double period = (double)(length - 1) + argument_or(call, 1, 1);
    tl_dtype dtype = result->layout.dtype;
    for (int64_t at = 0; at < length; at += PIECE) {
        double piece[PIECE];
        int64_t count = TL_MIN(length - at, PIECE);
        tl_progressions()->ramp(piece, TL_FLOAT64, count, 0, 2 * M_PI / period, at);
        tl_apply_in_place(TL_COS, piece, count);
        for (int64_t i = 0; i < count; i++)
            piece[i] = length == 1 ? 1 : window_at(call, (double)(at + i) / period, piece[i]);
        tl_caster()->run(result->data + at * tl_dtype_size(dtype), dtype, piece, TL_FLOAT64, count);
    }
    return TL_OK;
}

#define ROW(name, arguments, kind)                                                                                   \
    {                                                                                                                \
        TL_PLANNED(                                                                                                  \
            "aten::" name "(int window_length, " arguments                                                           \
            "*, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor", \
            TL_PURE, plan_window, run_window),                                                                       \
            .variant = (kind)                                                                                        \
    }
#define WINDOW(name, kind) ROW(name, "", kind), ROW(name ".periodic", "bool periodic, ", kind)

static const tl_op rows[] = {
    WINDOW("bartlett_window", BARTLETT),
    WINDOW("blackman_window", BLACKMAN),
    WINDOW("hann_window", HANN),
    WINDOW("hamming_window", HAMMING),
    ROW("hamming_window.periodic_alpha", "bool periodic, float alpha, ", HAMMING),
    ROW("hamming_window.periodic_alpha_beta", "bool periodic, float alpha, float beta, ", HAMMING),
    WINDOW("kaiser_window", KAISER),
    ROW("kaiser_window.beta", "bool periodic, float beta, ", KAISER),
};
TL_OPERATORS(windows, rows);
