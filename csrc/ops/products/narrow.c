#include "ops/products/narrow.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/move.h"
#include "ops/indexing/selection.h"
#include "values/copy.h"

enum { WEIGHTS_PER_THREAD = 1 << 15 };

static const char *const names[] = {[TL_PACKED_FLOAT32] = "float32",
                                    [TL_PACKED_FLOAT16] = "float16",
                                    [TL_PACKED_BFLOAT16] = "bfloat16",
                                    [TL_PACKED_INT8] = "int8",
                                    [TL_PACKED_INT4] = "int4"};

const char *tl_packing_name(tl_packing packing) { return names[packing]; }

tl_status tl_packing_named(const char *name, tl_packing *packing, tl_error *err) {
    for (*packing = TL_PACKED_FLOAT16; *packing <= TL_PACKED_INT4; ++*packing)
        if (strcmp(names[*packing], name) == 0) return TL_OK;
    return tl_fail(err, TL_ERR_ARGUMENT,
                   "weights must be 'float16', 'bfloat16', 'int8' or 'int4', not '%.80s'", name);
}

/* Reading the arguments. */

static bool read_layout(const tl_value *args, tl_layout *layout) {
    /* More would overflow the strips' sizes, and no memory holds them. */
    const int64_t most_weights = (int64_t)1 << 48;
    tl_value size = args[TL_NARROW_SIZE], dtype = args[TL_NARROW_DTYPE];
    if (size.tag != TL_TAG_LIST || size.list->count < 2 || size.list->count > TL_MAX_RANK ||
        dtype.tag != TL_TAG_INT || !tl_dtype_exists(dtype.i) ||
        !tl_dtype_is_float((tl_dtype)dtype.i))
        return false;
    *layout = (tl_layout){.dtype = (tl_dtype)dtype.i, .rank = (int32_t)size.list->count};
    int64_t count = 1;
    for (int d = 0; d < layout->rank; d++) {
        tl_value item = size.list->items[d];
        if (item.tag != TL_TAG_INT || item.i <= 0 || item.i > most_weights / count) return false;
        layout->sizes[d] = item.i;
        count *= item.i;
    }
    tl_set_contiguous(layout);
    return true;
}

static bool read_weight(const tl_value *args, tl_narrow_weight *weight) {
    tl_strips *strips = &weight->strips;
    tl_error ignored;
    if (!tl_is_tensor(args[TL_NARROW_STRIPS]) || args[TL_NARROW_PACKING].tag != TL_TAG_STRING ||
        args[TL_NARROW_TRANSPOSED].tag != TL_TAG_BOOL || !read_layout(args, &weight->layout) ||
        tl_packing_named(args[TL_NARROW_PACKING].string->bytes, &strips->packing, &ignored))
        return false;
    weight->bytes = args[TL_NARROW_STRIPS].tensor;
    weight->transposed = args[TL_NARROW_TRANSPOSED].i != 0;
    strips->data = weight->bytes->data;
    strips->n = weight->layout.sizes[weight->transposed];
    strips->k = tl_numel(&weight->layout) / strips->n;
    const tl_layout *bytes = &weight->bytes->layout;
    return (!weight->transposed || weight->layout.rank == 2) && bytes->dtype == TL_UINT8 &&
           bytes->rank == 2 && bytes->sizes[0] == tl_strip_count(strips->n) &&
           bytes->sizes[1] == tl_strip_bytes(strips->packing, strips->k) &&
           tl_is_contiguous(bytes) && (uintptr_t)strips->data % sizeof(float) == 0;
}

tl_status tl_read_narrow_weight(const tl_value *args, tl_narrow_weight *weight, tl_error *err) {
    if (read_weight(args, weight)) return TL_OK;
    return tl_fail(err, TL_ERR_FORMAT, "a narrow weight does not fit its width, shape and dtype");
}

tl_status tl_check_narrow_scales(const tl_narrow_weight *weight, tl_error *err) {
    const tl_strips *strips = &weight->strips;
    if (!tl_is_integer_packing(strips->packing)) return TL_OK;
    for (int64_t strip = 0; strip < tl_strip_count(strips->n); strip++) {
        const float *peaks =
            (const float *)(strips->data + strip * tl_strip_bytes(strips->packing, strips->k));
        for (int j = 0; j < TL_STRIP_WIDTH; j++)
            if (!isfinite(peaks[j]) || peaks[j] < 0)
                return tl_fail(err, TL_ERR_FORMAT, "a narrow weight has the scale %g", peaks[j]);
    }
    return TL_OK;
}

/* Widening. */

typedef struct widening_job {
    const tl_narrow_weight *weight;
    tl_dtype dtype;
    char *elements;
} widening_job;

static void widen_strips(void *context, int64_t begin, int64_t end) {
    enum { DEPTH = 8 * TL_GROUP_DEPTH };
    _Alignas(64) float floats[DEPTH * TL_STRIP_WIDTH];
    const widening_job *job = context;
    const tl_strips *strips = &job->weight->strips;
    int64_t column_stride = job->weight->transposed ? 1 : strips->k;
    int64_t row_stride = job->weight->transposed ? strips->n : 1;
    for (int64_t strip = begin; strip < end; strip++)
        for (int64_t k = 0, column = strip * TL_STRIP_WIDTH; k < strips->k; k += DEPTH) {
            int64_t depth = TL_MIN(strips->k - k, DEPTH);
            int64_t columns = TL_MIN(strips->n - column, TL_STRIP_WIDTH);
            for (int64_t row = 0; row < depth; row += TL_GROUP_DEPTH)
                tl_strip_coder()->widen(floats + row * TL_STRIP_WIDTH, strips, strip,
                                        (k + row) / TL_GROUP_DEPTH);
            int64_t first = column * column_stride + k * row_stride;
            tl_copy_elements(
                &(tl_layout){job->dtype, 2, {columns, depth}, {column_stride, row_stride}},
                job->elements + first * tl_dtype_size(job->dtype),
                &(tl_layout){TL_FLOAT32, 2, {columns, depth}, {1, TL_STRIP_WIDTH}}, floats);
        }
}

void tl_widen_weight(const tl_narrow_weight *weight, tl_dtype dtype, void *elements) {
    tl_parallel_for(tl_ceil_div(weight->strips.n, TL_STRIP_WIDTH),
                    WEIGHTS_PER_THREAD / TL_STRIP_WIDTH / weight->strips.k + 1, widen_strips,
                    &(widening_job){weight, dtype, elements});
}

static tl_status run_widen(tl_call *call) {
    tl_narrow_weight weight;
    tl_tensor *result;
    TL_TRY(tl_read_narrow_weight(call->args, &weight, call->err));
    TL_TRY(tl_new_result(call, 0, &weight.layout, &result));
    tl_widen_weight(&weight, weight.layout.dtype, result->data);
    return TL_OK;
}

typedef struct lookup_job {
    const tl_strips *strips;
    const int64_t *columns;
    float *rows;
} lookup_job;

static void look_up(void *context, int64_t begin, int64_t end) {
    const lookup_job *job = context;
    for (int64_t i = begin; i < end; i++)
        tl_strip_coder()->widen_column(job->rows + i * job->strips->k, job->strips,
                                       job->columns[i]);
}

static tl_status run_embedding(tl_call *call) {
    tl_narrow_weight weight;
    TL_TRY(tl_read_narrow_weight(call->args, &weight, call->err));
    const tl_tensor *index = tl_arg_tensor(call, TL_NARROW_ARGS);
    TL_REQUIRE(call, weight.layout.rank == 2 && !weight.transposed, "the weight must be 2-d");
    TL_TRY(tl_check_index_dtype(call, index));
    TL_TRY(tl_check_rank(index->layout.rank + 1, call->err));
    int64_t *columns;
    TL_TRY(tl_index_offsets(call, index, &(tl_layout){TL_UINT8, 1, {weight.strips.n}, {1}}, 0,
                            TL_REJECT_NEGATIVE, &columns));
    tl_layout layout = index->layout;
    layout.dtype = weight.layout.dtype;
    layout.sizes[layout.rank++] = weight.strips.k;
    tl_set_contiguous(&layout);
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    TL_TRY(tl_contiguous_result(call, result, TL_FLOAT32, &result));
    tl_parallel_for(tl_numel(&index->layout), WEIGHTS_PER_THREAD / 4 / weight.strips.k + 1, look_up,
                    &(lookup_job){&weight.strips, columns, (float *)result->data});
    return TL_OK;
}

/* Stand-ins. */

typedef struct stand_in {
    tl_narrow_weight weight;
    tl_element only; /* NaN, so that reading it by mistake cannot go unnoticed */
} stand_in;

static void release_stand_in(void *owner) {
    tl_tensor_release(((stand_in *)owner)->weight.bytes);
    tl_free(owner);
}

tl_status tl_make_stand_in(const tl_narrow_weight *weight, tl_tensor **out, tl_error *err) {
    stand_in *owner = tl_malloc(sizeof *owner);
    if (!owner) return tl_fail_memory(err);
    owner->weight = *weight;
    tl_retain(tl_tensor_value(weight->bytes));
    tl_store_number(weight->layout.dtype, &owner->only, tl_float(NAN));
    tl_storage *storage;
    tl_status status = tl_storage_wrap(&owner->only, sizeof owner->only, TL_CONSTANT,
                                       release_stand_in, owner, &storage, err);
    if (status != TL_OK) {
        release_stand_in(owner);
        return status;
    }
    tl_layout layout = weight->layout;
    memset(layout.strides, 0, sizeof layout.strides);
    status = tl_tensor_over(storage, 0, &layout, out, err);
    tl_storage_release(storage);
    return status;
}

const tl_narrow_weight *tl_narrow_behind(const tl_storage *storage) {
    return storage->release == release_stand_in ? &((stand_in *)storage->owner)->weight : NULL;
}

tl_value tl_plain_weight(tl_call *call, tl_value value) {
    const tl_narrow_weight *weight =
        tl_is_tensor(value) ? tl_narrow_behind(value.tensor->storage) : NULL;
    if (!weight) return value;
    tl_value plain = tl_make_tensor(call, &weight->layout);
    if (call->status == TL_OK) tl_widen_weight(weight, weight->layout.dtype, plain.tensor->data);
    return plain;
}

#define NARROW_WEIGHT "Tensor strips, str packing, int[] size, bool transposed, ScalarType dtype"
static const tl_op rows[] = {
    {TL_DIRECT("tl::widen(" NARROW_WEIGHT ") -> Tensor", TL_PURE, run_widen),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_NAMED_OR_UNKNOWN_DTYPE, .role = TL_ROLE_WIDENING)},
    {TL_DIRECT("tl::narrow_embedding(" NARROW_WEIGHT ", Tensor indices) -> Tensor", TL_PURE,
               run_embedding),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_NAMED_OR_UNKNOWN_DTYPE, .traits = TL_FORGETS_DIM_ORDER)},
};
TL_OPERATORS(narrow, rows);
