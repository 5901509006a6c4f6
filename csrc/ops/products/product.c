#include "ops/products/product.h"

#include "base/threads.h"
#include "kernels/blas.h"
#include "kernels/gemm.h"
#include "kernels/plain_product.h"
#include "kernels/small_product.h"

enum {
    /* In multiply-adds: what is worth a thread. */
    WORK_PER_THREAD = 1 << 16,
    COST_OF_A_START = 256,
    /* In float32, OpenBLAS measures faster once every side is this long. */
    BLAS_SIDE = 512,
};

/* One product of the batch, or a block of one. */
typedef struct single_product {
    const tl_product *plan;
    tl_plain_product of;
} single_product;

static double work_of(const tl_plain_product *p) {
    return (double)p->m * (double)p->n * (double)p->k;
}

/* A row times short columns has too little to put in a vector, however many they are. */
static bool is_tiny(const tl_plain_product *p) {
    return work_of(p) <= TL_TINY_PRODUCT || (p->m == 1 && p->k < 8 && p->b.column_stride != 1);
}

static tl_blas_matrix for_blas(tl_any_matrix from, int64_t rows, int64_t columns) {
    if (columns == 1 && from.row_stride == 1 && rows > 1)
        return (tl_blas_matrix){from.data, rows, true};
    if (from.column_stride == 1 || columns == 1)
        return (tl_blas_matrix){.data = from.data, .stride = from.row_stride};
    /* With no unit stride at all, a stride of 0 has OpenBLAS turn it down. */
    bool fits = from.row_stride == 1 || rows == 1;
    return (tl_blas_matrix){from.data, fits ? from.column_stride : 0, true};
}

static void multiply_by_kernel(const tl_product *plan, const tl_plain_product *p) {
    tl_gemm gemm = {.m = p->m,
                    .n = p->n,
                    .k = p->k,
                    .a = (const float *)p->a.data,
                    .a_stride = p->a.row_stride,
                    .b = {(const float *)p->b.data, p->b.row_stride, p->b.column_stride},
                    .c = (float *)p->c,
                    .c_stride = p->c_stride};
    if (!plan->scaled) {
        gemm.epilogue.residual = (const float *)p->addend.data;
        gemm.epilogue.residual_stride = p->addend.row_stride;
    }
    tl_gemm_parallel(&gemm);
    if (plan->scaled) tl_plain_products()->by_dtype[TL_FLOAT32].combine(p);
}

static void multiply_block(const tl_product *plan, const tl_plain_product *p) {
    const tl_plain_loops *loops = &tl_plain_products()->by_dtype[plan->dtype];
    if (plan->b.layout.dtype != plan->dtype) {
        for (int64_t i = 0; i < p->m; i++)
            tl_vector_products()->by_half_columns(
                (float *)p->c + i * p->c_stride, (const float *)p->a.data + i * p->a.row_stride,
                (const uint16_t *)p->b.data, p->k, p->n, p->b.column_stride, plan->b.layout.dtype);
    } else if (plan->by_vector) {
        plan->by_vector((float *)p->c, (const float *)p->a.data, (const float *)p->b.data, p->k,
                        p->n, plan->line_stride);
    } else if (is_tiny(p) || !tl_dtype_is_inexact(plan->dtype)) {
        loops->multiply(p);
    } else if (plan->dtype == TL_FLOAT64 && plan->m == 1 && plan->n == 1 && p->b.row_stride == 1) {
        *(double *)p->c =
            tl_small_products()->dot((const double *)p->a.data, (const double *)p->b.data, p->k);
    } else if (plan->dtype == TL_FLOAT64 && tl_is_small_product(plan->m, plan->n, plan->k)) {
        tl_small_products()->multiply(p);
    } else if (!tl_blas_gemm(plan->dtype, p->m, p->n, p->k, for_blas(p->a, p->m, p->k),
                             for_blas(p->b, p->k, p->n), p->c, p->c_stride)) {
        if (plan->dtype == TL_FLOAT32) {
            multiply_by_kernel(plan, p);
            return;
        }
        loops->multiply(p);
    }
    if (plan->has_addend || plan->scaled) loops->combine(p);
}

/* A range of the longer side. */
static void multiply_range(void *context, int64_t begin, int64_t end) {
    const single_product *single = context;
    tl_plain_product block = single->of;
    int64_t bytes = begin * tl_dtype_size(single->plan->dtype);
    if (block.m >= block.n) {
        block.m = end - begin;
        block.a.data += bytes * block.a.row_stride;
        block.c += bytes * block.c_stride;
        if (block.addend.data) block.addend.data += bytes * block.addend.row_stride;
    } else {
        block.n = end - begin;
        block.b.data += begin * tl_dtype_size(single->plan->b.layout.dtype) * block.b.column_stride;
        block.c += bytes;
        if (block.addend.data) block.addend.data += bytes;
    }
    multiply_block(single->plan, &block);
}

static void multiply_single(single_product *single) {
    const tl_product *plan = single->plan;
    const tl_plain_product *p = &single->of;
    double work = work_of(p);
    if (work <= TL_TINY_PRODUCT || plan->by_vector) {
        multiply_block(plan, p);
    } else if (plan->b.layout.dtype == TL_FLOAT32 && !is_tiny(p) &&
               TL_MIN(TL_MIN(p->m, p->n), p->k) < BLAS_SIDE) {
        multiply_by_kernel(plan, p);
    } else {
        int64_t side = TL_MAX(p->m, p->n);
        int64_t least = (int64_t)((double)side * WORK_PER_THREAD / work) + 1;
        tl_parallel_for(side, TL_MAX(least, side / tl_thread_count()), multiply_range, single);
    }
}

typedef struct batch_of_products {
    const tl_product *plan;
    const char *a, *b, *addend;
    char *result;
} batch_of_products;

static tl_any_matrix matrix_at(const tl_factor *operand, const char *data, int64_t batch) {
    const tl_layout *layout = &operand->layout;
    int rank = layout->rank;
    return (tl_any_matrix){data + tl_batch_offset(layout, rank - 2, batch) *
                                      tl_dtype_size(layout->dtype),
                           layout->strides[rank - 2], layout->strides[rank - 1]};
}

/* Tiny products go to one kernel for as long as both operands advance evenly, which they do along
 * the last dim of the batch. Gives how many it took, from the one in `first` on. */
static int64_t multiply_run(const tl_product *plan, const tl_plain_product *first, int64_t batch,
                            int64_t end) {
    const tl_layout *a = &plan->a.layout, *b = &plan->b.layout;
    int64_t length = a->sizes[a->rank - 3], count = TL_MIN(end - batch, length - batch % length);
    tl_plain_products()->by_dtype[plan->dtype].multiply_many(first, count, a->strides[a->rank - 3],
                                                             b->strides[b->rank - 3]);
    return count;
}

static void multiply_batches(void *context, int64_t begin, int64_t end) {
    const batch_of_products *all = context;
    const tl_product *plan = all->plan;
    single_product single = {.plan = plan,
                             .of = {.m = plan->m,
                                    .n = plan->n,
                                    .k = plan->k,
                                    .alpha = &plan->alpha,
                                    .beta = &plan->beta,
                                    .c_stride = plan->n}};
    bool goes_in_runs = plan->batches > 1 && work_of(&single.of) <= TL_TINY_PRODUCT &&
                        !plan->has_addend && !plan->scaled;
    for (int64_t batch = begin; batch < end; batch++) {
        single.of.a = matrix_at(&plan->a, all->a, batch);
        single.of.b = matrix_at(&plan->b, all->b, batch);
        single.of.c = all->result + batch * plan->m * plan->n * tl_dtype_size(plan->dtype);
        if (plan->has_addend) single.of.addend = matrix_at(&plan->addend, all->addend, batch);
        if (goes_in_runs) batch += multiply_run(plan, &single.of, batch, end) - 1;
        else multiply_single(&single);
    }
}

static bool is_empty(const tl_product *product) {
    return product->batches == 0 || product->m == 0 || product->n == 0;
}

void tl_multiply_prepared(const tl_product *product, const char *a, const char *b,
                          const char *addend, char *result) {
    if (is_empty(product)) return;
    batch_of_products all = {.plan = product,
                             .a = product->swapped ? b : a,
                             .b = product->swapped ? a : b,
                             .addend = addend};
    all.result = result;
    /* With few products, the threads share each one instead. */
    if (product->batches == 1 || product->batches < 2 * (int64_t)tl_thread_count()) {
        multiply_batches(&all, 0, product->batches);
        return;
    }
    double work = (double)product->m * (double)product->n * (double)product->k + COST_OF_A_START;
    tl_stoppable_for(product->batches, (int64_t)(WORK_PER_THREAD / work) + 1, multiply_batches,
                     &all);
}

tl_status tl_run_product(tl_call *call, const tl_product *product, const char *a, const char *b,
                         const char *addend, char *result) {
    if (product->by_vector && product->batches == 1 && !product->a.copied && !product->has_addend &&
        !product->scaled) {
        product->by_vector((float *)result, (const float *)(product->swapped ? b : a),
                           (const float *)(product->swapped ? a : b), product->k, product->n,
                           product->line_stride);
        return TL_OK;
    }
    if (is_empty(product)) return TL_OK;
    TL_TRY(tl_prepare_operand(call, &product->a, product->swapped ? &b : &a));
    TL_TRY(tl_prepare_operand(call, &product->b, product->swapped ? &a : &b));
    if (product->has_addend) TL_TRY(tl_prepare_operand(call, &product->addend, &addend));
    tl_multiply_prepared(product, a, b, addend, result);
    return TL_OK;
}

/* Planning. */

static bool is_shared_by_batch(const tl_layout *layout) {
    for (int d = 0; d < layout->rank - 2; d++)
        if (layout->strides[d] != 0 && layout->sizes[d] != 1) return false;
    return true;
}

/* Whether the rows of all the matrices can be one matrix without a copy of what is broadcast. */
static bool can_stack_rows(const tl_layout *layout) {
    bool repeats = false;
    for (int d = 0; d < layout->rank; d++)
        repeats |= layout->strides[d] == 0 && layout->sizes[d] != 1;
    tl_layout rows = {
        layout->dtype,
        2,
        {tl_size_product(layout, 0, layout->rank - 1), layout->sizes[layout->rank - 1]},
        {0}};
    return !repeats || tl_view_strides(layout, &rows);
}

static bool is_one(tl_value number) {
    return tl_number_as_float(number) == 1 && tl_number_imag(number) == 0;
}

/* A batch of matrices times one column is one tall matrix times it. */
static void stack_matrices(tl_layout *a, tl_layout *b) {
    int last = a->rank - 1;
    tl_layout rows = {a->dtype, 2, {tl_size_product(a, 0, last), a->sizes[last]}, {0}};
    if (b->sizes[last] != 1 || !is_shared_by_batch(b) || !tl_view_strides(a, &rows)) return;
    *a = rows;
    *b = (tl_layout){b->dtype, 2, {b->sizes[last - 1], 1}, {b->strides[last - 1], 1}};
}

static void choose_vector_kernel(tl_product *product) {
    enum { SMALL_ROWS = 1 << 12 }; /* multiply-adds */
    const int64_t *strides = &product->b.layout.strides[product->b.layout.rank - 2];
    double work = (double)product->n * (double)product->k;
    product->by_vector = NULL;
    if (product->b.layout.dtype != TL_FLOAT32 || product->m != 1 || product->b.copied || work == 0)
        return;
    if (strides[0] == 1 && product->k >= TL_SHORTEST_DOT && work <= TL_SMALL_DOTS) {
        product->by_vector = tl_vector_products()->by_columns;
        product->line_stride = strides[1];
    } else if (strides[1] == 1 && product->n > 1 && work > TL_TINY_PRODUCT && work <= SMALL_ROWS) {
        product->by_vector = tl_vector_products()->by_rows;
        product->line_stride = strides[0];
    }
}

/* A few rows use each element of B so little that a widened copy would cost more than the product.
 */
static bool reads_halves(const tl_product *product, const tl_layout *b) {
    enum { MOST_ROWS = 4, SHORTEST_COLUMN = 32 };
    return tl_dtype_is_half(b->dtype) && product->dtype == TL_FLOAT32 && product->m <= MOST_ROWS &&
           b->strides[b->rank - 2] == 1 && product->k >= SHORTEST_COLUMN &&
           (double)product->n * (double)product->k > TL_SMALL_DOTS;
}

void tl_plan_product(tl_product *product, tl_layout *a, tl_layout *b, tl_layout *addend,
                     tl_value alpha, tl_value beta) {
    /* Narrower integers wrap to the same values. */
    tl_dtype dtype =
        a->dtype < TL_INT32 || a->dtype == TL_BOOL ? TL_INT32 : tl_dtype_computed(a->dtype);
    if (a->rank > 2 && !addend && tl_numel(a) > 0) stack_matrices(a, b);
    int rank = a->rank;
    product->dtype = dtype;
    product->batches = tl_size_product(a, 0, rank - 2);
    product->m = a->sizes[rank - 2];
    product->n = b->sizes[rank - 1];
    product->k = a->sizes[rank - 1];
    product->has_addend = addend != NULL;
    product->scaled = !is_one(alpha) || (addend && !is_one(beta));
    tl_store_number(dtype, &product->alpha, alpha);
    tl_store_number(dtype, &product->beta, beta);

    /* A single column is stored as a single row is, and kernels are faster on rows. */
    product->swapped = product->n == 1 && product->m > 1;
    if (product->swapped) {
        tl_layout *first = a;
        a = b;
        b = first;
        tl_transpose_matrices(a);
        tl_transpose_matrices(b);
        if (addend) tl_transpose_matrices(addend);
        product->n = product->m;
        product->m = 1;
    }

    if (product->batches > 1 && is_shared_by_batch(b) && can_stack_rows(a)) {
        product->m = tl_wrapping_mul(product->m, product->batches);
        product->batches = 1;
        tl_plan_rows(&product->a, a, dtype);
        if (addend) tl_plan_rows(&product->addend, addend, dtype);
    } else {
        tl_plan_operand(&product->a, a, dtype, TL_CONTIGUOUS_ROWS);
        if (addend) tl_plan_operand(&product->addend, addend, dtype, TL_CONTIGUOUS_ROWS);
    }
    bool has_unit_stride = b->strides[rank - 2] == 1 || b->strides[rank - 1] == 1;
    tl_plan_operand(&product->b, b, reads_halves(product, b) ? b->dtype : dtype,
                    has_unit_stride ? TL_ANY_STRIDES : TL_CONTIGUOUS_ROWS);
    choose_vector_kernel(product);
}
