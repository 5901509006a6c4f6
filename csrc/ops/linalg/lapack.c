#include "ops/linalg/lapack.h"

#include <stdio.h>
#include <string.h>

#include "base/watch.h"
#include "values/copy.h"

/* Keeps the sizes of work arrays, which LAPACK computes in 32 bits, from overflowing. */
enum { LARGEST_SIDE = 1 << 24, LARGEST_DIAGONAL = 20000 };

tl_matrices tl_resized_matrices(const tl_matrices *shape, int32_t rows, int32_t columns) {
    return (tl_matrices){shape->batch, shape->count,    rows,
                         columns,      TL_MAX(rows, 1), TL_MIN(rows, columns)};
}

tl_status tl_read_matrices(tl_call *call, tl_value x, tl_matrices *shape) {
    TL_TRY(call->status);
    const tl_layout *layout = &x.tensor->layout;
    TL_REQUIRE(call, layout->rank >= 2, "the input must have at least 2 dimensions");
    if (!tl_dtype_is_inexact(layout->dtype) || tl_dtype_is_half(layout->dtype))
        return tl_raise_for_dtype(call, layout->dtype);
    int64_t rows = layout->sizes[layout->rank - 2], columns = layout->sizes[layout->rank - 1];
    if (TL_MAX(rows, columns) > LARGEST_SIDE || TL_MIN(rows, columns) > LARGEST_DIAGONAL)
        return tl_refuse(call, "a matrix too large for LAPACK's 32-bit sizes");
    shape->batch = *layout;
    shape->batch.rank -= 2;
    shape->count = tl_numel(&shape->batch);
    *shape = tl_resized_matrices(shape, (int32_t)rows, (int32_t)columns);
    return TL_OK;
}

tl_status tl_read_square_matrices(tl_call *call, tl_value x, tl_matrices *shape) {
    TL_TRY(tl_read_matrices(call, x, shape));
    TL_REQUIRE(call, shape->rows == shape->columns,
               "expected batches of square matrices, got %d by %d", shape->rows, shape->columns);
    return TL_OK;
}

tl_status tl_read_right_sides(tl_call *call, tl_value b, tl_matrices *a, tl_matrices *sides) {
    TL_TRY(tl_read_matrices(call, b, sides));
    TL_REQUIRE(call, a->batch.dtype == sides->batch.dtype,
               "expected A and B to have the same dtype");
    TL_REQUIRE(call, a->rows == sides->rows, "incompatible shapes of A and B");
    TL_TRY(tl_broadcast_shape(&a->batch, &sides->batch, call->err));
    sides->batch = a->batch;
    sides->count = a->count = tl_numel(&a->batch);
    return TL_OK;
}

tl_value tl_blank_matrices(tl_call *call, const tl_matrices *shape) {
    tl_layout layout = shape->batch;
    int order[TL_MAX_RANK], rank = layout.rank;
    layout.sizes[rank] = shape->rows;
    layout.sizes[rank + 1] = shape->columns;
    layout.rank += 2;
    for (int d = 0; d < rank; d++) order[d] = d;
    order[rank] = rank + 1;
    order[rank + 1] = rank;
    tl_set_dim_order(&layout, order);
    return tl_make_tensor(call, &layout);
}

static tl_value zeroed(const tl_call *call, tl_value x) {
    if (call->status == TL_OK) tl_fill_tensor(x.tensor, tl_int(0));
    return x;
}

tl_value tl_zero_matrices(tl_call *call, const tl_matrices *shape) {
    return zeroed(call, tl_blank_matrices(call, shape));
}

tl_value tl_identity_matrices(tl_call *call, const tl_matrices *shape) {
    tl_value identity = tl_zero_matrices(call, shape);
    TL_DO(call, "fill_.Scalar", tl_diagonals(call, identity), tl_int(1));
    return identity;
}

tl_value tl_copy_matrices(tl_call *call, tl_value x, const tl_matrices *shape) {
    return TL_DO(call, "copy_", tl_blank_matrices(call, shape), x);
}

tl_value tl_zero_vectors(tl_call *call, const tl_matrices *shape, tl_dtype dtype, int64_t length) {
    tl_layout layout = shape->batch;
    layout.sizes[layout.rank] = length;
    return zeroed(call, tl_blank(call, dtype, layout.rank + (length >= 0), layout.sizes));
}

void *tl_batch_item(tl_value x, const tl_matrices *shape, int64_t i) {
    const tl_layout *layout = &x.tensor->layout;
    return x.tensor->data + i * tl_size_product(layout, shape->batch.rank, layout->rank) *
                                tl_dtype_size(layout->dtype);
}

bool tl_are_small(const tl_matrices *shape, int64_t sides, tl_value a, tl_small_matrices *job) {
    /* OpenBLAS is faster on many sides, and on complex matrices that are not tiny. */
    int side = TL_MAX(shape->rows, shape->columns);
    bool is_faster = sides <= TL_SMALL_SIDE &&
                     (side <= TL_TINY_SIDE || !tl_dtype_is_complex(shape->batch.dtype));
    if (side > TL_SMALL_SIDE || (!is_faster && tl_blas_is_available())) return false;
    *job = (tl_small_matrices){.dtype = shape->batch.dtype,
                               .count = shape->count,
                               .rows = shape->rows,
                               .columns = shape->columns,
                               .sides = sides,
                               .a = a.tensor->data};
    return true;
}

tl_status tl_find_lapack(tl_call *call, tl_dtype dtype, const char *name, tl_lapack *lapack) {
    TL_TRY(call->status);
    bool is_complex = tl_dtype_is_complex(dtype);
    bool unitary = is_complex && strncmp(name, "or", 2) == 0;
    char symbol[16];
    (void)snprintf(symbol, sizeof symbol, "%c%s%s_",
                   (is_complex ? "cz" : "sd")[tl_dtype_real(dtype) == TL_FLOAT64],
                   unitary ? "un" : "", unitary ? name + 2 : name);
    *lapack = (tl_lapack){.dtype = dtype};
    TL_TRY(tl_blas_load(call->err));
    lapack->routine = tl_blas_routine(symbol);
    return lapack->routine ? TL_OK : tl_refuse(call, "this OpenBLAS has no %s", symbol);
}

enum { SLOTS = 20 };

/* Fortran passes everything by address, and then the length of each string, which is always 1
 * here. The calling conventions of our targets let a routine ignore arguments beyond its own. */
typedef const void *slot;
typedef void fortran_routine(slot, slot, slot, slot, slot, slot, slot, slot, slot, slot, slot, slot,
                             slot, slot, slot, slot, slot, slot, slot, slot);

static int32_t invoke(tl_call *call, const tl_lapack *lapack, const slot *args, int count) {
    call->status = tl_poll(call->err);
    if (call->status == TL_OK && !tl_blas_enter())
        call->status = tl_raise(call, "the process is exiting");
    if (call->status != TL_OK) return 0;
    int32_t info = 0;
    slot s[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        s[i] = i < count ? args[i] : (slot)1; // NOLINT(performance-no-int-to-ptr)
    s[count] = &info;
    for (int i = 0; i < count - 1; i++) {
        if (s[i]) continue;
        s[i] = lapack->work;
        s[i + 1] = &lapack->work_size;
    }
    ((fortran_routine *)lapack->routine)(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9],
                                         s[10], s[11], s[12], s[13], s[14], s[15], s[16], s[17],
                                         s[18], s[19]);
    tl_blas_leave();
    return info;
}

int32_t tl_call_lapack(tl_call *call, tl_lapack *lapack, const void *const *args, int count) {
    bool needs_work = false;
    for (int i = 0; i < count; i++) needs_work |= !args[i];
    if (call->status == TL_OK && needs_work && !lapack->work) {
        tl_element answer = {0};
        invoke(call, &(tl_lapack){lapack->routine, lapack->dtype, &answer, -1}, args, count);
        /* A size in float32 may have been rounded down. */
        double size = tl_load_as_float(tl_dtype_real(lapack->dtype), &answer) * (1 + 0x1p-22) + 1;
        lapack->work_size = size >= 1 && size < INT32_MAX ? (int32_t)size : INT32_MAX;
        lapack->work = tl_scratch(call, lapack->work_size, (size_t)tl_dtype_size(lapack->dtype));
        if (!lapack->work) call->status = TL_ERR_MEMORY;
    }
    return call->status == TL_OK ? invoke(call, lapack, args, count) : 0;
}

tl_status tl_check_finite(tl_call *call, tl_value x) {
    TL_REQUIRE(call,
               !tl_holds_anywhere(call, TL_DO(call, "logical_not", TL_DO(call, "isfinite", x))),
               "the input matrix contains non-finite values");
    return call->status;
}

tl_status tl_check_infos(tl_call *call, tl_value infos, const char *is_what) {
    TL_TRY(call->status);
    for (int64_t i = 0, count = tl_numel(&infos.tensor->layout); i < count; i++) {
        int32_t info = ((const int32_t *)infos.tensor->data)[i];
        TL_REQUIRE(call, info == 0, "matrix %lld of the batch is %s (it failed at row %d)",
                   (long long)i, is_what, info);
    }
    return TL_OK;
}
