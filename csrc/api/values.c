#include "api/values.h"

#include <string.h>

#include "api/outcome.h"
#include "dispatch/table.h"
#include "values/borrow.h"
#include "values/containers.h"
#include "values/copy.h"
#include "values/scalar.h"

static size_t item_count(const tvmlite_value *value) {
    if (value->kind == TVMLITE_KIND_LIST || value->kind == TVMLITE_KIND_TUPLE) return value->count;
    return value->kind == TVMLITE_KIND_DICT ? 2 * value->count : 0;
}

static void discard(const tvmlite_value *values, size_t count, int depth) {
    for (size_t i = 0; values && depth <= TL_MAX_NESTING && i < count; i++) {
        const tvmlite_tensor *tensor = &values[i].tensor;
        bool is_tensor = values[i].kind == TVMLITE_KIND_TENSOR ||
                         values[i].kind == TVMLITE_KIND_TENSOR_REQUIRING_GRAD;
        if (is_tensor && tensor->release) tensor->release(tensor->owner);
        discard(values[i].items, item_count(&values[i]), depth + 1);
    }
}

void tl_discard_values(const tvmlite_value *values, size_t count) { discard(values, count, 0); }

#define REQUIRE(condition, what)                                                                   \
    do {                                                                                           \
        if (!(condition)) return tl_fail(err, TL_ERR_ARGUMENT, "an argument " what);               \
    } while (0)

static tl_status layout_of(const tvmlite_tensor *tensor, tl_layout *layout, tl_error *err) {
    REQUIRE(tl_dtype_exists(tensor->dtype), "has an unknown dtype");
    REQUIRE(tensor->rank == 0 || (tensor->rank > 0 && tensor->sizes), "has no sizes");
    TL_TRY(tl_check_rank(tensor->rank, err));
    tl_contiguous_layout(layout, (tl_dtype)tensor->dtype, tensor->rank, tensor->sizes);
    for (int d = 0; tensor->strides && d < layout->rank; d++)
        layout->strides[d] = tensor->strides[d];
    REQUIRE(tl_check_sizes(layout, err) == TL_OK, "has impossible sizes");
    uintptr_t alignment = (uintptr_t)tl_dtype_size(tl_dtype_real(layout->dtype));
    REQUIRE(tl_numel(layout) == 0 || (tensor->data && (uintptr_t)tensor->data % alignment == 0),
            "has data that is NULL or not aligned to its dtype");
    return TL_OK;
}

/* `release` is called if this fails. */
static tl_status import_tensor(const tvmlite_tensor *tensor, tl_value *out, tl_error *err) {
    tl_borrowed_memory memory = {.data = tensor->data,
                                 .access = tensor->read_only ? TL_READ_ONLY : TL_WRITABLE,
                                 .release = tensor->release ? tensor->release : tl_release_nothing,
                                 .owner = tensor->owner};
    tl_tensor *borrowed = NULL;
    tl_status status = layout_of(tensor, &memory.layout, err);
    if (status == TL_OK) status = tl_tensor_borrow(&memory, &borrowed, err);
    else memory.release(memory.owner);
    if (status == TL_OK) *out = tl_tensor_value(borrowed);
    return status;
}

static tl_status import_items(const tvmlite_value *values, size_t count, tl_value *out, int depth,
                              tl_error *err);

static tl_status pair_up(tl_value *value, tl_error *err) {
    tl_value items = *value;
    *value = tl_none();
    tl_status status = tl_dict_new(value, err);
    for (int64_t i = 0; status == TL_OK && i < items.list->count; i += 2)
        status = tl_dict_set(value->dict, items.list->items[i], items.list->items[i + 1], err);
    tl_release(items);
    return status;
}

static tl_status import_container(const tvmlite_value *value, tl_value *out, int depth,
                                  tl_error *err) {
    size_t count = item_count(value);
    REQUIRE(depth < TL_MAX_NESTING, "is nested too deeply");
    REQUIRE(count == 0 || value->items, "has items that are NULL");
    tl_status status =
        (value->kind == TVMLITE_KIND_TUPLE ? tl_tuple_new : tl_list_new)((int64_t)count, out, err);
    if (status != TL_OK) {
        discard(value->items, count, depth + 1);
        return status;
    }
    TL_TRY(import_items(value->items, count, out->list->items, depth + 1, err));
    return value->kind == TVMLITE_KIND_DICT ? pair_up(out, err) : TL_OK;
}

static tl_status import_value(const tvmlite_value *value, tl_value *out, int depth, tl_error *err) {
    switch (value->kind) {
    case TVMLITE_KIND_NONE: return TL_OK;
    case TVMLITE_KIND_BOOL: *out = tl_bool(value->integer != 0); return TL_OK;
    case TVMLITE_KIND_INT: *out = tl_int(value->integer); return TL_OK;
    case TVMLITE_KIND_FLOAT: *out = tl_float(value->real); return TL_OK;
    case TVMLITE_KIND_COMPLEX: return tl_complex_new(value->real, value->imaginary, out, err);
    case TVMLITE_KIND_STRING:
        REQUIRE(value->string, "has a string that is NULL");
        return tl_string_new(value->string, (int64_t)value->count, out, err);
    case TVMLITE_KIND_TENSOR: return import_tensor(&value->tensor, out, err);
    case TVMLITE_KIND_TENSOR_REQUIRING_GRAD:
        TL_TRY(import_tensor(&value->tensor, out, err));
        REQUIRE(tl_dtype_is_inexact(out->tensor->layout.dtype),
                "requires gradients, but is not floating");
        out->tensor->requires_grad = true;
        return TL_OK;
    case TVMLITE_KIND_LIST:
    case TVMLITE_KIND_TUPLE:
    case TVMLITE_KIND_DICT: return import_container(value, out, depth, err);
    }
    return tl_fail(err, TL_ERR_ARGUMENT, "an argument is of an unknown kind");
}

static tl_status import_items(const tvmlite_value *values, size_t count, tl_value *out, int depth,
                              tl_error *err) {
    for (size_t i = 0; i < count; i++) {
        tl_status status = import_value(&values[i], &out[i], depth, err);
        if (status == TL_OK) continue;
        discard(values + i + 1, count - i - 1, depth);
        return status;
    }
    return TL_OK;
}

tl_status tl_import_values(const tvmlite_value *values, size_t count, tl_value *list,
                           tl_error *err) {
    return import_container(
        &(tvmlite_value){.kind = TVMLITE_KIND_LIST, .items = values, .count = count}, list, -1,
        err);
}

static void release_storage(void *storage) { tl_storage_release(storage); }

static tl_status export_tensor(const tl_tensor *tensor, tl_arena *arena, tvmlite_tensor *out,
                               tl_error *err) {
    tl_layout *layout = TL_ARENA_NEW(arena, tl_layout, 1);
    if (!layout || !tl_arena_defer(arena, release_storage, tl_storage_retain(tensor->storage)))
        return tl_fail_memory(err);
    tl_layout_assign(layout, &tensor->layout);
    *out = (tvmlite_tensor){.data = tensor->data,
                            .dtype = (tvmlite_dtype)layout->dtype,
                            .rank = layout->rank,
                            .sizes = layout->sizes,
                            .strides = layout->strides,
                            .read_only = tensor->storage->access != TL_WRITABLE};
    return TL_OK;
}

static tl_status export_value(tl_value value, tl_arena *arena, tvmlite_value *out, int depth,
                              tl_error *err);

static tl_status export_container(tl_value value, tl_arena *arena, tvmlite_value *out, int depth,
                                  tl_error *err) {
    if (depth >= TL_MAX_NESTING)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "the result is nested too deeply");
    const tl_dict *dict = NULL;
    if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) {
        out->kind = value.tag == TL_TAG_LIST ? TVMLITE_KIND_LIST : TVMLITE_KIND_TUPLE;
        out->count = (size_t)value.list->count;
    } else {
        dict = value.tag == TL_TAG_DICT ? value.dict : value.object->fields;
        out->kind = TVMLITE_KIND_DICT;
        out->count = (size_t)dict->count;
    }
    tvmlite_value *item = TL_ARENA_NEW(arena, tvmlite_value, item_count(out));
    if (!item) return tl_fail_memory(err);
    out->items = item;
    for (size_t i = 0; !dict && i < out->count; i++)
        TL_TRY(export_value(value.list->items[i], arena, item++, depth + 1, err));
    const tl_dict_entry *entry;
    for (int64_t at = 0; dict && (entry = tl_dict_next(dict, &at));) {
        TL_TRY(export_value(entry->key, arena, item++, depth + 1, err));
        TL_TRY(export_value(entry->value, arena, item++, depth + 1, err));
    }
    return TL_OK;
}

static tl_status export_value(tl_value value, tl_arena *arena, tvmlite_value *out, int depth,
                              tl_error *err) {
    switch (value.tag) {
    case TL_TAG_NONE:
    case TL_TAG_TYPE: out->kind = TVMLITE_KIND_NONE; return TL_OK;
    case TL_TAG_BOOL:
    case TL_TAG_INT:
        out->kind = value.tag == TL_TAG_BOOL ? TVMLITE_KIND_BOOL : TVMLITE_KIND_INT;
        out->integer = value.i;
        return TL_OK;
    case TL_TAG_FLOAT:
    case TL_TAG_COMPLEX:
        out->kind = value.tag == TL_TAG_FLOAT ? TVMLITE_KIND_FLOAT : TVMLITE_KIND_COMPLEX;
        out->real = tl_number_as_float(value);
        out->imaginary = tl_number_imag(value);
        return TL_OK;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE:
        out->kind = TVMLITE_KIND_STRING;
        out->count = (size_t)value.string->length;
        out->string = tl_arena_string(arena, value.string->bytes, out->count);
        return out->string ? TL_OK : tl_fail_memory(err);
    case TL_TAG_TENSOR:
        out->kind = TVMLITE_KIND_TENSOR;
        return export_tensor(value.tensor, arena, &out->tensor, err);
    default: return export_container(value, arena, out, depth, err);
    }
}

tl_status tl_export_value(tl_value value, tl_arena *arena, tvmlite_value *out, tl_error *err) {
    return export_value(value, arena, out, 0, err);
}

tl_status tl_export_result(tl_value value, tvmlite_value **result, tl_error *err) {
    tl_arena *arena;
    tvmlite_value *out = tl_handout_new(sizeof *out, &arena);
    tl_status status = out ? tl_export_value(value, arena, out, err) : tl_fail_memory(err);
    if (status == TL_OK) *result = out;
    else tl_handout_free(out);
    return status;
}

void tvmlite_free_result(tvmlite_value *result) { tl_handout_free(result); }

const tvmlite_value *tvmlite_find(const tvmlite_value *dict, const char *key) {
    if (!dict || !key || dict->kind != TVMLITE_KIND_DICT) return NULL;
    size_t length = strlen(key);
    for (size_t i = 0; i < dict->count; i++) {
        const tvmlite_value *pair = &dict->items[2 * i];
        if (pair->kind == TVMLITE_KIND_STRING && pair->count == length &&
            memcmp(pair->string, key, length) == 0)
            return pair + 1;
    }
    return NULL;
}

static tl_status look_at(const tvmlite_tensor *tensor, tl_value *out, tl_error *err) {
    REQUIRE(tensor, "is NULL");
    tvmlite_tensor unowned = *tensor;
    unowned.release = NULL;
    return import_tensor(&unowned, out, err);
}

static tl_status copy_checked(tl_tensor *to, const tl_tensor *from, tl_error *err) {
    if (!tl_same_shape(&to->layout, &from->layout))
        return tl_fail(err, TL_ERR_ARGUMENT,
                       "cannot copy a tensor of shape %s into one of shape %s",
                       tl_shape_text(&from->layout).text, tl_shape_text(&to->layout).text);
    REQUIRE(to->storage->access == TL_WRITABLE, "is read-only");
    REQUIRE(!tl_may_overlap(to, from), "overlaps the other");
    REQUIRE(tl_check_no_internal_overlap(to, err) == TL_OK, "has several elements in one place");
    tl_copy_tensor(to, from);
    return TL_OK;
}

tvmlite_status tvmlite_copy_tensor(const tvmlite_tensor *to, const tvmlite_tensor *from) {
    tl_error err;
    tl_value target = tl_none(), source = tl_none();
    tl_status status = tl_initialize(&err);
    if (status == TL_OK) status = look_at(to, &target, &err);
    if (status == TL_OK) status = look_at(from, &source, &err);
    if (status == TL_OK) status = copy_checked(target.tensor, source.tensor, &err);
    tl_release(target);
    tl_release(source);
    return tl_report(status, &err);
}
