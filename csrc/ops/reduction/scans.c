/* Running totals and running extremes along a dim. */
#include <complex.h>
#include <math.h>

#include "ops/reduction/lines.h"
#include "ops/reduction/reduce.h"

typedef enum scan_kind { SUM, PRODUCT, LOG_SUM, LARGEST, SMALLEST } scan_kind;

enum { GRAIN = 1 << 14 };

typedef struct scan_job {
    tl_lines lines;
    scan_kind kind;
    tl_dtype dtype; /* of the arrays */
    const void *in;
    void *out;
    int64_t *positions;
} scan_job;

static double log_add(double a, double b) {
    if (a == b) return a + M_LN2; /* equal infinities have no difference */
    return a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

static double complex complex_log_add(double complex a, double complex b) {
    double complex high = creal(a) > creal(b) ? a : b, low = creal(a) > creal(b) ? b : a;
    return creal(low) == -INFINITY ? high : high + clog(1 + cexp(low - high));
}

/* Stores `total`, of type `Total`, after `update` has taken in each element `x` of the line. */
#define SCAN(Element, Total, identity, update)                                                     \
    do {                                                                                           \
        Total total = (identity);                                                                  \
        for (int64_t at = start; at < stop; at += step) {                                          \
            Element x = ((const Element *)job->in)[at];                                            \
            total = (update);                                                                      \
            ((Element *)job->out)[at] = (Element)total;                                            \
        }                                                                                          \
    } while (0)

static void accumulate(const scan_job *job, int64_t start, int64_t stop, int64_t step) {
    bool adds = job->kind == SUM;
    if (job->kind == LOG_SUM && job->dtype == TL_COMPLEX128)
        SCAN(double complex, double complex, -INFINITY, complex_log_add(total, x));
    else if (job->kind == LOG_SUM) SCAN(double, double, -INFINITY, log_add(total, x));
    else if (job->dtype == TL_FLOAT32) SCAN(float, double, !adds, adds ? total + x : total * x);
    else if (job->dtype == TL_FLOAT64) SCAN(double, double, !adds, adds ? total + x : total * x);
    else if (job->dtype == TL_INT64)
        SCAN(int64_t, int64_t, !adds, adds ? tl_wrapping_add(total, x) : tl_wrapping_mul(total, x));
    else SCAN(double complex, double complex, !adds, adds ? total + x : total * x);
}

/* Of equals the last wins, and so does the last NaN. */
static void follow_extreme(const scan_job *job, int64_t start, int64_t step) {
    const double *reals = (const double *)job->in + start;
    const int64_t *integers = (const int64_t *)job->in + start;
    bool largest = job->kind == LARGEST;
    for (int64_t i = 0, best = 0; i < job->lines.length; i++) {
        if (job->dtype == TL_FLOAT64) {
            double x = reals[i * step], leader = reals[best * step];
            if (isnan(x) || (largest ? x >= leader : x <= leader)) best = i;
            ((double *)job->out)[start + i * step] = reals[best * step];
        } else {
            int64_t x = integers[i * step], leader = integers[best * step];
            if (largest ? x >= leader : x <= leader) best = i;
            ((int64_t *)job->out)[start + i * step] = integers[best * step];
        }
        job->positions[start + i * step] = best;
    }
}

static void scan_lines(void *context, int64_t begin, int64_t end) {
    const scan_job *job = context;
    int64_t step = job->lines.inner;
    for (int64_t line = begin; line < end; line++) {
        int64_t start = tl_line_start(job->lines, line);
        if (job->kind >= LARGEST) follow_extreme(job, start, step);
        else accumulate(job, start, start + job->lines.length * step, step);
    }
}

static tl_status plan_scan(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    scan_kind kind = (scan_kind)call->op->variant;
    tl_dtype dtype = input->dtype;
    int dim;
    TL_TRY(tl_arg_dim(call, 1, input->rank, &dim));
    if (kind <= PRODUCT)
        TL_TRY(tl_arg_dtype(call, 2, tl_dtype_is_inexact(dtype) ? dtype : TL_INT64, &dtype));
    bool has_kernel = kind <= PRODUCT ? dtype != TL_BOOL
                      : kind == LOG_SUM
                          ? tl_dtype_is_inexact(dtype)
                          : !tl_dtype_is_complex(dtype) && !tl_dtype_is_wide_unsigned(dtype);
    /* PyTorch looks for no kernel when there is nothing to combine. */
    bool is_trivial = kind <= PRODUCT && (input->rank == 0 || tl_numel(input) == 0);
    if (!has_kernel && !is_trivial) return tl_raise_for_dtype(call, dtype);
    TL_NEW_PLAN(call, scan_job, job);
    *job = (scan_job){
        .lines = tl_lines_along(input, dim), .kind = kind, .dtype = tl_widest_dtype(dtype)};
    if (kind <= PRODUCT && tl_dtype_computed(dtype) == TL_FLOAT32) job->dtype = TL_FLOAT32;

    for (int i = 0; i < call->result_count; i++)
        tl_contiguous_layout(tl_plan_result(call, i), i ? TL_INT64 : dtype, input->rank,
                             input->sizes);

    return TL_OK;
}

static tl_status run_scan(tl_call *call) {
    scan_job job = *(scan_job *)call->plan;
    TL_TRY(tl_contiguous_operands(call, job.dtype, &job.in, &job.out));
    if (job.kind >= LARGEST) job.positions = (int64_t *)tl_result_tensor(call, 1)->data;
    tl_for_lines(job.lines.count, job.lines.length, GRAIN, scan_lines, &job);
    return TL_OK;
}

#define ROW(schema, kind)                                                                          \
    {                                                                                              \
        TL_PLANNED("aten::" schema, TL_PURE, plan_scan, run_scan),                                 \
            .variant = (kind), TL_FACTS(TL_SAME_SIZES, TL_UNKNOWN_DTYPE)                           \
    }

static const tl_op rows[] = {
    ROW("cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", SUM),
    ROW("cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", PRODUCT),
    ROW("logcumsumexp(Tensor self, int dim) -> Tensor", LOG_SUM),
    ROW("cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)", LARGEST),
    ROW("cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)", SMALLEST),
};
TL_OPERATORS(scans, rows);
