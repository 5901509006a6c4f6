/* Running totals and running extremes along a dim. */
#include <complex.h>
#include <math.h>

#include "ops/reduction/lines.h"
#include "ops/reduction/reduce.h"
#include "values/copy.h"

typedef enum scan_kind { SUM, PRODUCT, LOG_SUM, LARGEST, SMALLEST } scan_kind;

enum { GRAIN = 1 << 14, PIECE = 256 };

typedef struct scan_job {
    tl_lines lines;
    scan_kind kind;
    tl_dtype dtype; /* of the arithmetic's arrays */
    const tl_tensor *in, *out;
    int64_t *positions;
} scan_job;

/* Consecutive elements of a line, and what the elements before them came to. */
typedef struct piece {
    const void *in;
    void *out;
    int64_t count, step;
    double complex total;
    int64_t integer_total;
    int64_t first, best; /* indices in the line */
    int64_t *positions;  /* of the line */
} piece;

static double log_add(double a, double b) {
    if (a == b) return a + M_LN2; /* equal infinities have no difference */
    return a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

static double complex complex_log_add(double complex a, double complex b) {
    double complex high = creal(a) > creal(b) ? a : b, low = creal(a) > creal(b) ? b : a;
    return creal(low) == -INFINITY ? high : high + clog(1 + cexp(low - high));
}

/* Stores `total`, of type `Total`, after `update` has taken in each element `x` of the piece. */
#define SCAN(Element, Total, carried, update)                                                      \
    do {                                                                                           \
        Total total = (Total)(carried);                                                            \
        for (int64_t i = 0, count = part->count, step = part->step; i < count; i++) {              \
            Element x = ((const Element *)part->in)[i * step];                                     \
            total = (update);                                                                      \
            ((Element *)part->out)[i * step] = (Element)total;                                     \
        }                                                                                          \
        (carried) = total;                                                                         \
    } while (0)

static void accumulate(const scan_job *job, piece *part) {
    bool adds = job->kind == SUM;
    if (job->kind == LOG_SUM && job->dtype == TL_COMPLEX128)
        SCAN(double complex, double complex, part->total, complex_log_add(total, x));
    else if (job->kind == LOG_SUM) SCAN(double, double, part->total, log_add(total, x));
    else if (job->dtype == TL_FLOAT32)
        SCAN(float, double, part->total, adds ? total + x : total *x);
    else if (job->dtype == TL_FLOAT64)
        SCAN(double, double, part->total, adds ? total + x : total *x);
    else if (job->dtype == TL_INT64)
        SCAN(int64_t, int64_t, part->integer_total,
             adds ? tl_wrapping_add(total, x) : tl_wrapping_mul(total, x));
    else SCAN(double complex, double complex, part->total, adds ? total + x : total *x);
}

/* Notes the position of the leader so far, and returns whether element `i` is that. */
static bool leads(const scan_job *job, piece *part, int64_t i, bool wins) {
    int64_t index = part->first + i;
    if (wins || index == 0) part->best = index;
    part->positions[index * job->lines.inner] = part->best;
    return part->best == index;
}

/* Of equals the last wins, and so does the last NaN. */
static void follow_extreme(const scan_job *job, piece *part) {
    bool largest = job->kind == LARGEST;
    if (job->dtype == TL_FLOAT64)
        SCAN(double, double, part->total,
             leads(job, part, i, isnan(x) || (largest ? x >= total : x <= total)) ? x : total);
    else
        SCAN(int64_t, int64_t, part->integer_total,
             leads(job, part, i, largest ? x >= total : x <= total) ? x : total);
}

static void convert(void *to, tl_dtype to_dtype, int64_t to_step, const void *from,
                    tl_dtype from_dtype, int64_t from_step, int64_t count) {
    tl_layout layouts[2];
    tl_contiguous_layout(&layouts[0], to_dtype, 1, &count);
    tl_contiguous_layout(&layouts[1], from_dtype, 1, &count);
    layouts[0].strides[0] = to_step;
    layouts[1].strides[0] = from_step;
    tl_copy_elements(&layouts[0], to, &layouts[1], from);
}

/* A line of another dtype than the arithmetic's is converted a piece at a time. */
static void scan_line(const scan_job *job, int64_t start) {
    tl_dtype given = job->in->layout.dtype, wanted = job->out->layout.dtype;
    int64_t length = job->lines.length, step = job->lines.inner;
    const char *in = job->in->data + start * tl_dtype_size(given);
    char *out = job->out->data + start * tl_dtype_size(wanted);
    void (*scan)(const scan_job *, piece *) = job->kind >= LARGEST ? follow_extreme : accumulate;
    piece part = {in,
                  out,
                  length,
                  step,
                  .total = job->kind == LOG_SUM ? -INFINITY : (double)(job->kind == PRODUCT),
                  .integer_total = job->kind == PRODUCT,
                  .positions = job->positions ? job->positions + start : NULL};
    if (given == job->dtype && wanted == job->dtype) {
        scan(job, &part);
        return;
    }
    tl_element staged[PIECE], converted[PIECE];
    part.in = part.out = converted;
    part.step = 1;
    for (; part.first < length; part.first += PIECE) {
        part.count = TL_MIN(length - part.first, PIECE);
        const char *from = in + part.first * step * tl_dtype_size(given);
        char *to = out + part.first * step * tl_dtype_size(wanted);
        convert(staged, wanted, 1, from, given, step, part.count);
        convert(converted, job->dtype, 1, staged, wanted, 1, part.count);
        scan(job, &part);
        convert(to, wanted, step, converted, job->dtype, 1, part.count);
    }
}

/* One line is a chain of operations that each wait for the last, so several advance together:
 * `width` lines that start `gap` apart. `update` takes element `x`, number `i` of line `c`, into
 * `total`. */
#define SCAN_TOGETHER(Element, Total, first, update)                                               \
    do {                                                                                           \
        const Element *in = (const Element *)job->in->data + start;                                \
        Element *out = (Element *)job->out->data + start;                                          \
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

/* Notes the position too. */
#define LEADER(wins)                                                                               \
    (TL_UNLIKELY(isnan((double)x) || (wins)) ? (positions[at] = leaders[c] = i, x)                 \
                                             : (positions[at] = leaders[c], total))

#define SCAN_OF(name, Element, Total, most)                                                        \
    static inline void name(const scan_job *job, int64_t start, int64_t width, int64_t gap) {      \
        enum { MOST = (most) };                                                                    \
        const int64_t length = job->lines.length, step = job->lines.inner;                         \
        if (job->kind <= PRODUCT) {                                                                \
            if (job->kind == SUM) SCAN_TOGETHER(Element, Total, 0, total + (Total)x);              \
            else SCAN_TOGETHER(Element, Total, 1, total *(Total)x);                                \
            return;                                                                                \
        }                                                                                          \
        int64_t leaders[MOST] = {0}, *positions = job->positions + start;                          \
        if (job->kind == LARGEST)                                                                  \
            SCAN_TOGETHER(Element, Element, in[c * gap], LEADER(x >= total));                      \
        else SCAN_TOGETHER(Element, Element, in[c * gap], LEADER(x <= total));                     \
    }

/* The totals of a few rows stay in registers. */
enum { ROWS = 4 };
#define SCANS_OF(name, Element, Total)                                                             \
    SCAN_OF(name##_rows, Element, Total, ROWS)                                                     \
    SCAN_OF(name##_columns, Element, Total, TL_MAX_COLUMNS)                                        \
    static void name(const scan_job *job, int64_t start, int64_t width) {                          \
        if (job->lines.inner == 1) name##_rows(job, start, ROWS, job->lines.length);               \
        else name##_columns(job, start, width, 1);                                                 \
    }
SCANS_OF(scan_floats, float, double)
SCANS_OF(scan_doubles, double, double)
SCANS_OF(scan_integers, int64_t, uint64_t)

static void scan_lines(void *context, int64_t begin, int64_t end) {
    const scan_job *job = context;
    tl_dtype dtype = job->in->layout.dtype;
    bool is_plain = job->kind != LOG_SUM && dtype == job->out->layout.dtype &&
                    (dtype == TL_FLOAT32 || dtype == TL_FLOAT64 || dtype == TL_INT64);
    for (int64_t width; begin < end; begin += width) {
        int64_t start = tl_line_start(job->lines, begin);
        width = job->lines.inner > 1 ? tl_neighbouring_lines(job->lines, begin, end) : ROWS;
        if (!is_plain || width > end - begin) {
            width = 1;
            scan_line(job, start);
        } else if (dtype == TL_FLOAT32) scan_floats(job, start, width);
        else if (dtype == TL_FLOAT64) scan_doubles(job, start, width);
        else scan_integers(job, start, width);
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
    const tl_tensor *input = tl_arg_tensor(call, 0);
    TL_TRY(tl_contiguous_as(call, input, input->layout.dtype, &job.in));
    job.out = tl_result_tensor(call, 0);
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
