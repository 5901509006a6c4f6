/* Turns clone, contiguous and a `to` that reorders or must copy into clone_dim_order. A plain cast
 * stays, to be fused as the elementwise operator that it is. */
#include <string.h>

#include "analysis/lowered_copies.h"
#include "analysis/operator_facts.h"
#include "ir/rewrite.h"

/* Takes `value`, which `status` says was made. */
static tl_var *keep(tl_pass_context *context, tl_status status, const tl_value *value,
                    const tl_type *type) {
    if (status != TL_OK) return tl_allocated(context, NULL);
    tl_var *constant = tl_new_constant(context, *value, type);
    tl_release(*value);
    return constant;
}

static tl_var *order_for(tl_pass_context *context, int64_t format) {
    static const int64_t images[] = {0, 2, 3, 1}, volumes[] = {0, 2, 3, 4, 1};
    if (format == TL_PRESERVE_FORMAT) return tl_new_constant(context, tl_none(), NULL);
    const tl_type *item = tl_simple_type(TL_TYPE_INT);
    const tl_type *type =
        tl_allocated(context, tl_type_new(&context->module->arena, TL_TYPE_LIST, &item, 1));
    int rank = format == TL_CONTIGUOUS_FORMAT ? 0 : format == TL_CHANNELS_LAST ? 4 : 5;
    tl_value order;
    return type ? keep(context,
                       tl_int_list_new(rank == 4 ? images : volumes, rank, &order, context->err),
                       &order, type)
                : NULL;
}

/* The constant for an argument; None if the operator lacks it. */
static tl_value option(const tl_node *node, const char *name) {
    const tl_var *input = tl_named_input(node, name);
    return input ? input->constant : tl_none();
}

static bool is_set(tl_value flag) { return !tl_is_none(flag) && flag.i != 0; }

static void lower(tl_pass_context *context, tl_node *node) {
    for (int i = 1; i < node->input_count; i++)
        if (!tl_input(node, i)->is_constant) return;
    tl_value device = option(node, "device"), dtype = option(node, "dtype"),
             asked = option(node, "memory_format");
    if (tl_named_input(node, "other") || is_set(option(node, "layout")) ||
        is_set(option(node, "pin_memory")))
        return;
    if (!tl_is_none(device) && (device.tag != TL_TAG_DEVICE || !tl_string_is(device.string, "cpu")))
        return;
    int64_t format = tl_is_none(asked) ? TL_PRESERVE_FORMAT : asked.i;
    bool always = tl_role_of(node) == TL_ROLE_CLONE || is_set(option(node, "copy"));
    if (format < 0 || format > TL_CHANNELS_LAST_3D || (format == TL_PRESERVE_FORMAT && !always))
        return;

    const char *when = always                             ? TL_COPY_ALWAYS
                       : tl_role_of(node) == TL_ROLE_CAST ? TL_COPY_UNLESS_SIMILAR
                                                          : TL_COPY_UNLESS_DENSE;
    const char *label = node->callee.op->name;
    tl_value word;
    tl_status status = tl_string_new(when, (int64_t)strlen(when), &word, context->err);
    tl_var *inputs[] = {tl_input(node, 0), order_for(context, format),
                        keep(context, status, &word, NULL),
                        tl_new_constant(context, dtype, tl_simple_type(TL_TYPE_ANY))};
    if (tl_retarget(context, node, always ? TL_SURE_COPY : TL_POSSIBLE_COPY, inputs,
                    TL_COUNT_OF(inputs)))
        node->label = label;
}

static tl_status lower_copies(tl_pass_context *context) {
    TL_EACH_NODE(node, context->graph->body) {
        if (tl_is_plain(node, TL_ROLE_CLONE) || tl_is_plain(node, TL_ROLE_CAST) ||
            TL_CALLS(node, "aten::contiguous"))
            lower(context, node);
    }
    return TL_OK;
}

const tl_pass tl_lower_copies = {"lower_copies", lower_copies};
