/* The eigenvalues and eigenvectors of general matrices, in LAPACK's order and scaling. */
#include "ops/linalg/lapack.h"

/* For a real matrix, LAPACK gives a conjugate pair of eigenvectors as two neighbouring columns: the
 * real and the imaginary part of the first. */
static tl_value pair_up_vectors(tl_call *call, tl_value vectors, tl_value imaginary_values) {
    tl_value sides = tl_unsqueezed(call, imaginary_values, -2), last = TL_INTS(call, -1);
    tl_value opens = TL_DO(call, "gt.Scalar", sides, tl_int(0)),
             closes = TL_DO(call, "lt.Scalar", sides, tl_int(0));
    tl_value real = TL_DO(call, "where.self", closes,
                          TL_DO(call, "roll", vectors, TL_INTS(call, 1), last), vectors);
    tl_value imag =
        TL_DO(call, "where.ScalarOther", closes, TL_DO(call, "neg", vectors), tl_int(0));
    imag = TL_DO(call, "where.self", opens, TL_DO(call, "roll", vectors, last, last), imag);
    return TL_DO(call, "complex", real, imag);
}

static tl_status run_eig(tl_call *call) {
    tl_matrices shape;
    TL_TRY(tl_read_square_matrices(call, call->args[0], &shape));
    tl_dtype dtype = shape.batch.dtype, real = tl_dtype_real(dtype);
    bool with_vectors = call->result_count == 2;
    tl_value x = tl_copy_matrices(call, call->args[0], &shape);
    TL_TRY(tl_check_finite(call, x));
    tl_value values = tl_zero_vectors(call, &shape, dtype, shape.rows);
    tl_value imaginary_values = tl_zero_vectors(call, &shape, real, shape.rows);
    tl_value vectors = with_vectors ? tl_zero_matrices(call, &shape) : x;
    tl_lapack geev;
    TL_TRY(tl_find_lapack(call, dtype, "geev", &geev));
    void *reals = tl_scratch(call, shape.rows, 2 * (size_t)tl_dtype_size(real));
    if (!reals) return TL_ERR_MEMORY;
    const char *job = with_vectors ? "V" : "N";
    for (int64_t i = 0; shape.rows > 0 && i < shape.count; i++) {
        /* The vectors that are not asked for are not touched either. */
        void *matrix = tl_batch_item(x, &shape, i), *found = tl_batch_item(values, &shape, i),
             *right = tl_batch_item(vectors, &shape, i);
        int32_t info =
            dtype == real
                ? TL_LAPACK(call, &geev, "N", job, &shape.rows, matrix, &shape.stride, found,
                            tl_batch_item(imaginary_values, &shape, i), right, &shape.stride, right,
                            &shape.stride, TL_WORK)
                : TL_LAPACK(call, &geev, "N", job, &shape.rows, matrix, &shape.stride, found, right,
                            &shape.stride, right, &shape.stride, TL_WORK, reals);
        TL_REQUIRE(call, info == 0, "the algorithm failed to converge");
    }
    if (dtype == real) values = TL_DO(call, "complex", values, imaginary_values);
    if (dtype == real && with_vectors) {
        shape.batch.dtype = values.tensor->layout.dtype;
        vectors = tl_copy_matrices(call, pair_up_vectors(call, vectors, imaginary_values), &shape);
    }
    return tl_return_items(call, TL_TUPLE(call, values, vectors));
}

static const tl_op rows[] = {
    TL_LINALG_ROW("linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)", run_eig,
                  0),
    TL_LINALG_ROW("linalg_eigvals(Tensor self) -> Tensor", run_eig, 0),
    TL_LINALG_ROW("_linalg_eigvals(Tensor self) -> Tensor", run_eig, 0),
};
TL_OPERATORS(eigenvalues, rows);
