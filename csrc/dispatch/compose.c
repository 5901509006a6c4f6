#include "dispatch/compose.h"

#include <inttypes.h>
#include <string.h>

#include "dispatch/temporaries.h"

enum { MAX_ARGS = 32, MAX_RESULTS = 8, MOST_PARTS = 48 };

/* What the helpers give after a failure. Its counts start too high ever to reach zero. */
static tl_value placeholder(void) {
    static tl_element element;
    static tl_storage storage = {
        .references = 1U << 30, .is_shared = true, .access = TL_CONSTANT, .data = element.bytes};
    static tl_tensor tensor = {.counted = {1U << 30, true},
                               .data = element.bytes,
                               .storage = &storage,
                               .layout = {TL_FLOAT32, 1, {0}, {1}}};
    return tl_tensor_value(&tensor);
}

static tl_value fail(tl_call *call, tl_status status) {
    call->status = status;
    return placeholder();
}

tl_value tl_keep(tl_call *call, tl_value owned) {
    if (call->status != TL_OK) {
        tl_release(owned);
        return placeholder();
    }
    if (!tl_is_counted(owned)) return owned;
    tl_status status = tl_push_temporary(call->exec, (tl_temporary){.value = owned});
    return status == TL_OK ? owned : fail(call, status);
}

size_t tl_mark(const tl_call *call) { return call->exec->temporary_count; }

void tl_release_to_mark(tl_call *call, size_t mark) {
    tl_pop_temporaries(call->exec, mark, call->status == TL_OK);
}

static tl_value make_sequence(tl_call *call, tl_tag tag, const tl_value *items, int64_t count) {
    if (call->status != TL_OK) return placeholder();
    tl_value sequence;
    tl_status status = tl_list_new(count, &sequence, call->err);
    if (status != TL_OK) return fail(call, status);
    sequence.tag = tag;
    for (int64_t i = 0; i < count; i++) sequence.list->items[i] = tl_retain(items[i]);
    return tl_keep(call, sequence);
}

tl_value tl_make_list(tl_call *call, const tl_value *items, int64_t count) {
    return make_sequence(call, TL_TAG_LIST, items, count);
}

tl_value tl_make_tuple(tl_call *call, const tl_value *items, int64_t count) {
    return make_sequence(call, TL_TAG_TUPLE, items, count);
}

tl_value tl_make_ints(tl_call *call, const int64_t *ints, int64_t count) {
    tl_value list = tl_none();
    if (call->status == TL_OK) call->status = tl_int_list_new(ints, count, &list, call->err);
    return tl_keep(call, list);
}

tl_value tl_make_string(tl_call *call, const char *text) {
    tl_value string = tl_none();
    if (call->status == TL_OK)
        call->status = tl_string_new(text, (int64_t)strlen(text), &string, call->err);
    return tl_keep(call, string);
}

tl_value tl_make_tensor(tl_call *call, const tl_layout *layout) {
    tl_tensor *tensor = NULL;
    if (call->status == TL_OK) call->status = tl_tensor_new(layout, &tensor, call->err);
    return tensor ? tl_keep(call, tl_tensor_value(tensor)) : placeholder();
}

tl_value tl_cast(tl_call *call, tl_value tensor, tl_dtype dtype) {
    if (call->status != TL_OK) return placeholder();
    if (!tl_is_tensor(tensor) || tensor.tensor->layout.dtype == dtype) return tensor;
    if (call->exec->recorder) return TL_DO(call, "to.dtype", tensor, tl_int(dtype));
    tl_layout layout;
    tl_tensor *copy;
    tl_status status =
        tl_layout_like(&tensor.tensor->layout, TL_PRESERVE_FORMAT, &layout, call->err);
    layout.dtype = dtype;
    if (status == TL_OK) status = tl_temporary_copy(call->exec, tensor.tensor, &layout, &copy);
    return status == TL_OK ? tl_tensor_value(copy) : fail(call, status);
}

tl_value tl_wrap_number(tl_call *call, tl_value number) {
    tl_value wrapped = tl_make_tensor(call, &(tl_layout){.dtype = tl_number_dtype(number)});
    if (call->status != TL_OK) return wrapped;
    tl_store_number(wrapped.tensor->layout.dtype, wrapped.tensor->data, number);
    wrapped.tensor->wrapped_number = true;
    return wrapped;
}

static bool is_same_call(const tl_site *a, const tl_site *b) {
    return a->callee.op == b->callee.op && a->callee.form == b->callee.form &&
           a->arg_count == b->arg_count && a->constant_args == b->constant_args;
}

/* The index of the part that makes the call `wanted`; that of a new part; or MOST_PARTS for none.
 *
 * Parts are kept in the order that they were first called, so the next one usually fits. After a
 * branch has gone another way, or once a loop has used up the parts, any that fits is taken: a
 * part's guard makes it safe for every call of its operator. */
static size_t choose_part(const tl_call *call, const tl_site *wanted) {
    const tl_site *site = call->site;
    size_t count = site->part_count, index = call->next_part;
    if (index == count && count < MOST_PARTS) return count;
    for (size_t tried = 0; tried < count; tried++, index++) {
        if (index == count) index = 0;
        if (is_same_call(&site->parts[index], wanted)) return index;
    }
    return count;
}

static tl_status call_site(const tl_call *call, tl_site *site, const tl_value *args,
                           tl_value *results) {
    const tl_recorder *recorder = call->exec->recorder;
    return (recorder ? recorder->call : tl_site_call)(site, call->exec, args, results);
}

/* Of `args`, those from `given` on are the schema's defaults. */
static tl_status call_part(tl_call *call, tl_callee callee, const tl_value *args, int given,
                           int arg_count, tl_value *results) {
    int result_count = callee.op->result_count;
    tl_site wanted = {.callee = callee,
                      .arg_count = arg_count,
                      .result_count = result_count,
                      .constant_args = ((uint64_t)1 << arg_count) - ((uint64_t)1 << given)};
    /* A view has nothing to keep. */
    bool is_one_off = call->site->is_one_off || callee.op->row->flags & TL_METADATA_ONLY;
    size_t index = is_one_off ? MOST_PARTS : choose_part(call, &wanted);
    if (index == MOST_PARTS) {
        wanted.is_one_off = true;
        tl_status status = call_site(call, &wanted, args, results);
        tl_site_release(&wanted);
        return status;
    }
    tl_site *part = tl_part_site(call, index);
    if (!part) return TL_ERR_MEMORY;
    if (!part->callee.op) *part = wanted;
    call->next_part = (uint32_t)index + 1;
    return call_site(call, part, args, results);
}

tl_value tl_do(tl_call *call, const char *name, const tl_value *args, int count) {
    if (call->status != TL_OK) return placeholder();
    tl_callee callee = tl_callee_named(name);
    if (!callee.op)
        return fail(call,
                    tl_refuse(call, "it needs the operator %s, which is not supported", name));
    const tl_operator *op = callee.op;
    int arg_count = TL_MAX(count, op->arg_count);
    bool fits = arg_count <= MAX_ARGS && op->result_count <= MAX_RESULTS &&
                tl_callee_accepts(callee, arg_count, op->result_count);
    tl_value all[MAX_ARGS], results[MAX_RESULTS];
    for (int i = 0; fits && i < arg_count; i++) {
        fits = i < count || op->args[i].has_default;
        all[i] = i < count ? args[i] : op->args[i].default_value;
        if (i < op->arg_count && op->args[i].tags == 1U << TL_TAG_TENSOR && tl_is_number(all[i]))
            all[i] = tl_wrap_number(call, all[i]);
    }
    if (!fits)
        return fail(call,
                    tl_fail(call->err, TL_ERR_INTERNAL, "%s was given %d arguments", name, count));
    if (call->status == TL_OK)
        call->status = call_part(call, callee, all, count, arg_count, results);
    if (call->status != TL_OK) return placeholder();
    if (op->result_count <= 1) return op->result_count ? tl_keep(call, results[0]) : tl_none();
    tl_value tuple = tl_make_tuple(call, results, op->result_count);
    for (int i = 0; i < op->result_count; i++) tl_release(results[i]);
    return tuple;
}

tl_value tl_item(tl_call *call, tl_value sequence, int64_t index) {
    if (call->status != TL_OK) return placeholder();
    bool is_sequence = sequence.tag == TL_TAG_LIST || sequence.tag == TL_TAG_TUPLE;
    if (is_sequence && index >= 0 && index < sequence.list->count)
        return sequence.list->items[index];
    return fail(call,
                tl_raise(call, "a %s has no item %" PRId64, tl_tag_name(sequence.tag), index));
}

tl_status tl_return_items(tl_call *call, tl_value tuple) {
    for (int i = 0; i < call->result_count; i++)
        call->results[i] = tl_retain(tl_item(call, tuple, i));
    return call->status;
}
