/* The operators on a list of rows. A file may call them on any list, so they trust nothing in it.
 */
#include "regions/loop/rows.h"

#include <string.h>

#include "ops/shape/geometry.h"
#include "values/copy.h"

/* A format has the dtype, the rank and each size in a field, and the row's bytes in the last. With
 * more dims, a stack could be channels-last. */
enum { FIELD_BITS = 12, FIELD_LIMIT = 1 << FIELD_BITS, MOST_RANK = 2, BYTES_FIELD = 2 + MOST_RANK };

static int64_t field(int64_t format, int index) {
    return format >> index * FIELD_BITS & (FIELD_LIMIT - 1);
}

int64_t tl_row_format(const tl_layout *layout) {
    int64_t count = tl_numel(layout);
    if (layout->rank > MOST_RANK || count == 0 ||
        count >= FIELD_LIMIT / tl_dtype_size(layout->dtype))
        return 0;
    int64_t format = layout->dtype | layout->rank << FIELD_BITS;
    for (int d = 0; d < layout->rank; d++) format |= layout->sizes[d] << (2 + d) * FIELD_BITS;
    return format | count * tl_dtype_size(layout->dtype) << BYTES_FIELD * FIELD_BITS;
}

/* False for a number that is no format. */
static bool read_format(int64_t format, tl_layout *row) {
    if (!tl_dtype_exists(field(format, 0)) || field(format, 1) > MOST_RANK) return false;
    tl_contiguous_layout(row, (tl_dtype)field(format, 0), (int)field(format, 1),
                         (int64_t[]){field(format, 2), field(format, 3)});
    return format != 0 && tl_row_format(row) == format;
}

/* NULL if the list has no header. */
static tl_storage *block_of(const tl_list *list) {
    const tl_value *items = list->items;
    if (list->count < TL_ROW_HEADER_COUNT || items[TL_ROW_FORMAT].tag != TL_TAG_INT ||
        items[TL_ROW_USED_BYTES].tag != TL_TAG_INT || !tl_is_tensor(items[TL_ROW_BLOCK]))
        return NULL;
    tl_storage *block = items[TL_ROW_BLOCK].tensor->storage;
    bool is_ours = !block->release && block->access == TL_WRITABLE;
    return is_ours && (uint64_t)items[TL_ROW_USED_BYTES].i <= (uint64_t)block->bytes ? block : NULL;
}

static __attribute__((noinline)) char *grow_and_add(tl_list *list, int64_t format) {
    enum { FIRST_ROWS = 64 };
    int64_t used = list->count ? list->items[TL_ROW_USED_BYTES].i : 0;
    tl_layout layout;
    tl_tensor *block;
    tl_error ignored;
    tl_contiguous_layout(&layout, TL_UINT8, 1,
                         (int64_t[]){2 * used + FIRST_ROWS * field(format, BYTES_FIELD)});
    if (tl_list_reserve(list, TL_ROW_HEADER_COUNT, &ignored) != TL_OK ||
        tl_tensor_new(&layout, &block, &ignored) != TL_OK)
        return NULL;
    if (list->count) {
        memcpy(block->data, block_of(list)->data, (size_t)used);
        tl_release(list->items[TL_ROW_BLOCK]);
    }
    list->count = TL_ROW_HEADER_COUNT;
    list->items[TL_ROW_FORMAT] = tl_int(format);
    list->items[TL_ROW_USED_BYTES] = tl_int(used);
    list->items[TL_ROW_BLOCK] = tl_tensor_value(block);
    return tl_add_row(list, format);
}

char *tl_add_row(tl_list *list, int64_t format) {
    if (list->counted.frozen || format == 0) return NULL;
    if (list->count == 0) return grow_and_add(list, format);
    const tl_storage *block = block_of(list);
    if (!block || list->count != TL_ROW_HEADER_COUNT || list->items[TL_ROW_FORMAT].i != format)
        return NULL;
    int64_t *used = &list->items[TL_ROW_USED_BYTES].i, bytes = field(format, BYTES_FIELD);
    if (block->bytes - *used < bytes) return grow_and_add(list, format);
    *used += bytes;
    return block->data + *used - bytes;
}

static tl_status append_row(tl_call *call) {
    const tl_tensor *item = tl_arg_tensor(call, 1);
    int64_t format = tl_row_format(&item->layout);
    char *place = tl_add_row(tl_arg_list(call, 0), format);
    if (!place) return tl_list_append(tl_arg_list(call, 0), tl_retain(call->args[1]), call->err);
    tl_layout row;
    tl_contiguous_layout(&row, item->layout.dtype, item->layout.rank, item->layout.sizes);
    tl_copy_elements(&row, place, &item->layout, item->data);
    return TL_OK;
}

enum { IS_JOINED, JOINED, ITEMS };

/* A concatenation along a dim has its elements where a stack along that dim has. */
static tl_status join_rows(tl_call *call, const tl_storage *block, const tl_layout *row,
                           int64_t count, int dim) {
    tl_layout from = *row, to, layout = *row;
    tl_insert_dim(&from, dim, count, tl_numel(row));
    tl_contiguous_layout(&to, from.dtype, from.rank, from.sizes);
    if (tl_arg_bool(call, 1)) layout = to;
    else layout.sizes[dim] *= count;
    tl_set_contiguous(&layout);
    tl_tensor *joined;
    TL_TRY(tl_new_result(call, JOINED, &layout, &joined));
    tl_copy_elements(&to, joined->data, &from, block->data);
    call->results[IS_JOINED] = tl_bool(true);
    return TL_OK;
}

static tl_status finish_rows(tl_call *call) {
    const tl_list *list = tl_arg_list(call, 0);
    tl_storage *block = block_of(list);
    tl_layout row = {0};
    bool has_rows = block && read_format(list->items[TL_ROW_FORMAT].i, &row);
    int64_t bytes = has_rows ? field(list->items[TL_ROW_FORMAT].i, BYTES_FIELD) : 1;
    int64_t count = has_rows ? list->items[TL_ROW_USED_BYTES].i / bytes : 0,
            first = has_rows ? TL_ROW_HEADER_COUNT : 0;
    int64_t rank = row.rank + tl_arg_bool(call, 1), dim = tl_arg_int(call, 2);
    if (has_rows && list->count == TL_ROW_HEADER_COUNT && dim >= -rank && dim < rank)
        return join_rows(call, block, &row, count, (int)(dim < 0 ? dim + rank : dim));
    call->results[IS_JOINED] = tl_bool(false);
    TL_TRY(tl_list_new(count + list->count - first, &call->results[ITEMS], call->err));
    tl_value *item = call->results[ITEMS].list->items;
    for (int64_t i = 0; i < count; i++) {
        tl_tensor *view;
        TL_TRY(tl_tensor_over(block, i * bytes, &row, &view, call->err));
        *item++ = tl_tensor_value(view);
    }
    for (int64_t i = first; i < list->count; i++) *item++ = tl_retain(list->items[i]);
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_DIRECT("tl::append_row(t[](a!) rows, Tensor item) -> ()", TL_MAY_ALIAS, append_row)},
    {TL_DIRECT("tl::finish_rows(t[] rows, bool stacks, int dim) -> (bool, Tensor?, Tensor[]?)",
               TL_MAY_ALIAS, finish_rows)},
};
TL_OPERATORS(rows_of_lists, rows);
