/* What vmap needs at run time. frontend/export/batching.c describes batches and their levels. */
#include "dispatch/compose.h"
#include "values/promotion.h"

enum { OPERANDS, LEVELS, PROMOTES, MOST_OPERANDS = TL_MAX_RANK };

/* The dtype that a call on one item of each operand would compute in. */
static tl_dtype dtype_of_items(const tl_value *operands, const int *ranks, int count) {
    tl_tensor items[MOST_OPERANDS];
    tl_value values[MOST_OPERANDS];
    for (int i = 0; i < count; i++) {
        items[i] =
            (tl_tensor){.wrapped_number = operands[i].tensor->wrapped_number,
                        .layout = {.dtype = operands[i].tensor->layout.dtype, .rank = ranks[i]}};
        values[i] = tl_tensor_value(&items[i]);
    }
    return tl_result_dtype(values, count);
}

/* Whether it matters to promotion that a tensor of this dtype has dims. */
static bool competes(tl_dtype dtype, tl_dtype common) {
    return tl_can_cast(common, dtype) || tl_dtype_is_float(dtype);
}

/* Gives each batch a dim for every level, and then as many dims as the largest item has, so that
 * broadcasting pairs the right ones. */
static tl_status align_batches(tl_call *call) {
    const tl_value *operands = tl_arg_list(call, OPERANDS)->items;
    int count = call->result_count, ranks[MOST_OPERANDS] = {0}, rank = 0;
    tl_ints levels;
    TL_TRY(tl_arg_ints(call, LEVELS, &levels));
    TL_REQUIRE(call,
               levels.count == count && tl_arg_list(call, OPERANDS)->count == count &&
                   count <= MOST_OPERANDS,
               "expected levels and a result for each operand");
    uint32_t all = 0;
    for (int i = 0; i < count; i++) {
        ranks[i] = operands[i].tensor->layout.rank - __builtin_popcount((uint32_t)levels.at[i]);
        TL_REQUIRE(call, ranks[i] >= 0, "a batch has fewer dimensions than levels");
        rank = TL_MAX(rank, ranks[i]);
        all |= (uint32_t)levels.at[i];
    }
    tl_dtype common = dtype_of_items(operands, ranks, count);
    bool promotes = tl_arg_bool(call, PROMOTES) && tl_dtype_exists(common);
    for (int i = 0; i < count; i++) {
        tl_value operand = operands[i];
        if (promotes && competes(operand.tensor->layout.dtype, common))
            operand = tl_cast(call, operand, common);
        int64_t dim = 0;
        for (uint32_t rest = levels.at[i] ? all : 0; rest; rest &= rest - 1, dim++)
            if (!(levels.at[i] >> __builtin_ctz(rest) & 1))
                operand = TL_DO(call, "unsqueeze", operand, tl_int(dim));
        for (int d = ranks[i]; levels.at[i] && d < rank; d++)
            operand = TL_DO(call, "unsqueeze", operand, tl_int(dim));
        call->results[i] = tl_retain(operand);
    }
    return call->status;
}

/* The elements from each item to the next, if they are views at even steps; otherwise -1. */
static int64_t step_between(const tl_list *items) {
    const tl_tensor *first = items->items[0].tensor;
    int64_t step = 0;
    for (int64_t i = 1; i < items->count; i++) {
        const tl_tensor *item = items->items[i].tensor;
        int64_t own = tl_storage_offset(item) - tl_storage_offset(items->items[i - 1].tensor);
        if (item->storage != first->storage || !tl_same_layout(&item->layout, &first->layout) ||
            (i > 1 && own != step))
            return -1;
        step = own;
    }
    return step;
}

/* As stack, but items that are views of a batch become one view of it, which can be written. */
static tl_status join_batch(tl_call *call) {
    const tl_list *items = tl_arg_list(call, 0);
    int64_t step = items->count > 0 ? step_between(items) : -1;
    if (step < 0) return tl_return(call, TL_DO(call, "stack", call->args[0]));
    const tl_layout *item = &items->items[0].tensor->layout;
    int64_t sizes[TL_MAX_RANK + 1] = {items->count}, strides[TL_MAX_RANK + 1] = {step};
    for (int d = 0; d < item->rank; d++) {
        sizes[d + 1] = item->sizes[d];
        strides[d + 1] = item->strides[d];
    }
    return tl_return(call, TL_DO(call, "as_strided", items->items[0],
                                 tl_make_ints(call, sizes, item->rank + 1),
                                 tl_make_ints(call, strides, item->rank + 1)));
}

static const tl_op rows[] = {
    {TL_DIRECT("tl::align_batches(Tensor[] operands, int[] levels, bool promotes) -> ...",
               TL_MAY_ALIAS, align_batches)},
    {TL_DIRECT("tl::join_batch(Tensor[] items) -> Tensor", TL_MAY_ALIAS | TL_SEES_LAYOUT,
               join_batch)},
};
TL_OPERATORS(batches, rows);
