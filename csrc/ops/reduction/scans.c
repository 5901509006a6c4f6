/* Running totals and running extremes along a dim. */
#include <complex.h>
#include <math.h>

#include "kernels/move.h"
#include "ops/reduction/lines.h"
#include "ops/reduction/reduce.h"

typedef enum scan_kind { SUM, PRODUCT, LOG_SUM, LARGEST, SMALLEST } scan_kind;

enum { GRAIN = 1 << 14 };

typedef struct scan_job {
    tl_lines lines;
    scan_kind kind;
    tl_dtype dtype; /* of `out`, which an input of another dtype is first converted into */
    const tl_tensor *in, *out;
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

/* One line is a chain of operations that each wait for the last, so several advance together:
 * `width` lines that start `gap` apart. `update` takes element `x`, number `i` of line `c`, into
 * `total`. `in` may be `out`. */
#define SCAN_TOGETHER(Element, Total, first, update)                                               \
    do {                                                                                           \
        Total totals[MOST];                                                                        \
        for (int64_t c = 0; c < width; c++) totals[c] = (first);                                   \
        for (int64_t i = 0; i < length; i++)                                                       \
            _Pragma("GCC unroll 4") for (int64_t c = 0; c < width; c++) {                          \
                int64_t at = i * step + c * gap;                                                   \
                Element x = in[at];                                                                \
                Total total = totals[c];                                                           \
                totals[c] = total = (update);                                                      \
                out[at] = (Element)total;                                                          \
            }                                                                                      \
    } while (0)

#define ARITHMETIC(Element, Total)                                                                 \
    if (job->kind == SUM) SCAN_TOGETHER(Element, Total, 0, total + (Total)x);                      \
    if (job->kind == PRODUCT) SCAN_TOGETHER(Element, Total, 1, total *(Total)x);

/* Notes the position too. Of equals the last wins, and so does the last NaN. */
#define LEADER(wins)                                                                               \
    (TL_UNLIKELY(isnan((double)x) || (wins)) ? (positions[at] = leaders[c] = i, x)                 \
                                             : (positions[at] = leaders[c], total))

#define ORDERED(Element, Total)                                                                    \
    ARITHMETIC(Element, Total)                                                                     \
    if (job->kind >= LARGEST) {                                                                    \
        int64_t leaders[MOST] = {0}, *positions = job->positions + start;                          \
        if (job->kind == LARGEST)                                                                  \
            SCAN_TOGETHER(Element, Element, in[c * gap], LEADER(x >= total));                      \
        else SCAN_TOGETHER(Element, Element, in[c * gap], LEADER(x <= total));                     \
    }

#define LOGARITHMS(Element, Total)                                                                 \
    SCAN_TOGETHER(Element, Total, -INFINITY,                                                       \
                  _Generic(x, double                                                               \
                           : log_add, default                                                      \
                           : complex_log_add)(total, x));

#define SCAN_OF(name, KINDS, Element, Total, most, width_, step_, gap_)                            \
    static void name(const scan_job *job, const void *from, int64_t start, int64_t lines) {        \
        enum { MOST = (most) };                                                                    \
        const int64_t length = job->lines.length, width = (width_), step = (step_), gap = (gap_);  \
        const Element *in = (const Element *)from + start;                                         \
        Element *out = (Element *)job->out->data + start;                                          \
        (void)lines;                                                                               \
        KINDS(Element, Total)                                                                      \
    }

/* The totals of a few rows stay in registers. */
enum { ROWS = 4 };
typedef void scan_fn(const scan_job *job, const void *from, int64_t start, int64_t lines);
typedef struct scanners {
    scan_fn *row, *rows, *columns;
} scanners;

#define SCANNERS(name, ...)                                                                        \
    SCAN_OF(name##_row, __VA_ARGS__, 1, 1, 1, 0)                                                   \
    SCAN_OF(name##_rows, __VA_ARGS__, ROWS, ROWS, 1, length)                                       \
    SCAN_OF(name##_columns, __VA_ARGS__, TL_MAX_COLUMNS, lines, job->lines.inner, 1)               \
    static const scanners name = {name##_row, name##_rows, name##_columns};
SCANNERS(of_floats, ORDERED, float, double)
SCANNERS(of_doubles, ORDERED, double, double)
SCANNERS(of_integers, ORDERED, int64_t, uint64_t)
SCANNERS(of_complex_floats, ARITHMETIC, float complex, double complex)
SCANNERS(of_complex_doubles, ARITHMETIC, double complex, double complex)
SCANNERS(of_logarithms, LOGARITHMS, double, double)
SCANNERS(of_complex_logarithms, LOGARITHMS, double complex, double complex)

/* An addition of integers leaves no wait to fill, so one row at a time streams best. */
static void add_integer_rows(const scan_job *job, const void *from, int64_t start, int64_t lines) {
    const int64_t length = job->lines.length;
    const uint64_t *in = (const uint64_t *)from + start;
    uint64_t *out = (uint64_t *)job->out->data + start;
    for (; lines > 0; lines--, in += length, out += length) {
        uint64_t total = 0;
        _Pragma("GCC unroll 8") for (int64_t i = 0; i < length; i++) out[i] = total += in[i];
    }
}
static const scanners of_integer_sums = {add_integer_rows, add_integer_rows, of_integers_columns};

static const scanners *scanners_for(const scan_job *job) {
    if (job->kind == LOG_SUM)
        return job->dtype == TL_FLOAT64 ? &of_logarithms : &of_complex_logarithms;
    switch (job->dtype) {
    case TL_FLOAT32: return &of_floats;
    case TL_FLOAT64: return &of_doubles;
    case TL_COMPLEX64: return &of_complex_floats;
    case TL_COMPLEX128: return &of_complex_doubles;
    default: return job->kind == SUM ? &of_integer_sums : &of_integers;
    }
}

static void convert_lines(const scan_job *job, int64_t start, int64_t width) {
    tl_dtype given = job->in->layout.dtype;
    bool one_run = width >= job->lines.inner;
    int64_t runs = one_run ? 1 : job->lines.length,
            count = one_run ? width * job->lines.length : width;
    for (int64_t k = 0; k < runs; k++) {
        int64_t at = start + k * job->lines.inner;
        tl_caster()->run(job->out->data + at * tl_dtype_size(job->dtype), job->dtype,
                         job->in->data + at * tl_dtype_size(given), given, count);
    }
}

static void scan_lines(void *context, int64_t begin, int64_t end) {
    const scan_job *job = context;
    const scanners *scan = scanners_for(job);
    bool converts = job->in->layout.dtype != job->dtype;
    for (int64_t width; begin < end; begin += width) {
        int64_t start = tl_line_start(job->lines, begin);
        bool are_columns = job->lines.inner > 1;
        width = are_columns           ? tl_neighbouring_lines(job->lines, begin, end)
                : end - begin >= ROWS ? ROWS
                                      : 1;
        if (converts) convert_lines(job, start, width);
        (are_columns     ? scan->columns
         : width == ROWS ? scan->rows
                         : scan->row)(job, (converts ? job->out : job->in)->data, start, width);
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
    if (kind != LOG_SUM && tl_dtype_is_inexact(dtype)) job->dtype = tl_dtype_computed(dtype);

    for (int i = 0; i < call->result_count; i++)
        tl_contiguous_layout(tl_plan_result(call, i), i ? TL_INT64 : dtype, input->rank,
                             input->sizes);

    return TL_OK;
}

static tl_status run_scan(tl_call *call) {
    scan_job job = *(scan_job *)call->plan;
    const tl_tensor *input = tl_arg_tensor(call, 0);
    tl_tensor *result = tl_result_tensor(call, 0);
    /* Elements pass through the result's dtype. */
    tl_dtype cast = result->layout.dtype == job.dtype ? input->layout.dtype : result->layout.dtype;
    TL_TRY(tl_contiguous_as(call, input, cast, &job.in));
    TL_TRY(tl_contiguous_result(call, result, job.dtype, &result));
    job.out = result;
    if (job.kind >= LARGEST) job.positions = (int64_t *)tl_result_tensor(call, 1)->data;
    tl_for_lines(job.lines.count, job.lines.length, job.lines.inner > 1 ? 4 * GRAIN : GRAIN,
                 scan_lines, &job);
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
