#include "ops/products/nested.h"

#include <string.h>

#include "base/alloc.h"
#include "dispatch/compose.h"
#include "values/copy.h"

/* The owner of a nested tensor's storage. */
typedef struct nesting {
    tl_storage *elements;
    tl_layout layout;
    int64_t count;
    int64_t lengths[];
} nesting;

static void release_nesting(void *owner) {
    tl_storage_release(((nesting *)owner)->elements);
    tl_free(owner);
}

bool tl_is_nested(const tl_tensor *tensor, tl_lengths *lengths) {
    if (tensor->storage->release != release_nesting) return false;
    const nesting *owner = tensor->storage->owner;
    *lengths = (tl_lengths){owner->count, owner->lengths};
    return tl_same_layout(&owner->layout, &tensor->layout);
}

tl_status tl_return_nested(tl_call *call, tl_value tokens, tl_lengths lengths) {
    TL_TRY(call->status);
    const tl_tensor *plain = tokens.tensor;
    int64_t total = 0;
    for (int64_t i = 0; i < lengths.count; i++) total += lengths.at[i];
    const tl_layout *layout = &plain->layout;
    TL_REQUIRE(call, layout->rank == 3 && layout->sizes[0] == 1 && layout->sizes[1] == total,
               "a nested result must have a row for each token");
    size_t bytes = (size_t)lengths.count * sizeof(int64_t);
    nesting *owner = tl_malloc(sizeof(nesting) + bytes);
    if (!owner) return tl_fail_memory(call->err);
    owner->elements = tl_storage_retain(plain->storage);
    owner->layout = plain->layout;
    owner->count = lengths.count;
    memcpy(owner->lengths, lengths.at, bytes);
    tl_storage *storage;
    tl_status status = tl_storage_wrap(plain->storage->data, plain->storage->bytes, TL_WRITABLE,
                                       release_nesting, owner, &storage, call->err);
    if (status != TL_OK) {
        release_nesting(owner);
        return status;
    }
    tl_tensor *nested;
    status = tl_tensor_over(storage, plain->data - plain->storage->data, &plain->layout, &nested,
                            call->err);
    tl_storage_release(storage);
    if (status == TL_OK) call->results[0] = tl_tensor_value(nested);
    return status;
}

/* Counts the true elements in each row of the mask, and says whether all come before the false. */
static tl_status measure_mask(tl_call *call, tl_lengths *lengths, bool *left_aligned) {
    const tl_layout *padded = tl_arg_layout(call, 0);
    const tl_tensor *mask = tl_arg_tensor(call, 1);
    const int64_t *sizes = mask->layout.sizes;
    TL_REQUIRE(call, mask->layout.dtype == TL_BOOL, "the mask must be bool");
    TL_REQUIRE(call,
               padded->rank == 3 && mask->layout.rank == 2 && sizes[0] == padded->sizes[0] &&
                   sizes[1] == padded->sizes[1],
               "the input must be [batch, tokens, features] and the mask [batch, tokens]");
    int64_t *counts = tl_scratch(call, sizes[0], sizeof(int64_t));
    if (!counts) return TL_ERR_MEMORY;
    *left_aligned = true;
    for (int64_t i = 0; i < sizes[0]; i++) {
        counts[i] = 0;
        for (int64_t j = 0; j < sizes[1]; j++)
            if (mask->data[i * mask->layout.strides[0] + j * mask->layout.strides[1]])
                *left_aligned &= counts[i]++ == j;
    }
    *lengths = (tl_lengths){sizes[0], counts};
    return TL_OK;
}

static tl_status run_left_aligned(tl_call *call) {
    tl_lengths lengths;
    bool left_aligned;
    TL_TRY(measure_mask(call, &lengths, &left_aligned));
    return tl_return(call, tl_bool(left_aligned));
}

/* Moves each sequence between its place among the tokens and the start of its padded row. */
static void move_sequences(const tl_tensor *padded, const tl_tensor *tokens, tl_lengths lengths,
                           bool to_padded) {
    tl_layout in_tokens = tokens->layout;
    tl_layout in_padded = padded->layout;
    int64_t size = tl_dtype_size(in_tokens.dtype);
    in_padded.sizes[0] = 1;
    in_padded.sizes[2] = in_tokens.sizes[2];
    char *next = tokens->data;
    for (int64_t i = 0; i < lengths.count; i++) {
        in_tokens.sizes[1] = in_padded.sizes[1] = lengths.at[i];
        if (tl_numel(&in_tokens) == 0) continue;
        char *row = padded->data + i * in_padded.strides[0] * size;
        if (to_padded) tl_copy_elements(&in_padded, row, &in_tokens, next);
        else tl_copy_elements(&in_tokens, next, &in_padded, row);
        next += lengths.at[i] * in_tokens.strides[1] * size;
    }
}

static tl_status run_from_mask(tl_call *call) {
    tl_lengths lengths;
    bool left_aligned;
    TL_TRY(measure_mask(call, &lengths, &left_aligned));
    TL_REQUIRE(call, left_aligned || !tl_arg_bool(call, 2), "the mask must be left-aligned");
    const tl_tensor *padded = tl_arg_tensor(call, 0);
    int64_t sizes[] = {1, 0, padded->layout.sizes[2]};
    for (int64_t i = 0; i < lengths.count; i++) sizes[1] += lengths.at[i];
    tl_layout layout;
    tl_contiguous_layout(&layout, padded->layout.dtype, 3, sizes);
    tl_value tokens = tl_make_tensor(call, &layout);
    TL_TRY(call->status);
    move_sequences(padded, tokens.tensor, lengths, false);
    return tl_return_nested(call, tokens, lengths);
}

static tl_status run_to_padded(tl_call *call) {
    const tl_tensor *tokens = tl_arg_tensor(call, 0);
    tl_lengths lengths;
    if (!tl_is_nested(tokens, &lengths))
        return tl_refuse(call, "only nn.TransformerEncoder's own nested tensors are supported");
    int64_t least[] = {lengths.count, 0, tokens->layout.sizes[2]};
    for (int64_t i = 0; i < lengths.count; i++) least[1] = TL_MAX(least[1], lengths.at[i]);
    TL_REQUIRE(call, tl_numel(&tokens->layout) > 0, "every sequence is empty");
    tl_layout layout;
    if (tl_has_arg(call, 2)) TL_TRY(tl_arg_shape(call, 2, tokens->layout.dtype, &layout));
    else tl_contiguous_layout(&layout, tokens->layout.dtype, 3, least);
    TL_REQUIRE(call, layout.rank == 3, "output_size must have 3 items");
    for (int d = 0; d < 3; d++)
        TL_REQUIRE(call, layout.sizes[d] >= least[d], "output_size cannot truncate");
    tl_tensor *padded;
    TL_TRY(tl_new_result(call, 0, &layout, &padded));
    tl_fill_tensor(padded, call->args[1]);
    move_sequences(padded, tokens, lengths, true);
    return TL_OK;
}

static tl_status run_is_nested(tl_call *call) {
    tl_lengths lengths;
    return tl_return(call, tl_bool(tl_is_nested(tl_arg_tensor(call, 0), &lengths)));
}

static const tl_op rows[] = {
    {TL_DIRECT(
        "aten::_nested_tensor_from_mask(Tensor t, Tensor mask, bool mask_check=True) -> Tensor",
        TL_DATA_DEPENDENT, run_from_mask)},
    {TL_DIRECT("aten::_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask) -> bool",
               TL_DATA_DEPENDENT, run_left_aligned)},
    {TL_DIRECT(
        "aten::to_padded_tensor(Tensor self, float padding, SymInt[]? output_size=None) -> Tensor",
        TL_DATA_DEPENDENT, run_to_padded)},
    {TL_DIRECT("prim::is_nested(Tensor a) -> bool", TL_NEVER_RAISES | TL_METADATA_ONLY,
               run_is_nested)},
};
TL_OPERATORS(nested, rows);
