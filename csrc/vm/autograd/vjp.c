#include "vm/autograd/vjp.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "ops/derivative.h"
#include "values/copy.h"
#include "values/walk.h"
#include "vm/autograd/backward.h"
#include "vm/instance.h"

/* The tensors of some values, and their outline: a copy of the lists, tuples and dicts with each
 * such tensor's number in its place, and None for anything else. */
typedef struct call_side {
    tl_value outline;
    tl_edges edges; /* counted */
    tl_layout *layouts;
    size_t layout_capacity;
} call_side;

struct tl_pullback {
    tl_program *program;
    tl_differentiable *method;
    call_side arguments, result;
};

static bool is_sequence(tl_value value) {
    return value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE;
}

/* Gives what stands for an item that is no container, for the caller to own. It may replace the
 * item.
 */
typedef tl_status leaf_fn(void *data, tl_value *item, tl_value *mapped, tl_error *err);

/* The caller owns `*mapped`, which starts as None, also after a failure. */
static tl_status map_leaves(tl_value *value, leaf_fn *leaf, void *data, int depth, tl_value *mapped,
                            tl_error *err) {
    if (depth > TL_MAX_NESTING)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "a value is nested too deeply");
    if (is_sequence(*value)) {
        TL_TRY(tl_list_new(value->list->count, mapped, err));
        mapped->tag = value->tag;
        for (int64_t i = 0; i < value->list->count; i++)
            TL_TRY(map_leaves(&value->list->items[i], leaf, data, depth + 1,
                              &mapped->list->items[i], err));
        return TL_OK;
    }
    if (value->tag != TL_TAG_DICT) return leaf(data, value, mapped, err);
    TL_TRY(tl_dict_new(mapped, err));
    tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(value->dict, &at));) {
        tl_value key = entry->key;
        if (tl_is_tensor(key))
            return tl_fail(err, TL_ERR_UNSUPPORTED,
                           "a dict whose keys are tensors cannot be differentiated");
        if (key.tag == TL_TAG_STRING)
            TL_TRY(tl_string_new(key.string->bytes, key.string->length, &key, err));
        else tl_retain(key);
        tl_status status = tl_dict_set(mapped->dict, key, tl_none(), err);
        tl_release(key);
        TL_TRY(status);
        TL_TRY(map_leaves(&entry->value, leaf, data, depth + 1,
                          tl_dict_find(mapped->dict, entry->key), err));
    }
    return TL_OK;
}

/* The forward call. */

typedef struct survey {
    tl_tape *tape;
    call_side *side;
} survey;

static tl_status note_tensor(void *data, tl_value *item, tl_value *number, tl_error *err) {
    const survey *s = data;
    if (item->tag == TL_TAG_OBJECT)
        return tl_fail(
            err, TL_ERR_UNSUPPORTED,
            "gradients cannot flow through an object of a script class: use tensors, or tuples, lists and dicts of them");
    if (!tl_is_tensor(*item) || !tl_dtype_is_inexact(item->tensor->layout.dtype)) return TL_OK;
    call_side *side = s->side;
    size_t count = side->edges.count;
    tl_edge origin;
    TL_TRY(tl_origin_of(s->tape, item->tensor, &origin, err));
    if (!tl_grow(&side->layouts, &side->layout_capacity, count + 1, sizeof(tl_layout)))
        return tl_fail_memory(err);
    const tl_layout *layout = &item->tensor->layout;
    tl_contiguous_layout(&side->layouts[count], layout->dtype, layout->rank, layout->sizes);
    TL_TRY(tl_append_edge(&side->edges, origin, err));
    tl_edge_retain(origin);
    *number = tl_int((int64_t)count);
    return TL_OK;
}

/* A tensor that is passed twice gets a gradient for each time. */
static tl_status track_argument(void *data, tl_value *item, tl_value *number, tl_error *err) {
    const survey *s = data;
    if (tl_is_tensor(*item) && tl_dtype_is_inexact(item->tensor->layout.dtype)) {
        if (item->tensor->history || item->counted->frozen) {
            tl_value alias;
            TL_TRY(tl_bare_alias(item->tensor, &alias, err));
            alias.tensor->is_argument = true;
            tl_release(*item);
            *item = alias;
        }
        TL_TRY(tl_start_history(s->tape, item->tensor, false, err));
    }
    return note_tensor(data, item, number, err);
}

/* Whatever the caller or a later call could overwrite, or free on another thread, is copied. */
static tl_status copy_visible_tensors(tl_backward *pass, tl_step *step, void *visible) {
    for (tl_entry *entry = step->entries; entry < step->entries + step->entry_count; entry++) {
        tl_tensor_release(entry->grad);
        entry->grad = NULL;
        if (!tl_is_tensor(entry->saved) || entry->is_constant) continue;
        const tl_tensor *saved = entry->saved.tensor;
        const tl_storage *storage = saved->storage;
        if (storage->access == TL_CONSTANT || !(storage->is_shared || storage->release ||
                                                tl_dict_find(visible, tl_address_key(storage))))
            continue;
        tl_value copy;
        TL_TRY(tl_copy_of(saved, &copy, pass->err));
        copy.tensor->storage->version = storage->version;
        tl_release(entry->saved);
        entry->saved = copy;
    }
    return TL_OK;
}

static tl_status isolate(const tl_pullback *pullback, const tl_value *values, int count,
                         tl_error *err) {
    tl_value visible;
    TL_TRY(tl_dict_new(&visible, err));
    tl_status status = TL_OK;
    for (int i = 0; status == TL_OK && i < count; i++)
        status = tl_gather_parts(values[i], visible.dict, err);
    tl_backward pass = {.roots = pullback->result.edges, .err = err};
    if (status == TL_OK) status = tl_visit_steps(&pass, copy_visible_tensors, visible.dict);
    tl_release(visible);
    return status;
}

static tl_status record_call(tl_pullback *pullback, tl_code *code, tl_tape *tape,
                             tl_value arguments, const tl_host *host, tl_value *result,
                             tl_error *err) {
    survey inputs = {tape, &pullback->arguments}, outputs = {tape, &pullback->result};
    TL_TRY(map_leaves(&arguments, track_argument, &inputs, 0, &pullback->arguments.outline, err));
    TL_TRY(tl_run_code(code, tape->state, arguments.list->items,
                       &(tl_run){.host = host, .tape = tape}, result, err));
    TL_TRY(map_leaves(result, note_tensor, &outputs, 0, &pullback->result.outline, err));
    return isolate(pullback, (tl_value[]){arguments, *result, tape->state}, 3, err);
}

tl_status tl_instance_vjp(tl_instance *instance, int method, const tl_value *args,
                          const tl_host *host, tl_value *result, tl_pullback **pullback,
                          tl_error *err) {
    tl_program *program = (tl_program *)tl_instance_program(instance);
    tl_compiled_method *compiled = &program->methods[method];
    if (!compiled->code) return tl_refuse_method(compiled, err);
    tl_differentiable *differentiable;
    TL_TRY(tl_differentiable_of(program, compiled, &differentiable, err));
    tl_value arguments;
    TL_TRY(tl_tuple_new(compiled->method->argument_count, &arguments, err));
    for (int64_t i = 0; i < arguments.list->count; i++)
        arguments.list->items[i] = tl_retain(args[i]);
    tl_pullback *made = tl_calloc(1, sizeof *made);
    tl_status status = made ? TL_OK : tl_fail_memory(err);
    tl_value given = tl_none();
    if (made) {
        __atomic_add_fetch(&program->references, 1, __ATOMIC_RELAXED);
        *made = (tl_pullback){.program = program, .method = differentiable};
        tl_tape tape = tl_tape_start(differentiable, tl_instance_state(instance));
        tl_code *code = compiled->uses_autograd ? compiled->code : differentiable->recordable->code;
        status = record_call(made, code, &tape, arguments, host, &given, err);
        tl_tape_end(&tape);
    }
    tl_release(arguments);
    if (status != TL_OK) {
        tl_release(given);
        tl_pullback_free(made);
        return status;
    }
    *result = given;
    *pullback = made;
    return TL_OK;
}

/* The backward call. */

static tl_status copy_as(const tl_tensor *tensor, const tl_layout *layout, tl_value *copy,
                         tl_error *err) {
    tl_tensor *made;
    TL_TRY(tl_tensor_new(layout, &made, err));
    tl_copy_elements(layout, made->data, &tensor->layout, tensor->data);
    *copy = tl_tensor_value(made);
    return TL_OK;
}

static tl_status read_seed(const tl_layout *result, tl_value cotangent, tl_value *seed,
                           tl_error *err) {
    if (result->rank == 0 && (cotangent.tag == TL_TAG_INT || cotangent.tag == TL_TAG_FLOAT)) {
        tl_tensor *number;
        TL_TRY(tl_tensor_new(result, &number, err));
        tl_fill_tensor(number, cotangent);
        *seed = tl_tensor_value(number);
        return TL_OK;
    }
    if (!tl_is_tensor(cotangent) || !tl_same_shape(result, &cotangent.tensor->layout))
        return tl_fail(err, TL_ERR_ARGUMENT,
                       "a result of shape %s needs a cotangent of that shape or None, but got %s",
                       tl_shape_text(result).text,
                       tl_is_tensor(cotangent) ? tl_shape_text(&cotangent.tensor->layout).text
                                               : tl_tag_name(cotangent.tag));
    if (tl_dtype_is_complex(cotangent.tensor->layout.dtype) && !tl_dtype_is_complex(result->dtype))
        return tl_fail(err, TL_ERR_ARGUMENT, "a real result cannot take a complex cotangent");
    if (cotangent.tensor->layout.dtype != result->dtype)
        return copy_as(cotangent.tensor, result, seed, err);
    *seed = tl_retain(cotangent);
    return TL_OK;
}

static tl_status read_seeds(const call_side *result, tl_value outline, tl_value cotangent,
                            tl_value *seeds, tl_error *err) {
    if (tl_is_none(cotangent)) return TL_OK;
    if (outline.tag == TL_TAG_INT)
        return read_seed(&result->layouts[outline.i], cotangent, &seeds[outline.i], err);
    if (tl_is_none(outline))
        return tl_fail(
            err, TL_ERR_ARGUMENT,
            "a result that is no floating tensor needs None for its cotangent, but got %s",
            tl_tag_name(cotangent.tag));
    if (is_sequence(outline)) {
        if (!is_sequence(cotangent) || cotangent.list->count != outline.list->count)
            return tl_fail(err, TL_ERR_ARGUMENT,
                           "a result that is a %s of %" PRId64
                           " items needs as many cotangents in a %s",
                           tl_tag_name(outline.tag), outline.list->count, tl_tag_name(outline.tag));
        for (int64_t i = 0; i < outline.list->count; i++)
            TL_TRY(
                read_seeds(result, outline.list->items[i], cotangent.list->items[i], seeds, err));
        return TL_OK;
    }
    if (cotangent.tag != TL_TAG_DICT)
        return tl_fail(err, TL_ERR_ARGUMENT,
                       "a result that is a dict needs a dict of cotangents, but got %s",
                       tl_tag_name(cotangent.tag));
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(cotangent.dict, &at));) {
        const tl_value *inner = tl_dict_find(outline.dict, entry->key);
        if (!inner)
            return tl_fail(err, TL_ERR_ARGUMENT, "the cotangent has a key that the result lacks");
        TL_TRY(read_seeds(result, *inner, entry->value, seeds, err));
    }
    return TL_OK;
}

typedef struct delivery {
    const call_side *arguments;
    const tl_list *gradients;
} delivery;

/* Each is in memory of its own, so that the caller may write it. */
static tl_status deliver_gradient(void *data, tl_value *number, tl_value *gradient, tl_error *err) {
    const delivery *d = data;
    if (number->tag != TL_TAG_INT) return TL_OK;
    const tl_layout *layout = &d->arguments->layouts[number->i];
    tl_value found = d->gradients->items[number->i];
    if (tl_is_none(found)) {
        static const tl_element zero;
        tl_tensor zeros = {.data = (char *)zero.bytes, .layout = *layout};
        for (int i = 0; i < layout->rank; i++) zeros.layout.strides[i] = 0;
        return copy_as(&zeros, layout, gradient, err);
    }
    if (!tl_owns_its_memory(found.tensor)) return copy_as(found.tensor, layout, gradient, err);
    *gradient = tl_retain(found);
    return TL_OK;
}

static tl_status pull_back(tl_pullback *pullback, tl_backward *pass, tl_value *gradients) {
    for (size_t i = 0; i < pullback->result.edges.count; i++)
        TL_TRY(tl_append_edge(
            &pass->roots, tl_is_none(pass->seeds[i]) ? (tl_edge){0} : pullback->result.edges.at[i],
            pass->err));
    tl_value found;
    TL_TRY(tl_run_backward(pass, &found));
    delivery d = {&pullback->arguments, found.list};
    tl_status status =
        map_leaves(&pullback->arguments.outline, deliver_gradient, &d, 0, gradients, pass->err);
    tl_release(found);
    return status;
}

tl_status tl_pullback_call(tl_pullback *pullback, tl_value cotangent, const tl_host *host,
                           tl_value *gradients, tl_error *err) {
    tl_value seeds, made = tl_none();
    TL_TRY(tl_list_new((int64_t)pullback->result.edges.count, &seeds, err));
    tl_backward pass = {.method = pullback->method,
                        .targets = pullback->arguments.edges,
                        .seeds = seeds.list->items,
                        .keeps_saved = true,
                        .host = host,
                        .err = err};
    tl_status status =
        read_seeds(&pullback->result, pullback->result.outline, cotangent, seeds.list->items, err);
    if (status == TL_OK) status = pull_back(pullback, &pass, &made);
    tl_free(pass.roots.at);
    tl_release(seeds);
    if (status == TL_OK) *gradients = made;
    else tl_release(made);
    return status;
}

static void release_side(call_side *side) {
    for (size_t i = 0; i < side->edges.count; i++) tl_step_release(side->edges.at[i].step);
    tl_free(side->edges.at);
    tl_free(side->layouts);
    tl_release(side->outline);
}

void tl_pullback_free(tl_pullback *pullback) {
    if (!pullback) return;
    release_side(&pullback->result);
    release_side(&pullback->arguments);
    tl_program_release(pullback->program);
    tl_free(pullback);
}
