/* Batches of column-major matrices, and calls of LAPACK on them. For direct operators that are
 * flagged TL_DATA_DEPENDENT; as in dispatch/compose.h, the first failure is kept in call->status.
 */
#ifndef TL_OPS_LINALG_LAPACK_H
#define TL_OPS_LINALG_LAPACK_H

#include "kernels/openblas.h"
#include "kernels/small_matrices.h"
#include "ops/shorthands.h"

/* The shape and dtype of a batch of matrices. */
typedef struct tl_matrices {
    tl_layout batch; /* strides aside */
    int64_t count;
    int32_t rows, columns;
    int32_t stride;   /* between columns, which LAPACK wants positive */
    int32_t diagonal; /* the smaller of rows and columns */
} tl_matrices;

/* Raises unless `x` has two dims or more and a dtype that LAPACK has. */
tl_status tl_read_matrices(tl_call *call, tl_value x, tl_matrices *shape);
tl_status tl_read_square_matrices(tl_call *call, tl_value x, tl_matrices *shape);
/* The same batch, with matrices of another size. */
tl_matrices tl_resized_matrices(const tl_matrices *shape, int32_t rows, int32_t columns);
/* For solving with `a`, which has been read: reads `b`, whose rows must match, and gives both the
 * broadcast of their batches. */
tl_status tl_read_right_sides(tl_call *call, tl_value b, tl_matrices *a, tl_matrices *sides);
/* NumPy's rule for whether a right side is a batch of vectors. `a` has two dims or more. */
static inline bool tl_holds_vectors_for(const tl_layout *b, const tl_layout *a) {
    tl_layout columns = *a;
    columns.rank--;
    return b->rank == 1 || tl_same_shape(b, &columns);
}

/* New column-major tensors: uninitialised, zeros, identity matrices, or `x` broadcast to the shape.
 */
tl_value tl_blank_matrices(tl_call *call, const tl_matrices *shape);
tl_value tl_zero_matrices(tl_call *call, const tl_matrices *shape);
tl_value tl_identity_matrices(tl_call *call, const tl_matrices *shape);
tl_value tl_copy_matrices(tl_call *call, tl_value x, const tl_matrices *shape);
/* Contiguous zeros: a vector for each matrix, or a number if `length` is negative. */
tl_value tl_zero_vectors(tl_call *call, const tl_matrices *shape, tl_dtype dtype, int64_t length);
/* The part of one of these tensors that belongs to matrix `i`. */
void *tl_batch_item(tl_value x, const tl_matrices *shape, int64_t i);

static inline tl_value tl_adjoint(tl_call *call, tl_value x) {
    return tl_conjugated(call, tl_transposed(call, x));
}
static inline tl_value tl_diagonals(tl_call *call, tl_value x) {
    return TL_DO(call, "diagonal", x, tl_int(0), tl_int(-2), tl_int(-1));
}

/* Whether kernels/small_matrices.h takes these matrices, which are not empty, with so many right
 * sides. If it does, this fills in the sizes of `job`, and `a` as its matrices. */
bool tl_are_small(const tl_matrices *shape, int64_t sides, tl_value a, tl_small_matrices *job);

typedef struct tl_lapack {
    tl_library_function routine;
    tl_dtype dtype;
    void *work;
    int32_t work_size;
} tl_lapack;

/* `name` is the real routine's, without its letter: "getrf", "orgqr". */
tl_status tl_find_lapack(tl_call *call, tl_dtype dtype, const char *name, tl_lapack *lapack);
/* Takes the routine's arguments up to `info`, and returns that. Give TL_WORK for the pair (work,
 * lwork): the first call then asks the routine for the size, and allocates it. Does nothing once
 * the operator has failed. */
int32_t tl_call_lapack(tl_call *call, tl_lapack *lapack, const void *const *args, int count);
#define TL_WORK NULL, NULL
#define TL_LAPACK(call, lapack, ...)                                                               \
    tl_call_lapack((call), (lapack), (const void *const[]){__VA_ARGS__},                           \
                   (int)(sizeof((const void *const[]){__VA_ARGS__}) / sizeof(void *)))

/* Raises unless all of `x` is finite. LAPACK's iterations may not terminate otherwise. */
tl_status tl_check_finite(tl_call *call, tl_value x);
/* What PyTorch gives for a result that was not asked for. */
static inline tl_value tl_no_result(tl_call *call, tl_dtype dtype) {
    return tl_blank(call, dtype, 1, (int64_t[]){0});
}
/* Raises, saying that the matrix `is_what`, if an item of the int32 tensor is not zero. */
tl_status tl_check_infos(tl_call *call, tl_value infos, const char *is_what);

#define TL_LINALG_ROW(schema, run, form)                                                           \
    { TL_DIRECT("aten::" schema, TL_DATA_DEPENDENT, run), .variant = (form) }

#endif
