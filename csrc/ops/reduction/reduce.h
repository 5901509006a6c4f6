/* The one mechanism behind every reduction.
 *
 * The elements that go into one result are a line. A reducer says how to fold pieces of a line into
 * a partial result; the mechanism finds the pieces, converts them, and spreads the work over
 * threads. How lines are cut depends on the layout alone, so results do not depend on the number of
 * threads. Results are contiguous, as in PyTorch. */
#ifndef TL_OPS_REDUCTION_REDUCE_H
#define TL_OPS_REDUCTION_REDUCE_H

#include "dispatch/op.h"
#include "kernels/columns.h"
#include "values/iterator.h"

typedef struct tl_reduction tl_reduction;

/* What a reducer knows of `count` consecutive elements. The other fields are its own to use. */
typedef struct tl_partial {
    int64_t count;
    double real, imag, extra;
    int64_t integer, position;
} tl_partial;

/* Where a line's results go. With only one result, both point to it. */
typedef struct tl_line_results {
    char *first, *second;
} tl_line_results;

/* For a reducer that reads whatever dtype the elements are cast to. */
#define TL_AS_CAST TL_DTYPE_LIMIT

typedef struct tl_reducer {
    tl_dtype reads;
    /* Describes contiguous elements, at least one, in a partial that is zero but for its count. */
    void (*fold)(const tl_reduction *reduction, const void *elements, tl_partial *partial);
    /* Takes in the elements that follow those of `partial`. Neither is empty; the caller adds up
     * the counts afterwards. */
    void (*merge)(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next);
    /* For an empty line the partial is all zeros. */
    void (*finish)(const tl_reduction *reduction, const tl_partial *partial, tl_line_results to);
    /* Optional: all three steps for neighbouring lines with contiguous results. */
    void (*columns)(const tl_reduction *reduction, const tl_column_block *block,
                    tl_line_results to);
    /* Optional: the same for at most TL_MAX_COLUMNS contiguous lines. */
    void (*rows)(const tl_reduction *reduction, const tl_row_block *block, tl_line_results to);
} tl_reducer;

/* What an operator asks for. */
typedef struct tl_reduction_request {
    const tl_reducer *reducer;
    uint32_t dims; /* a set of `1 << dim` */
    bool keepdim;
    bool ordered;       /* positions matter, and count in row-major order */
    tl_dtype cast;      /* elements pass through this dtype first */
    tl_dtype dtypes[2]; /* of the results */
    /* For the reducer. */
    int mode;
    double parameter;
} tl_reduction_request;

struct tl_reduction {
    tl_reduction_request request;
    tl_dtype input_dtype, reads;
    int result_count;
    tl_iterator lines;    /* over the input and the results */
    tl_iterator elements; /* over one line of the input */
    tl_row_fn *reduce_lines;
    bool gathers;   /* columns cannot be read where they lie */
    int64_t width;  /* columns at a time */
    int64_t grain;  /* lines for a thread */
    int64_t chunks; /* above 1 if a line is shared among threads */
};

/* Reduces argument 0. */
tl_status tl_plan_reduction(tl_call *call, const tl_reduction_request *request);
tl_status tl_run_reduction(tl_call *call);

static inline uint32_t tl_all_dims(const tl_layout *layout) { return (1U << layout->rank) - 1; }
/* Reads `dim` at argument `i` (an int or a list; None and [] mean all), and `keepdim` after it. If
 * the schema has fewer arguments, or `i` is 0, all dims are reduced. */
tl_status tl_arg_reduced_dims(const tl_call *call, int i, tl_reduction_request *request);
/* For reductions with no identity. */
tl_status tl_check_lines_not_empty(const tl_call *call, uint32_t dims);

/* What holds every value of a dtype, for the code that has no kernel for the dtype itself. */
static inline tl_dtype tl_widest_dtype(tl_dtype dtype) {
    if (tl_dtype_is_complex(dtype)) return TL_COMPLEX128;
    return tl_dtype_is_float(dtype) ? TL_FLOAT64 : TL_INT64;
}

static inline void tl_store_real(tl_dtype dtype, char *element, double value) {
    if (TL_LIKELY(dtype == TL_FLOAT32)) *(float *)element = (float)value;
    else tl_store_number(dtype, element, tl_float(value));
}

/* A dtype that is not complex gets the real part. */
static inline void tl_store_complex(tl_dtype dtype, char *element, double real, double imag) {
    tl_dtype part = tl_dtype_real(dtype);
    tl_store_real(part, element, real);
    if (part != dtype) tl_store_real(part, element + tl_dtype_size(part), imag);
}

/* Sums the terms of float32 or float64 elements. Only float64 has terms with a parameter. */
double tl_sum_terms(tl_term term, tl_dtype dtype, const void *elements, int64_t count,
                    double parameter);
void tl_sum_column_terms(tl_term term, tl_dtype dtype, const tl_column_block *block,
                         double parameter, double *sums);

/* A merge that adds field to field. */
void tl_add_partials(const tl_reduction *reduction, tl_partial *partial, const tl_partial *next);

#endif
