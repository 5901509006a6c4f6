/* The QR factorisation, by Householder reflectors. */
#include "ops/linalg/lapack.h"

/* Leaves R and the reflectors in `packed`. */
static tl_status reflect(tl_call *call, tl_matrices *shape, tl_value *packed, tl_value *scales) {
    TL_TRY(tl_read_matrices(call, call->args[0], shape));
    *packed = tl_copy_matrices(call, call->args[0], shape);
    *scales = tl_zero_vectors(call, shape, shape->batch.dtype, shape->diagonal);
    tl_lapack geqrf;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, "geqrf", &geqrf));
    for (int64_t i = 0; shape->diagonal > 0 && i < shape->count; i++)
        TL_LAPACK(call, &geqrf, &shape->rows, &shape->columns, tl_batch_item(*packed, shape, i),
                  &shape->stride, tl_batch_item(*scales, shape, i), TL_WORK);
    return call->status;
}

/* Turns the first `count` columns of `q`, which are reflectors, into their product. */
static tl_status multiply_reflectors(tl_call *call, tl_value q, const tl_matrices *shape,
                                     tl_value scales, int32_t count) {
    tl_lapack orgqr;
    TL_TRY(tl_find_lapack(call, shape->batch.dtype, "orgqr", &orgqr));
    for (int64_t i = 0; shape->diagonal > 0 && i < shape->count; i++)
        TL_LAPACK(call, &orgqr, &shape->rows, &shape->columns, &count, tl_batch_item(q, shape, i),
                  &shape->stride, tl_batch_item(scales, shape, i), TL_WORK);
    return call->status;
}

static tl_status run_geqrf(tl_call *call) {
    tl_matrices shape;
    tl_value packed, scales;
    TL_TRY(reflect(call, &shape, &packed, &scales));
    return tl_return_items(call, TL_TUPLE(call, packed, scales));
}

static tl_status run_qr(tl_call *call) {
    bool has_mode = call->args[1].tag == TL_TAG_STRING;
    bool complete =
        has_mode ? tl_string_is(call->args[1].string, "complete") : !tl_arg_bool(call, 1);
    bool only_r = has_mode && tl_string_is(call->args[1].string, "r");
    TL_REQUIRE(call,
               !has_mode || complete || only_r || tl_string_is(call->args[1].string, "reduced"),
               "mode must be 'reduced', 'r' or 'complete'");
    tl_matrices shape;
    tl_value packed, scales;
    TL_TRY(reflect(call, &shape, &packed, &scales));
    int32_t inner = complete ? shape.rows : shape.diagonal;
    tl_matrices q_shape = tl_resized_matrices(&shape, shape.rows, inner),
                r_shape = tl_resized_matrices(&shape, inner, shape.columns);
    tl_value r =
        TL_DO(call, "triu_",
              tl_copy_matrices(call, tl_slice_along(call, packed, -2, 0, inner), &r_shape));
    if (only_r)
        return tl_return_items(call, TL_TUPLE(call, tl_no_result(call, shape.batch.dtype), r));
    tl_value q = tl_zero_matrices(call, &q_shape);
    TL_DO(call, "copy_", tl_slice_along(call, q, -1, 0, shape.diagonal),
          tl_slice_along(call, packed, -1, 0, shape.diagonal));
    TL_TRY(multiply_reflectors(call, q, &q_shape, scales, shape.diagonal));
    return tl_return_items(call, TL_TUPLE(call, q, r));
}

/* Arguments 0 and 1 are reflectors and their scales. Copies both. */
static tl_status read_reflectors(tl_call *call, tl_matrices *shape, tl_value *packed,
                                 tl_value *scales, int32_t *count) {
    TL_TRY(tl_read_matrices(call, call->args[0], shape));
    tl_layout batch = *tl_arg_layout(call, 1);
    batch.rank--;
    TL_REQUIRE(call,
               batch.dtype == shape->batch.dtype && tl_same_shape(&batch, &shape->batch) &&
                   batch.sizes[batch.rank] <= shape->diagonal,
               "tau must have the input's dtype and batch, and at most an item for each reflector");
    *count = (int32_t)batch.sizes[batch.rank];
    *packed = tl_copy_matrices(call, call->args[0], shape);
    *scales = tl_contiguous_clone(call, call->args[1]);
    return call->status;
}

static tl_status run_householder_product(tl_call *call) {
    tl_matrices shape;
    tl_value q, scales;
    int32_t count;
    TL_TRY(read_reflectors(call, &shape, &q, &scales, &count));
    TL_REQUIRE(call, shape.rows >= shape.columns,
               "the input must have at least as many rows as columns");
    TL_TRY(multiply_reflectors(call, q, &shape, scales, count));
    return tl_return(call, q);
}

static tl_status run_ormqr(tl_call *call) {
    tl_matrices shape, other;
    tl_value packed, scales;
    int32_t count;
    bool left = tl_arg_bool(call, 3);
    TL_TRY(read_reflectors(call, &shape, &packed, &scales, &count));
    TL_TRY(tl_read_matrices(call, call->args[2], &other));
    TL_REQUIRE(call,
               other.batch.dtype == shape.batch.dtype &&
                   tl_same_shape(&other.batch, &shape.batch) &&
                   (left ? other.rows : other.columns) == shape.rows && count == shape.diagonal,
               "the dtypes or shapes of input, tau and other do not match");
    tl_value product = tl_copy_matrices(call, call->args[2], &other);
    const char *operation = !tl_arg_bool(call, 4)                    ? "N"
                            : tl_dtype_is_complex(shape.batch.dtype) ? "C"
                                                                     : "T";
    tl_lapack ormqr;
    TL_TRY(tl_find_lapack(call, shape.batch.dtype, "ormqr", &ormqr));
    for (int64_t i = 0; other.diagonal > 0 && i < shape.count; i++)
        TL_LAPACK(call, &ormqr, left ? "L" : "R", operation, &other.rows, &other.columns, &count,
                  tl_batch_item(packed, &shape, i), &shape.stride, tl_batch_item(scales, &shape, i),
                  tl_batch_item(product, &shape, i), &other.stride, TL_WORK);
    return tl_return(call, product);
}

#define ROW(schema, run) TL_LINALG_ROW(schema, run, 0)

static const tl_op rows[] = {
    ROW("geqrf(Tensor self) -> (Tensor a, Tensor tau)", run_geqrf),
    ROW("qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)", run_qr),
    ROW("linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)", run_qr),
    ROW("orgqr(Tensor self, Tensor input2) -> Tensor", run_householder_product),
    ROW("linalg_householder_product(Tensor input, Tensor tau) -> Tensor", run_householder_product),
    ROW("ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor",
        run_ormqr),
};
TL_OPERATORS(qr, rows);
