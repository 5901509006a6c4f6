/* softmax and log_softmax. */
#include <math.h>

#include "dispatch/compose.h"
#include "kernels/apply.h"
#include "kernels/folds.h"
#include "ops/reduction/lines.h"

/* A row's variant. */
enum { LOGARITHM = 1, HALF_TO_FLOAT_FLAG = 2 };

enum { GRAIN = 1 << 13 };

typedef struct softmax_job {
    tl_lines lines;
    bool logarithm;
    const void *in;
    void *out;
} softmax_job;

static void float_rows(void *context, int64_t begin, int64_t end) {
    const softmax_job *job = context;
    int64_t length = job->lines.length;
    for (int64_t at = begin * length; at < end * length; at += length)
        (job->logarithm ? tl_rows()->log_softmax : tl_rows()->softmax)(
            (float *)job->out + at, (const float *)job->in + at, length);
}

static void float_columns(void *context, int64_t begin, int64_t end) {
    const softmax_job *job = context;
    while (begin < end) {
        tl_column_block block = tl_column_block_at(job->in, job->lines, begin, end);
        tl_columns()->softmax(&block, job->logarithm,
                              (float *)job->out + tl_line_start(job->lines, begin));
        begin += block.width;
    }
}

static void double_rows(void *context, int64_t begin, int64_t end) {
    const softmax_job *job = context;
    for (int64_t line = begin, length = job->lines.length; line < end; line++) {
        const double *in = (const double *)job->in + line * length;
        double *out = (double *)job->out + line * length, peak;
        tl_folds_of(TL_FLOAT64)->extreme(in, length, false, &peak, NULL);
        double total = tl_fold()->sum_of_exps(in, length, peak, job->logarithm ? NULL : out);
        double factor = job->logarithm ? log(total) : 1 / total;
        for (int64_t i = 0; i < length; i++)
            out[i] = job->logarithm ? in[i] - peak - factor : out[i] * factor;
    }
}

static void double_columns(void *context, int64_t begin, int64_t end) {
    const softmax_job *job = context;
    const int64_t stride = job->lines.inner, span = job->lines.length * stride;
    for (int64_t width; begin < end; begin += width) {
        width = tl_neighbouring_lines(job->lines, begin, end);
        const double *in = (const double *)job->in + tl_line_start(job->lines, begin);
        double *out = (double *)job->out + tl_line_start(job->lines, begin);
        double peaks[TL_MAX_COLUMNS], factors[TL_MAX_COLUMNS];
        for (int64_t c = 0; c < width; c++) peaks[c] = in[c];
        for (int64_t row = 0; row < span; row += stride)
            for (int64_t c = 0; c < width; c++) peaks[c] = TL_MAX(in[row + c], peaks[c]);
        for (int64_t row = 0; row < span; row += stride) {
            for (int64_t c = 0; c < width; c++) out[row + c] = in[row + c] - peaks[c];
            tl_apply_in_place(TL_EXP, out + row, width);
        }
        tl_fold()->sum_column_terms(
            TL_TERM_VALUE, &(tl_column_block){out, job->lines.length, stride, .width = width}, 0,
            factors);
        for (int64_t c = 0; c < width; c++)
            factors[c] = job->logarithm ? log(factors[c]) : 1 / factors[c];
        for (int64_t row = 0; row < span; row += stride)
            for (int64_t c = 0; c < width; c++)
                out[row + c] = job->logarithm ? in[row + c] - peaks[c] - factors[c]
                                              : out[row + c] * factors[c];
    }
}

static tl_status plan_softmax(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_dtype dtype = input->dtype;
    if (call->op->variant & HALF_TO_FLOAT_FLAG)
        TL_REQUIRE(call, !tl_arg_bool(call, 2), "half to float conversion is not supported on CPU");
    else TL_TRY(tl_arg_dtype(call, 2, dtype, &dtype));
    int dim;
    TL_TRY(tl_arg_dim(call, 1, input->rank, &dim));
    if (!tl_dtype_is_float(dtype) && tl_numel(input) > 0) return tl_raise_for_dtype(call, dtype);
    TL_NEW_PLAN(call, tl_lines, lines);
    *lines = tl_lines_along(input, dim);
    tl_contiguous_layout(tl_plan_result(call, 0), dtype, input->rank, input->sizes);
    return TL_OK;
}

static tl_status run_softmax(tl_call *call) {
    softmax_job job = {.lines = *(tl_lines *)call->plan,
                       .logarithm = call->op->variant & LOGARITHM};
    bool is_column = job.lines.inner > 1;
    bool in_double = tl_result_tensor(call, 0)->layout.dtype == TL_FLOAT64 ||
                     (is_column && job.lines.length > INT32_MAX);
    TL_TRY(tl_contiguous_operands(call, in_double ? TL_FLOAT64 : TL_FLOAT32, &job.in, &job.out));
    tl_range_fn *floats = is_column ? float_columns : float_rows;
    tl_range_fn *doubles = is_column ? double_columns : double_rows;
    tl_for_lines(job.lines.count, job.lines.length, is_column ? 4 * GRAIN : GRAIN,
                 in_double ? doubles : floats, &job);
    return TL_OK;
}

/* A line that is all -inf gives zeros. */
static tl_status run_safe_softmax(tl_call *call) {
    tl_value self = call->args[0], dim = call->args[1];
    tl_value weights = TL_DO(call, "softmax.int", self, dim, call->args[2]);
    tl_value hidden = TL_DO(call, "all.dim", TL_DO(call, "isneginf", self), dim, tl_bool(true));
    return tl_return(call, TL_DO(call, "where.ScalarSelf", hidden, tl_int(0), weights));
}

#define SOFTMAX(schema, form)                                                                      \
    {                                                                                              \
        TL_PLANNED("aten::" schema " -> Tensor", TL_PURE, plan_softmax, run_softmax),              \
            .variant = (form),                                                                     \
            TL_FACTS(TL_SAME_SIZES, TL_NAMED_OR_SAME_DTYPE, .traits = TL_FORGETS_DIM_ORDER,        \
                     .role = (form)&LOGARITHM ? TL_NO_ROLE : TL_ROLE_SOFTMAX)                      \
    }

static const tl_op rows[] = {
    SOFTMAX("softmax.int(Tensor self, int dim, ScalarType? dtype=None)", 0),
    SOFTMAX("special_softmax(Tensor self, int dim, ScalarType? dtype=None)", 0),
    SOFTMAX("_softmax(Tensor self, int dim, bool half_to_float)", HALF_TO_FLOAT_FLAG),
    SOFTMAX("log_softmax.int(Tensor self, int dim, ScalarType? dtype=None)", LOGARITHM),
    SOFTMAX("special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None)", LOGARITHM),
    SOFTMAX("_log_softmax(Tensor self, int dim, bool half_to_float)",
            LOGARITHM | HALF_TO_FLOAT_FLAG),
    {TL_DIRECT("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
               TL_PURE, run_safe_softmax),
     TL_FACTS(TL_SAME_SIZES, TL_NAMED_OR_SAME_DTYPE)},
};
TL_OPERATORS(softmax, rows);
