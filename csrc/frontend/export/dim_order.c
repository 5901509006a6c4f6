/* ExecuTorch's operators that name a dim order, in terms of PyTorch's own. An order that is one of
 * PyTorch's memory formats becomes that, so the passes on copies treat it as any other clone. */
#include "frontend/export/importer.h"

typedef struct dim_order {
    int rank; /* -1 for the input's own order */
    int64_t dims[TL_MAX_RANK];
} dim_order;

static dim_order order_of(tl_importer *in, const tl_json *node) {
    const tl_json *argument = tl_named_argument(node, "dim_order");
    dim_order order = {.rank = -1};
    if (!argument || tl_json_get(argument, "as_none")) return order;
    tl_vars dims = tl_import_items(in, argument);
    if (!tl_builder_note(&in->builder, tl_check_rank(dims.count, in->builder.err))) return order;
    uint32_t seen = 0;
    for (int d = 0; d < dims.count; d++) {
        order.dims[d] = tl_is_constant_of(dims.at[d], TL_TAG_INT) ? dims.at[d]->constant.i : -1;
        if (order.dims[d] >= 0 && order.dims[d] < dims.count) seen |= 1U << order.dims[d];
    }
    if (seen == (1U << dims.count) - 1) order.rank = dims.count;
    else tl_import_damaged(in, "a dim order is no permutation");
    return order;
}

/* -1 if PyTorch has no name for it. */
static int memory_format_of(const dim_order *order) {
    bool is_identity = true, has_channels_last = order->rank == 4 || order->rank == 5;
    for (int d = 0; d < order->rank; d++) {
        is_identity &= order->dims[d] == d;
        has_channels_last &= order->dims[d] == (d == 0 ? 0 : d + 1 == order->rank ? 1 : d + 1);
    }
    if (is_identity) return order->rank < 0 ? TL_PRESERVE_FORMAT : TL_CONTIGUOUS_FORMAT;
    return !has_channels_last ? -1 : order->rank == 4 ? TL_CHANNELS_LAST : TL_CHANNELS_LAST_3D;
}

static tl_var *optional_argument(tl_importer *in, const tl_json *node, const char *name) {
    const tl_json *argument = tl_named_argument(node, name);
    return argument ? tl_import_argument(in, argument) : tl_build_none(&in->builder);
}

static tl_var *copy_in_order(tl_importer *in, tl_var *tensor, tl_var *dtype,
                             const dim_order *order) {
    tl_builder *builder = &in->builder;
    int format = memory_format_of(order);
    if (format < 0)
        tensor = TL_BUILD(builder, "permute", TL_TENSOR_TYPE, tensor,
                          tl_import_ints(in, order->dims, order->rank));
    tl_var *none = tl_build_none(builder);
    tl_var *memory_format = tl_build_int(builder, format < 0 ? TL_CONTIGUOUS_FORMAT : format);
    if (dtype && tl_is_constant_of(dtype, TL_TAG_NONE))
        tensor = TL_BUILD(builder, "clone", TL_TENSOR_TYPE, tensor, memory_format);
    else
        tensor = TL_BUILD(builder, "_to_copy", TL_TENSOR_TYPE, tensor, dtype, none, none, none,
                          tl_build_bool(builder, false), memory_format);
    if (format >= 0) return tensor;
    int64_t inverse[TL_MAX_RANK];
    for (int d = 0; d < order->rank; d++) inverse[order->dims[d]] = d;
    return TL_BUILD(builder, "permute", TL_TENSOR_TYPE, tensor,
                    tl_import_ints(in, inverse, order->rank));
}

static tl_var *empty_in_order(tl_importer *in, tl_var *sizes, tl_var *dtype,
                              const dim_order *order) {
    tl_builder *builder = &in->builder;
    tl_var *none = tl_build_none(builder);
    if (order->rank < 0)
        return TL_BUILD(builder, "empty.memory_format", TL_TENSOR_TYPE, sizes, dtype, none, none,
                        none, none);
    return TL_BUILD(builder, "empty_permuted", TL_TENSOR_TYPE, sizes,
                    tl_import_ints(in, order->dims, order->rank), dtype, none, none, none);
}

void tl_import_dim_order(tl_importer *in, const tl_json *node, const char *name) {
    const char *plain = tl_import_text(in, "%.*s", (int)strcspn(name, "."), name);
    bool is_empty = tl_text_is(plain, "_empty_dim_order");
    if (!is_empty && !tl_is_listed(plain, "_clone_dim_order _to_dim_order_copy")) {
        tl_import_unsupported(in, node, tl_import_text(in, "dim_order_ops::%s", plain), NULL);
        return;
    }
    dim_order order = order_of(in, node);
    /* ExecuTorch saves the arguments that go by position without their names. */
    tl_var *first = tl_import_argument(in, tl_argument_at(node, 0));
    tl_var *result;
    if (tl_named_argument(node, "out")) {
        /* The destination has the dtype and the order already. */
        result = optional_argument(in, node, "out");
        if (!is_empty)
            result = TL_BUILD(&in->builder, "copy_", TL_TENSOR_TYPE, result, first,
                              tl_build_bool(&in->builder, false));
    } else {
        result = (is_empty ? empty_in_order : copy_in_order)(
            in, first, optional_argument(in, node, "dtype"), &order);
    }
    tl_define_outputs(in, tl_json_get(node, "outputs"), (tl_vars){1, &result});
}
