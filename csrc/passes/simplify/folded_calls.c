#include "passes/simplify/folded_calls.h"

#include "ir/rewrite.h"

static void append_int(tl_text *key, int64_t i) { tl_text_append(key, &i, sizeof i); }

/* A constant never changes, so where its elements lie tells what they are. A trace has a tensor of
 * its own for each use of a number, so one element counts by its value, unless it may be viewed. */
static void append_tensor(tl_text *key, const tl_tensor *tensor, bool may_be_viewed) {
    tl_append_layout(key, &tensor->layout);
    append_int(key, tensor->wrapped_number);
    if (tl_numel(&tensor->layout) == 1 && !may_be_viewed) {
        tl_text_append(key, tensor->data, (size_t)tl_dtype_size(tensor->layout.dtype));
    } else {
        append_int(key, (intptr_t)tensor->storage);
        append_int(key, (intptr_t)tensor->data);
    }
}

/* Long and nested containers count by their address. */
static void append_value(tl_text *key, tl_value value, bool may_be_viewed, bool is_item) {
    enum { LONGEST = 256 };
    append_int(key, value.tag);
    if (tl_is_tensor(value)) {
        append_tensor(key, value.tensor, may_be_viewed);
    } else if ((value.tag == TL_TAG_STRING || value.tag == TL_TAG_DEVICE) &&
               value.string->length <= LONGEST) {
        append_int(key, value.string->length);
        tl_text_append(key, value.string->bytes, (size_t)value.string->length);
    } else if (value.tag == TL_TAG_LIST && value.list->count <= LONGEST && !is_item) {
        append_int(key, value.list->count);
        for (int64_t i = 0; i < value.list->count; i++)
            append_value(key, value.list->items[i], may_be_viewed, true);
    } else if (!tl_is_none(value)) {
        append_int(key, value.i);
    }
}

void **tl_results_of_call(tl_folded_calls *folded, const tl_node *node, const tl_value *args) {
    const tl_operator *op = node->callee.op;
    tl_text key = {0};
    append_int(&key, (intptr_t)op);
    append_int(&key, node->output_count);
    bool may_be_viewed = !op->row->plan;
    for (int i = 0; i < node->input_count; i++) append_value(&key, args[i], may_be_viewed, false);
    void **place =
        key.failed ? NULL : tl_map_slot(&folded->calls, &folded->arena, key.bytes, key.length);
    tl_text_release(&key);
    return place;
}

bool tl_count_storage(tl_folded_calls *folded, tl_value value, int64_t *bytes) {
    for (int64_t i = 0; value.tag == TL_TAG_LIST && i < value.list->count; i++)
        if (tl_is_tensor(value.list->items[i]) &&
            !tl_count_storage(folded, value.list->items[i], bytes))
            return false;
    if (!tl_is_tensor(value)) return true;
    tl_storage *storage = value.tensor->storage;
    uintptr_t address = (uintptr_t)storage;
    void **seen = tl_map_slot(&folded->storages, &folded->arena, &address, sizeof address);
    if (!seen) return false;
    if (!*seen) *bytes += storage->bytes;
    *seen = storage;
    return true;
}
