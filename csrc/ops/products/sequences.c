#include "ops/products/sequences.h"

#include <string.h>

#include "dispatch/compose.h"
#include "values/copy.h"

/* Gives a copy, which no other thread can change once it is checked. */
static tl_status read_descending(tl_call *call, int i, const char *name, const int64_t **items,
                                 int64_t *count, int64_t *sum) {
    const tl_tensor *tensor = tl_arg_tensor(call, i);
    tl_layout layout = tensor->layout;
    TL_REQUIRE(call, layout.dtype == TL_INT64 && layout.rank == 1 && layout.sizes[0] > 0,
               "%s must be a 1-d int64 tensor that is not empty", name);
    *count = layout.sizes[0];
    int64_t *copy = tl_scratch(call, *count, sizeof(int64_t));
    if (!copy) return TL_ERR_MEMORY;
    tl_set_contiguous(&layout);
    tl_copy_elements(&layout, copy, &tensor->layout, tensor->data);
    *sum = 0;
    for (int64_t j = 0; j < *count; j++)
        TL_REQUIRE(call,
                   copy[j] > 0 && (j == 0 || copy[j] <= copy[j - 1]) &&
                       tl_checked_add(*sum, copy[j], sum),
                   "%s must be positive and sorted in decreasing order", name);
    *items = copy;
    return TL_OK;
}

tl_status tl_read_batch_sizes(tl_call *call, int i, int64_t rows, const int64_t **batch_sizes,
                              int64_t *steps) {
    int64_t sum;
    TL_TRY(read_descending(call, i, "batch_sizes", batch_sizes, steps, &sum));
    TL_REQUIRE(call, sum == rows, "batch_sizes must add up to the rows of the data");
    return TL_OK;
}

tl_status tl_run_recurrent_network(tl_call *call, bool is_packed, tl_layers_fn *run_layers) {
    tl_value tokens = call->args[0];
    const tl_layout *input = tl_arg_layout(call, 0);
    bool batch_first = !is_packed && tl_arg_bool(call, 1 + TL_RNN_BATCH_FIRST);
    tl_sequence sequence = {0};
    if (is_packed) {
        TL_REQUIRE(call, input->rank == 2, "the data must have 2 dims");
        sequence.rows = input->sizes[0];
        TL_TRY(tl_read_batch_sizes(call, 1, sequence.rows, &sequence.batch_sizes, &sequence.steps));
        sequence.batch = sequence.batch_sizes[0];
    } else {
        TL_REQUIRE(call, input->rank == 3, "the input must have 3 dims");
        sequence.rows = tl_size_product(input, 0, 2);
        sequence.steps = input->sizes[batch_first];
        sequence.batch = input->sizes[!batch_first];
    }
    if (batch_first) tokens = TL_DO(call, "transpose.int", tokens, tl_int(0), tl_int(1));
    TL_TRY(run_layers(call, 1 + is_packed, sequence, &tokens));
    if (batch_first) tokens = TL_DO(call, "transpose.int", tokens, tl_int(0), tl_int(1));
    return tl_return(call, tokens);
}

/* Lengths give batch sizes, and batch sizes give lengths, in the same way: item j of the second
 * result counts the items above j. */
static tl_status return_conjugate(tl_call *call, const int64_t *items, int64_t count,
                                  const int64_t **conjugate) {
    tl_layout layout;
    tl_contiguous_layout(&layout, TL_INT64, 1, items);
    tl_tensor *result;
    TL_TRY(tl_new_result(call, 1, &layout, &result));
    int64_t *counts = (int64_t *)result->data;
    for (int64_t j = 0; j < items[0]; j++) {
        while (items[count - 1] <= j) count--;
        counts[j] = count;
    }
    *conjugate = counts;
    return TL_OK;
}

/* `padded` is [steps, batch, ...]. */
static void move_steps(const tl_tensor *padded, const tl_tensor *packed, const int64_t *batch_sizes,
                       int64_t steps, bool to_padded) {
    if (tl_numel(&packed->layout) == 0) return;
    tl_layout in_packed = packed->layout;
    tl_layout in_padded = in_packed;
    memcpy(in_padded.strides, padded->layout.strides + 1, (size_t)in_padded.rank * sizeof(int64_t));
    int64_t size = tl_dtype_size(in_packed.dtype);
    for (int64_t step = 0, row = 0; step < steps; row += batch_sizes[step++]) {
        in_packed.sizes[0] = in_padded.sizes[0] = batch_sizes[step];
        char *wide = padded->data + step * padded->layout.strides[0] * size;
        char *tight = packed->data + row * in_packed.strides[0] * size;
        if (to_padded) tl_copy_elements(&in_padded, wide, &in_packed, tight);
        else tl_copy_elements(&in_packed, tight, &in_padded, wide);
    }
}

static tl_status run_pack(tl_call *call) {
    tl_value padded = call->args[0];
    TL_REQUIRE(call, padded.tensor->layout.rank >= 2, "the input needs 2 dims at least");
    TL_REQUIRE(call, tl_numel(&padded.tensor->layout) > 0, "cannot pack an empty tensor");
    if (tl_arg_bool(call, 2)) padded = TL_DO(call, "transpose.int", padded, tl_int(0), tl_int(1));
    TL_TRY(call->status);
    const tl_layout *shape = &padded.tensor->layout;
    const int64_t *lengths;
    int64_t batch;
    int64_t total;
    TL_TRY(read_descending(call, 1, "lengths", &lengths, &batch, &total));
    TL_REQUIRE(call, batch == shape->sizes[1], "there must be one length for each sequence");
    TL_REQUIRE(call, lengths[0] <= shape->sizes[0], "a length is above the padded length");

    tl_layout layout;
    tl_contiguous_layout(&layout, shape->dtype, shape->rank - 1, shape->sizes + 1);
    layout.sizes[0] = total;
    tl_tensor *packed;
    const int64_t *batch_sizes;
    TL_TRY(tl_new_result(call, 0, &layout, &packed));
    TL_TRY(return_conjugate(call, lengths, batch, &batch_sizes));
    move_steps(padded.tensor, packed, batch_sizes, lengths[0], false);
    return TL_OK;
}

static tl_status run_pad(tl_call *call) {
    enum { DATA, BATCH_SIZES, BATCH_FIRST, PADDING, TOTAL_LENGTH };
    const tl_tensor *packed = tl_arg_tensor(call, DATA);
    tl_layout layout = packed->layout;
    TL_REQUIRE(call, layout.rank >= 1, "the data needs a dim");
    TL_TRY(tl_check_rank(layout.rank + 1, call->err));
    TL_TRY(tl_check_number_fits(layout.dtype, call->args[PADDING], call->err));
    const int64_t *batch_sizes;
    int64_t steps;
    TL_TRY(tl_read_batch_sizes(call, BATCH_SIZES, layout.sizes[0], &batch_sizes, &steps));
    int64_t total_length = tl_arg_int(call, TOTAL_LENGTH);
    TL_REQUIRE(call, total_length <= 0 || total_length >= steps,
               "total_length is below the longest sequence's length");

    memcpy(layout.sizes + 1, packed->layout.sizes, (size_t)layout.rank++ * sizeof(int64_t));
    layout.sizes[0] = TL_MAX(steps, total_length);
    layout.sizes[1] = batch_sizes[0];
    tl_set_contiguous(&layout);
    tl_value padded = tl_make_tensor(call, &layout);
    TL_TRY(call->status);
    tl_fill_tensor(padded.tensor, call->args[PADDING]);
    move_steps(padded.tensor, packed, batch_sizes, steps, true);
    const int64_t *lengths;
    TL_TRY(return_conjugate(call, batch_sizes, steps, &lengths));
    if (tl_arg_bool(call, BATCH_FIRST))
        padded = TL_DO(call, "transpose.int", padded, tl_int(0), tl_int(1));
    return tl_return(call, padded);
}

static const tl_op rows[] = {
    {TL_DIRECT(
        "aten::_pack_padded_sequence(Tensor input, Tensor lengths, bool batch_first) -> (Tensor, Tensor)",
        TL_DATA_DEPENDENT, run_pack)},
    {TL_DIRECT(
        "aten::_pad_packed_sequence(Tensor data, Tensor batch_sizes, bool batch_first, Scalar padding_value, int total_length) -> (Tensor, Tensor)",
        TL_DATA_DEPENDENT, run_pad)},
};
TL_OPERATORS(sequences, rows);
