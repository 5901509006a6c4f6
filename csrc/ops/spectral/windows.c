/* Window functions. */
#include <math.h>

#include "dispatch/op.h"
#include "kernels/apply.h"
#include "kernels/move.h"
#include "kernels/progressions.h"

typedef enum window_kind { BARTLETT, BLACKMAN, HAMMING, HANN, KAISER } window_kind;

enum { OPTION_COUNT = 4, PIECE = 512 };

/* The schema is (length[, periodic[, a[, b]]], options). */
static double argument_or(const tl_call *call, int i, double absent) {
    return i < call->arg_count - OPTION_COUNT ? tl_arg_float(call, i) : absent;
}

/* `count` points of a window from the one at `first`. A symmetric window spans `period` steps. */

static void fill_bartlett(double *points, int64_t first, int64_t count, double period) {
    int64_t steps = (int64_t)period, rising = TL_MAX(TL_MIN(steps / 2 + 1 - first, count), 0);
    tl_progressions()->ramp(points, TL_FLOAT64, rising, 0, 2 / period, first);
    tl_progressions()->ramp(points + rising, TL_FLOAT64, count - rising, 0, -2 / period,
                            first + rising - steps);
}

static void fill_kaiser(double *points, int64_t first, int64_t count, double period, double beta) {
    fill_bartlett(points, first, count, period);
    for (int64_t i = 0; i < count; i++) points[i] = beta * sqrt(points[i] * (2 - points[i]));
    double peak = beta;
    tl_apply_in_place(TL_BESSEL_I0, &peak, 1);
    tl_apply_in_place(TL_BESSEL_I0, points, count);
    for (int64_t i = 0; i < count; i++) points[i] /= peak;
}

/* a - b cos(angle) + c cos(2 angle). */
static void fill_cosines(double *points, int64_t first, int64_t count, double period, double a,
                         double b, double c) {
    tl_progressions()->ramp(points, TL_FLOAT64, count, 0, 2 * M_PI / period, first);
    tl_apply_in_place(TL_COS, points, count);
    for (int64_t i = 0; i < count; i++)
        points[i] = a - b * points[i] + c * (2 * points[i] * points[i] - 1);
}

static void fill_window(const tl_call *call, double *points, int64_t first, int64_t count,
                        double period) {
    switch ((window_kind)call->op->variant) {
    case BARTLETT: fill_bartlett(points, first, count, period); break;
    case BLACKMAN: fill_cosines(points, first, count, period, 0.42, 0.5, 0.08); break;
    case HAMMING:
        fill_cosines(points, first, count, period, argument_or(call, 2, 0.54),
                     argument_or(call, 3, 0.46), 0);
        break;
    case HANN: fill_cosines(points, first, count, period, 0.5, 0.5, 0); break;
    case KAISER: fill_kaiser(points, first, count, period, argument_or(call, 2, 12)); break;
    }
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
        if (length == 1) piece[0] = 1;
        else fill_window(call, piece, at, count, period);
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
