/* Quantised embeddings. A row stands for integer * scale + shift, with a scale and a shift of its
 * own. A table is packed parameters, or else fused: a uint8 matrix whose rows end in those two
 * numbers. A row's variant is the bits of an integer; below 8, the two numbers are float16. */
#include <inttypes.h>
#include <math.h>

#include "base/watch.h"
#include "kernels/half.h"
#include "ops/quantized/quantized.h"

typedef struct table {
    int64_t count, width;
    int bits;
    const tl_tensor *rows; /* contiguous */
    bool is_fused;
    tl_quantized weight; /* of packed parameters, where each integer has a byte */
} table;

static int64_t trailer_bytes(int bits) {
    return bits == 8 ? 2 * sizeof(float) : 2 * sizeof(uint16_t);
}

static float to_float16(float x) { return tl_float16_to_float(tl_float16_from_float(x)); }

static tl_status read_table(tl_call *call, table *t) {
    tl_value value = call->args[0];
    t->is_fused = tl_is_tensor(value);
    t->bits = call->op->variant;
    if (!t->is_fused) {
        TL_TRY(tl_read_quantized_table(value, &value, &t->bits, call->err));
        TL_TRY(tl_read_quantized(value, &t->weight, call->err));
        value = tl_tensor_value(t->weight.integers);
    }
    const tl_layout *layout = &value.tensor->layout;
    int64_t trailer = t->is_fused ? trailer_bytes(t->bits) : 0;
    TL_REQUIRE(call,
               layout->dtype == TL_UINT8 && layout->rank == 2 && layout->sizes[1] >= trailer &&
                   layout->sizes[1] <= INT32_MAX,
               "expected a uint8 matrix whose rows end in a scale and a shift");
    t->count = layout->sizes[0];
    t->width = (layout->sizes[1] - trailer) * (t->is_fused ? 8 / t->bits : 1);
    return tl_contiguous_as(call, value.tensor, TL_UINT8, &t->rows);
}

static void read_scale_and_shift(const table *t, int64_t index, const uint8_t *end, float pair[2]) {
    uint16_t halves[2];
    if (!t->is_fused) {
        pair[0] = (float)tl_channel_scale(&t->weight, index);
        pair[1] = -(float)tl_channel_zero_point(&t->weight, index) * pair[0];
        for (int i = 0; i < 2 && t->bits < 8; i++) pair[i] = to_float16(pair[i]);
    } else if (t->bits == 8) {
        memcpy(pair, end - trailer_bytes(8), 2 * sizeof *pair);
    } else {
        memcpy(halves, end - sizeof halves, sizeof halves);
        for (int i = 0; i < 2; i++) pair[i] = tl_float16_to_float(halves[i]);
    }
}

static tl_status add_row(tl_call *call, const table *t, int64_t index, float factor, float *sums) {
    TL_REQUIRE(call, index >= 0 && index < t->count,
               "the index %" PRId64 " is out of bounds for %" PRId64 " rows", index, t->count);
    int64_t bytes = t->rows->layout.sizes[1];
    const uint8_t *row = (const uint8_t *)t->rows->data + index * bytes;
    float pair[2];
    read_scale_and_shift(t, index, row + bytes, pair);
    /* The products are exact in float64, so each sum rounds as a fused multiply-add does. */
    double scale = pair[0] * factor;
    float shift = pair[1] * factor;
    int bits = t->is_fused ? t->bits : 8;
    for (int64_t i = 0; i < t->width; i++) {
        int integer = row[i * bits >> 3] >> (i * bits & 7) & ((1 << bits) - 1);
        sums[i] = (float)(integer * scale + (sums[i] + shift));
    }
    return TL_OK;
}

/* Of the shape given, and then a row's width. */
static tl_status return_zeros(tl_call *call, const table *t, const int64_t *sizes, int rank,
                              float **rows) {
    tl_layout layout;
    tl_tensor *result;
    TL_TRY(tl_check_rank(rank + 1, call->err));
    tl_contiguous_layout(&layout, TL_FLOAT32, rank, sizes);
    layout.sizes[layout.rank++] = t->width;
    tl_set_contiguous(&layout);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    *rows = memset(result->data, 0, (size_t)tl_numel(&layout) * sizeof(float));
    return TL_OK;
}

static tl_status read_indices(tl_call *call, int i, const int64_t **indices, int64_t *count) {
    const tl_tensor *tensor = tl_arg_tensor(call, i);
    TL_REQUIRE(call, tensor->layout.dtype == TL_INT64 || tensor->layout.dtype == TL_INT32,
               "indices and offsets must be int64 or int32");
    TL_TRY(tl_contiguous_as(call, tensor, TL_INT64, &tensor));
    *indices = (const int64_t *)tensor->data;
    *count = tl_numel(&tensor->layout);
    return TL_OK;
}

static tl_status run_embedding(tl_call *call) {
    table t;
    const int64_t *indices;
    int64_t count;
    float *rows;
    TL_TRY(read_table(call, &t));
    TL_TRY(read_indices(call, 1, &indices, &count));
    TL_TRY(
        return_zeros(call, &t, tl_arg_layout(call, 1)->sizes, tl_arg_layout(call, 1)->rank, &rows));
    for (int64_t i = 0; i < count; i++)
        TL_TRY(add_row(call, &t, indices[i], 1, rows + i * t.width));
    return TL_OK;
}

enum { INDICES = 1, OFFSETS, IS_PRUNED = 5, FACTORS, KEPT_ROWS, HAS_LAST_OFFSET };

typedef struct bags {
    table table;
    const int64_t *indices, *kept_rows; /* a pruned row is kept as -1 */
    int64_t count, unpruned_rows;
    const float *factors;
} bags;

static tl_status sum_bag(tl_call *call, const bags *all, int64_t begin, int64_t end, float *sums) {
    TL_REQUIRE(call, begin >= 0 && begin <= end && end <= all->count,
               "the offsets must not fall, or pass the number of indices");
    for (int64_t i = begin; i < end; i++) {
        int64_t index = all->indices[i];
        if (all->kept_rows) {
            TL_REQUIRE(call, index >= 0 && index < all->unpruned_rows, "an index is out of bounds");
            index = all->kept_rows[index];
            if (index == -1) continue;
        }
        TL_TRY(add_row(call, &all->table, index, all->factors ? all->factors[i] : 1, sums));
    }
    return TL_OK;
}

/* Like PyTorch, it always sums, whatever the mode. */
static tl_status run_bags(tl_call *call) {
    bags all = {0};
    TL_TRY(read_table(call, &all.table));
    TL_TRY(read_indices(call, INDICES, &all.indices, &all.count));
    if (tl_arg_bool(call, IS_PRUNED) && tl_has_arg(call, KEPT_ROWS))
        TL_TRY(read_indices(call, KEPT_ROWS, &all.kept_rows, &all.unpruned_rows));
    if (all.unpruned_rows == 1) all.kept_rows = NULL; /* PyTorch's mark for no pruning */
    const tl_tensor *factors;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, FACTORS), TL_FLOAT32, &factors));
    TL_REQUIRE(call, !factors || tl_numel(&factors->layout) == all.count,
               "expected a weight for each index");
    all.factors = factors ? (const float *)factors->data : NULL;

    const tl_layout *shape = tl_arg_layout(call, INDICES);
    const int64_t *offsets = NULL;
    int64_t offset_count = shape->sizes[0];
    TL_REQUIRE(call, shape->rank == (tl_has_arg(call, OFFSETS) ? 1 : 2),
               "expected a vector of indices with offsets, or a matrix without");
    if (shape->rank == 1) TL_TRY(read_indices(call, OFFSETS, &offsets, &offset_count));
    int64_t count = offset_count - tl_arg_bool(call, HAS_LAST_OFFSET);
    float *sums;
    TL_TRY(return_zeros(call, &all.table, &count, 1, &sums));
    for (int64_t b = 0; b < count && !tl_should_stop(); b++) {
        int64_t begin = offsets ? offsets[b] : b * shape->sizes[1];
        int64_t end = !offsets               ? begin + shape->sizes[1]
                      : b + 1 < offset_count ? offsets[b + 1]
                                             : all.count;
        TL_TRY(sum_bag(call, &all, begin, end, sums + b * all.table.width));
    }
    return TL_OK;
}

static tl_status run_unfuse(tl_call *call) {
    table t;
    float *rows;
    TL_TRY(read_table(call, &t));
    TL_TRY(return_zeros(call, &t, &t.count, 1, &rows));
    for (int64_t i = 0; i < t.count; i++) TL_TRY(add_row(call, &t, i, 1, rows + i * t.width));
    return TL_OK;
}

/* `to` is zeroed. */
static void fuse_row(const float *from, int64_t width, int bits, uint8_t *to) {
    float range[2] = {INFINITY, -INFINITY}, top = (float)((1 << bits) - 1);
    tl_quantizeds()->widen_range(range, from, width);
    float shift = bits == 8 ? range[0] : to_float16(range[0]), span = range[1] - shift;
    float scale = span / top, inverse = top / (span + 1e-8F);
    if (bits == 8) {
        memcpy(to + width, (float[]){scale, shift}, 2 * sizeof(float));
    } else {
        scale = to_float16(scale) == 0 ? 1 : to_float16(scale);
        inverse = 1 / scale;
        uint16_t halves[] = {tl_float16_from_float(scale), tl_float16_from_float(shift)};
        memcpy(to + width * bits / 8, halves, sizeof halves);
    }
    for (int64_t i = 0; i < width; i++)
        to[i * bits / 8] |= (int)fminf(fmaxf(rintf((from[i] - shift) * inverse), 0), top)
                            << i * bits % 8;
}

static tl_status run_fuse(tl_call *call) {
    int bits = call->op->variant;
    if (call->arg_count > 1 && tl_arg_bool(call, 1))
        return tl_refuse(call, "optimized_qparams is not supported");
    const tl_tensor *floats = tl_arg_tensor(call, 0);
    if (floats->layout.rank != 2) return tl_refuse(call, "only a matrix can be fused");
    int64_t count = floats->layout.sizes[0], width = floats->layout.sizes[1];
    TL_REQUIRE(call, width % (8 / bits) == 0 && width <= INT32_MAX, "a row must fill whole bytes");
    TL_TRY(tl_contiguous_as(call, floats, TL_FLOAT32, &floats));
    int64_t bytes = width * bits / 8 + trailer_bytes(bits);
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 0, &(tl_layout){TL_UINT8, 2, {count, bytes}, {bytes, 1}}, &result));
    uint8_t *rows = memset(result->data, 0, (size_t)(count * bytes));
    for (int64_t i = 0; i < count; i++)
        fuse_row((const float *)floats->data + i * width, width, bits, rows + i * bytes);
    return TL_OK;
}

static tl_status run_prepack(tl_call *call) {
    return tl_quantized_table_new(call->args[0], 8, &call->results[0], call->err);
}

static tl_status run_unpack(tl_call *call) {
    tl_value weight;
    int bits;
    TL_TRY(tl_read_quantized_table(call->args[0], &weight, &bits, call->err));
    return tl_return(call, TL_DO(call, "clone", weight));
}

#define ROW(schema, run, bits)                                                                     \
    { TL_DIRECT("quantized::embedding_" schema " -> Tensor", TL_PURE, run), .variant = (bits) }
#define BAGS                                                                                       \
    " weight, Tensor indices, Tensor? offsets=None, bool scale_grad_by_freq=False, int mode=0, "   \
    "bool pruned_weights=False, Tensor? per_sample_weights=None, "                                 \
    "Tensor? compressed_indices_mapping=None, bool include_last_offset=False)"
#define PACKED(name, bits)                                                                         \
    ROW(name "(" TL_PACKED_EMBEDDING " weight, Tensor indices, bool pruned_weights=False)",        \
        run_embedding, bits),                                                                      \
        ROW("bag_" name "(" TL_PACKED_EMBEDDING BAGS, run_bags, bits)
#define FUSED(name, options, bits)                                                                 \
    ROW("bag_" name "_rowwise_offsets(Tensor" BAGS, run_bags, bits),                               \
        ROW("bag_" name "_prepack(Tensor weight" options ")", run_fuse, bits),                     \
        ROW("bag_" name "_unpack(Tensor weight)", run_unfuse, bits)
#define SEARCH ", bool optimized_qparams=False, int nbins=200, float ratio=0.16"

static const tl_op rows[] = {
    PACKED("byte", 8),
    PACKED("4bit", 4),
    FUSED("byte", "", 8),
    FUSED("4bit", SEARCH, 4),
    FUSED("2bit", SEARCH, 2),
    {TL_DIRECT("quantized::embedding_bag_prepack(QTensor weight) -> " TL_PACKED_EMBEDDING,
               TL_MAY_ALIAS, run_prepack)},
    ROW("bag_unpack(" TL_PACKED_EMBEDDING " W_prepack)", run_unpack, 0),
};
TL_OPERATORS(quantized_embedding, rows);
