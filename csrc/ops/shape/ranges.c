/* Evenly spaced numbers. */
#include <math.h>

#include "dispatch/compose.h"
#include "kernels/progressions.h"

typedef struct progression {
    bool is_integral;
    int64_t int_start, int_step;
    double start, step;
} progression;

/* To count int64 steps, PyTorch 2.13 truncates float bounds first. Later versions keep their
 * fractions, and the front end says so by naming another operator. */
enum { OPEN, OPEN_WITH_FRACTIONS, CLOSED };

static tl_status plan_arange(tl_call *call) {
    int given = call->arg_count - 4;
    bool closed = call->op->variant == CLOSED, all_integers = true;
    tl_value start = given > 1 ? call->args[0] : tl_int(0), end = call->args[given > 1];
    tl_value step = given > 2 ? call->args[2] : tl_int(1);
    for (int i = 0; i < given; i++) all_integers &= call->args[i].tag <= TL_TAG_INT;
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, given, all_integers && !closed ? TL_INT64 : TL_FLOAT32,
                                 &dtype));
    if (dtype == TL_BOOL || tl_dtype_is_complex(dtype)) return tl_raise_for_dtype(call, dtype);
    for (int i = 0; i < given; i++)
        TL_TRY(tl_check_number_fits(TL_FLOAT64, call->args[i], call->err));
    if (closed && tl_dtype_is_integer(dtype)) {
        start = tl_int(tl_number_as_int(start));
        end = tl_int(tl_number_as_int(end));
        step = tl_int(tl_number_as_int(step));
    }
    TL_NEW_PLAN(call, progression, plan);
    *plan =
        (progression){tl_dtype_is_integer(dtype), tl_number_as_int(start), tl_number_as_int(step),
                      tl_number_as_float(start), tl_number_as_float(step)};
    double last = tl_number_as_float(end);
    TL_REQUIRE(call, plan->step > 0 || plan->step < 0, "step must be nonzero");
    TL_REQUIRE(call, isfinite(plan->start) && isfinite(last), "the bounds must be finite");
    TL_REQUIRE(call, plan->step > 0 ? last >= plan->start : last <= plan->start,
               "the bounds do not agree with the step's sign");
    double steps = (last - plan->start) / plan->step;
    int64_t count = tl_truncate_to_int(closed ? steps + 1 : ceil(steps)), span;
    bool keeps_fractions = call->op->variant == OPEN_WITH_FRACTIONS && !all_integers;
    if (dtype == TL_INT64 && !closed && !keeps_fractions) {
        TL_REQUIRE(call, plan->int_step != 0, "step must be nonzero");
        bool fits =
            tl_checked_sub(tl_number_as_int(end), plan->int_start, &span) && span != INT64_MIN;
        count = fits ? span / plan->int_step + (span % plan->int_step != 0) : -1;
    }
    TL_REQUIRE(call, count >= 0, "the range is too long");
    tl_contiguous_layout(tl_plan_result(call, 0), dtype, 1, &count);
    return TL_OK;
}

static tl_status run_arange(tl_call *call) {
    const progression plan = *(const progression *)call->plan;
    tl_tensor *result, *given = tl_result_tensor(call, 0);
    tl_dtype dtype = plan.is_integral ? TL_INT64 : tl_dtype_computed(given->layout.dtype);
    TL_TRY(tl_contiguous_result(call, given, dtype, &result));
    int64_t count = result->layout.sizes[0];
    void *data = result->data;
    if (dtype == TL_INT64) tl_progressions()->count(data, count, plan.int_start, plan.int_step);
    else tl_progressions()->ramp(data, dtype, count, plan.start, plan.step, 0);
    return TL_OK;
}

typedef struct spacing {
    double start, end, step;
    int64_t count;
} spacing;

static spacing space_evenly(double start, double end, int64_t count, bool single_precision) {
    if (count <= 1) return (spacing){start, start, 0, count};
    if (single_precision)
        return (spacing){(float)start, (float)end, ((float)end - (float)start) / (float)(count - 1),
                         count};
    return (spacing){start, end, (end - start) / (double)(count - 1), count};
}

/* The first half counts up from the start and the second down from the end, so both are exact. */
static inline double spaced(spacing line, int64_t i) {
    return i < line.count / 2 ? line.start + line.step * (double)i
                              : line.end - line.step * (double)(line.count - 1 - i);
}

enum { LINEAR, LOGARITHMIC };

static tl_status linspace(tl_call *call) {
    bool logarithmic = call->op->variant == LOGARITHMIC;
    tl_value ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = tl_is_tensor(call->args[i]) ? TL_DO(call, "ScalarImplicit", call->args[i])
                                              : call->args[i];
    TL_TRY(call->status);
    bool complex_ends = ends[0].tag == TL_TAG_COMPLEX || ends[1].tag == TL_TAG_COMPLEX;
    int64_t count = tl_arg_int(call, 2);
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, 3 + logarithmic, complex_ends ? TL_COMPLEX64 : TL_FLOAT32,
                                 &dtype));
    TL_REQUIRE(call, count >= 0, "the number of steps must not be negative");
    if ((dtype == TL_BOOL && count > 1) || (complex_ends && !tl_dtype_is_complex(dtype)))
        return tl_raise_for_dtype(call, dtype);
    double start = tl_number_as_float(ends[0]), end = tl_number_as_float(ends[1]);
    if (tl_dtype_is_integer(dtype) && (!logarithmic || count > 1)) {
        for (int i = 0; i < 2 && count > 1; i++)
            TL_TRY(tl_check_number_fits(dtype, ends[i], call->err));
        start = trunc(start);
        end = trunc(end);
    }
    tl_layout layout;
    tl_tensor *result, *exact;
    tl_contiguous_layout(&layout, dtype, 1, &count);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    bool has_parts = tl_dtype_is_complex(dtype), single = dtype == TL_FLOAT32 && !logarithmic;
    spacing reals = space_evenly(start, end, count, single);
    if (!has_parts && !logarithmic) {
        int64_t half = count / 2;
        tl_progressions()->ramp(result->data, dtype, half, reals.start, reals.step, 0);
        if (count > 0)
            tl_progressions()->ramp(result->data + half * tl_dtype_size(dtype), dtype, count - half,
                                    reals.end, reals.step, half + 1 - count);
        return TL_OK;
    }
    TL_TRY(tl_contiguous_result(call, result, has_parts ? TL_COMPLEX128 : TL_FLOAT64, &exact));
    double base = logarithmic ? tl_arg_float(call, 3) : 0, *to = (double *)exact->data;
    spacing imags = space_evenly(tl_number_imag(ends[0]), tl_number_imag(ends[1]), count, false);
    for (int64_t i = 0; i < count; i++) {
        double real = spaced(reals, i);
        if (!has_parts) {
            to[i] = pow(base, real);
            continue;
        }
        double imag = spaced(imags, i);
        if (logarithmic) {
            double turn = base < 0 ? M_PI : 0, angle = imag * log(fabs(base)) + real * turn;
            double magnitude = pow(fabs(base), real) * exp(-imag * turn);
            real = magnitude * cos(angle);
            imag = magnitude * sin(angle);
        }
        to[2 * i] = real;
        to[2 * i + 1] = imag;
    }
    return TL_OK;
}

#define RANGE(head, kind)                                                                                              \
    {                                                                                                                  \
        TL_PLANNED(                                                                                                    \
            head                                                                                                       \
            ", *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor", \
            TL_PURE, plan_arange, run_arange),                                                                         \
            .variant = (kind), TL_FACTS(TL_FIXED_RANK, TL_NAMED_OR_UNKNOWN_DTYPE, .dims = 1)                           \
    }

static const tl_op rows[] = {
    RANGE("aten::arange(Scalar end", OPEN),
    RANGE("aten::arange.start(Scalar start, Scalar end", OPEN),
    RANGE("aten::arange.start_step(Scalar start, Scalar end, Scalar step=1", OPEN),
    RANGE("tl::fractional_arange(Scalar end", OPEN_WITH_FRACTIONS),
    RANGE("tl::fractional_arange.start(Scalar start, Scalar end", OPEN_WITH_FRACTIONS),
    RANGE("tl::fractional_arange.start_step(Scalar start, Scalar end, Scalar step=1",
          OPEN_WITH_FRACTIONS),
    RANGE("aten::range(Scalar start, Scalar end", CLOSED),
    RANGE("aten::range.step(Scalar start, Scalar end, Scalar step=1", CLOSED),
    {TL_DIRECT(
         "aten::linspace(Scalar start, Scalar end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LINEAR},
    {TL_DIRECT(
         "aten::logspace(Scalar start, Scalar end, int steps, float base=10., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LOGARITHMIC},
    {TL_DIRECT(
         "aten::linspace.Tensor_Tensor(Tensor start, Tensor end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LINEAR},
    {TL_DIRECT(
         "aten::logspace.Tensor_Tensor(Tensor start, Tensor end, int steps, float base=10., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LOGARITHMIC},
    {TL_DIRECT(
         "aten::linspace.Tensor_Scalar(Tensor start, Scalar end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LINEAR},
    {TL_DIRECT(
         "aten::logspace.Tensor_Scalar(Tensor start, Scalar end, int steps, float base=10., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LOGARITHMIC},
    {TL_DIRECT(
         "aten::linspace.Scalar_Tensor(Scalar start, Tensor end, int steps, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LINEAR},
    {TL_DIRECT(
         "aten::logspace.Scalar_Tensor(Scalar start, Tensor end, int steps, float base=10., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, linspace),
     .variant = LOGARITHMIC},
};
TL_OPERATORS(ranges, rows);
