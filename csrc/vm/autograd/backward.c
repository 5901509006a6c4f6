/* Finds the steps of a backward pass and their program, and runs it. */
#include "vm/autograd/backward.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "vm/diagnostics.h"

tl_status tl_append_edge(tl_edges *edges, tl_edge edge, tl_error *err) {
    if (!tl_grow(&edges->at, &edges->capacity, edges->count + 1, sizeof edge))
        return tl_fail_memory(err);
    edges->at[edges->count++] = edge;
    return TL_OK;
}

/* Finding the steps. */

static tl_status reach(tl_backward *pass, tl_step *step, int64_t earliest) {
    if (!step || step->is_visited || step->order < earliest) return TL_OK;
    if (!tl_grow((void *)&pass->steps, &pass->step_capacity, pass->step_count + 1,
                 sizeof(tl_step *)))
        return tl_fail_memory(pass->err);
    pass->steps[pass->step_count++] = step;
    step->is_visited = true;
    return TL_OK;
}

/* Those from `earliest` on. Call forget_steps afterwards, also after a failure. */
static tl_status find_steps(tl_backward *pass, int64_t earliest) {
    for (size_t i = 0; i < pass->roots.count; i++)
        TL_TRY(reach(pass, pass->roots.at[i].step, earliest));
    for (size_t s = 0; s < pass->step_count; s++) {
        const tl_step *step = pass->steps[s];
        for (int32_t e = 0; e < step->entry_count; e++)
            TL_TRY(reach(pass, step->entries[e].origin.step, earliest));
    }
    return TL_OK;
}

static void forget_steps(tl_backward *pass) {
    for (size_t s = 0; s < pass->step_count; s++) pass->steps[s]->is_visited = false;
    tl_free((void *)pass->steps);
    pass->steps = NULL;
    pass->step_count = pass->step_capacity = 0;
}

tl_status tl_visit_steps(tl_backward *pass, tl_step_visitor *visit, void *data) {
    tl_status status = find_steps(pass, 0);
    for (size_t s = 0; status == TL_OK && s < pass->step_count; s++)
        status = visit(pass, pass->steps[s], data);
    forget_steps(pass);
    return status;
}

static int compare_orders(const void *left, const void *right) {
    int64_t a = (*(tl_step *const *)left)->order, b = (*(tl_step *const *)right)->order;
    return (a > b) - (a < b);
}

/* Most of the steps of a stretch of the tape are usually there, and then each has its place. */
static void sort_steps(tl_backward *pass, int64_t earliest) {
    enum { SPARSEST = 8 };
    int64_t span = 0;
    for (size_t s = 0; s < pass->step_count; s++)
        span = TL_MAX(span, pass->steps[s]->order - earliest + 1);
    tl_step **places = (size_t)span <= SPARSEST * pass->step_count
                           ? tl_calloc((size_t)span, sizeof(tl_step *))
                           : NULL;
    if (!places) {
        qsort((void *)pass->steps, pass->step_count, sizeof(tl_step *), compare_orders);
        return;
    }
    for (size_t s = 0; s < pass->step_count; s++)
        places[pass->steps[s]->order - earliest] = pass->steps[s];
    for (int64_t at = 0, s = 0; at < span; at++)
        if (places[at]) pass->steps[s++] = places[at];
    tl_free((void *)places);
}

static bool leads_to_target(tl_edge edge) {
    return edge.step && edge.step->is_visited && (edge.step->runs || tl_entry_at(edge)->is_target);
}

static void mark_targets(const tl_backward *pass, bool is_target) {
    for (size_t i = 0; i < pass->targets.count; i++)
        if (pass->targets.at[i].step) tl_entry_at(pass->targets.at[i])->is_target = is_target;
}

/* Describing them: the key says all that the graph depends on, and the rest are parameters. */

typedef struct description {
    tl_backward *pass;
    uint64_t *words;
    size_t count, capacity;
} description;

static tl_status reserve_words(description *key, size_t more) {
    if (key->count + more <= key->capacity) return TL_OK;
    return tl_grow(&key->words, &key->capacity, key->count + more, sizeof(uint64_t))
               ? TL_OK
               : tl_fail_memory(key->pass->err);
}

static uint64_t gradient_number(tl_edge edge) {
    return leads_to_target(edge) ? (uint64_t)edge.step->first_gradient + (uint64_t)edge.entry + 1
                                 : 0;
}

/* Takes `value`, also when it fails. */
static tl_status add_parameter(tl_backward *pass, tl_value value, int32_t *slot) {
    if (pass->parameter_count == pass->parameter_capacity &&
        !tl_grow(&pass->parameters, &pass->parameter_capacity, pass->parameter_count + 1,
                 sizeof value)) {
        tl_release(value);
        return tl_fail_memory(pass->err);
    }
    *slot = (int32_t)pass->parameter_count;
    pass->parameters[pass->parameter_count++] = value;
    return TL_OK;
}

static tl_status raise_at(const tl_backward *pass, const tl_step *step, const char *before,
                          const char *after) {
    tl_error_set(pass->err, "%s%s%s", before, step->rule->op->name, after);
    tl_locate_source(pass->err, step->source);
    return TL_ERR_RUNTIME;
}

static tl_status pass_saved_value(tl_backward *pass, tl_step *step, tl_entry *entry) {
    tl_value saved = entry->saved;
    if (tl_is_tensor(saved) && saved.tensor->storage->version != entry->version)
        return raise_at(pass, step,
                        "one of the variables needed for gradient computation has been modified by "
                        "an inplace operation: ",
                        " saved it. Write to a clone of it instead");
    if (!tl_is_tensor(saved) || !pass->tape)
        return add_parameter(pass, tl_retain(saved), &entry->value_slot);
    TL_TRY(tl_bare_alias(saved.tensor, &saved, pass->err));
    TL_TRY(add_parameter(pass, saved, &entry->value_slot));
    tl_edge origin =
        entry->is_result ? (tl_edge){step, (int32_t)(entry - step->entries)} : entry->origin;
    if (!origin.step || !tl_dtype_is_inexact(entry->dtype)) return TL_OK;
    return tl_set_origin(pass->tape, saved.tensor, origin, pass->err);
}

bool tl_is_broadcast(const tl_step *step, const tl_entry *entry) {
    const tl_operator *op = step->rule->op;
    if (!(op->row->flags & TL_ELEMENTWISE)) return false;
    const tl_entry *result = &step->entries[op->arg_count];
    return entry->rank != result->rank ||
           memcmp(entry->sizes, result->sizes, entry->rank * sizeof(int64_t)) != 0;
}

static tl_status describe_constant(description *key, tl_value value) {
    size_t length = value.tag == TL_TAG_STRING ? (size_t)value.string->length : 0;
    size_t words = (length + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    TL_TRY(reserve_words(key, 1 + words));
    key->words[key->count++] = value.tag == TL_TAG_STRING ? length
                               : tl_is_none(value)        ? 0
                                                          : (uint64_t)value.i;
    if (words == 0) return TL_OK;
    key->words[key->count + words - 1] = 0;
    memcpy(&key->words[key->count], value.string->bytes, length);
    key->count += words;
    return TL_OK;
}

static tl_status describe_entry(description *key, tl_step *step, tl_entry *entry,
                                bool needs_shape) {
    tl_backward *pass = key->pass;
    entry->value_slot = entry->shape_slot = TL_NO_SLOT;
    bool is_broadcast = entry->is_wanted && tl_is_broadcast(step, entry);
    needs_shape = entry->tag == TL_TAG_TENSOR && (needs_shape || is_broadcast);
    uint64_t flags =
        entry->is_saved | entry->is_constant << 1 | needs_shape << 2 | is_broadcast << 3;
    uint64_t number =
        entry->has_items ? (uint64_t)entry->item_count : gradient_number(entry->origin);
    TL_TRY(reserve_words(key, 1));
    key->words[key->count++] = number << 32 | flags << 24 | (uint64_t)entry->tag << 16 |
                               (uint64_t)entry->dtype << 8 | entry->rank;
    if (entry->is_saved)
        TL_TRY(entry->is_constant ? describe_constant(key, entry->saved)
                                  : pass_saved_value(pass, step, entry));
    if (!needs_shape) return TL_OK;
    tl_value shape;
    TL_TRY(tl_int_list_new(entry->sizes, entry->rank, &shape, pass->err));
    return add_parameter(pass, shape, &entry->shape_slot);
}

static tl_status describe_step(description *key, tl_step *step) {
    if (step->is_freed)
        return raise_at(key->pass, step,
                        "Trying to backward through the graph a second time, but what ",
                        " saved has been freed. Pass retain_graph=True the first time");
    const tl_operator *op = step->rule->op;
    TL_TRY(reserve_words(key, 3));
    key->words[key->count++] = (uintptr_t)step->rule;
    key->words[key->count++] = (uintptr_t)step->source;
    key->words[key->count++] = (uint64_t)step->first_gradient;
    /* Of several results, one that gets no gradient needs zeros. */
    bool has_several = op->result_count > 1 || step->entries[op->arg_count].has_items;
    for (int place = 0; place < op->arg_count + op->result_count; place++) {
        bool needs_shape =
            step->shaped_places >> place & 1 || (has_several && place >= op->arg_count);
        if (step->entries[place].has_items)
            TL_TRY(describe_entry(key, step, &step->entries[place], false));
        int count;
        tl_entry *members = tl_members(step, place, &count);
        for (int i = 0; i < count; i++) TL_TRY(describe_entry(key, step, &members[i], needs_shape));
    }
    return TL_OK;
}

static tl_status describe_edges(description *key, const tl_edges *edges) {
    TL_TRY(reserve_words(key, edges->count + 1));
    key->words[key->count++] = edges->count;
    for (size_t i = 0; i < edges->count; i++)
        key->words[key->count++] = gradient_number(edges->at[i]);
    return TL_OK;
}

static tl_status describe_pass(description *key) {
    tl_backward *pass = key->pass;
    int32_t slot;
    for (size_t i = 0; i < pass->roots.count; i++)
        TL_TRY(add_parameter(pass, tl_retain(pass->seeds[i]), &slot));
    for (size_t s = 0; s < pass->step_count; s++) {
        tl_step *step = pass->steps[s];
        if (step->entry_count > INT32_MAX / 2 - pass->gradient_count)
            return tl_fail(pass->err, TL_ERR_UNSUPPORTED,
                           "there are too many steps to differentiate");
        step->first_gradient = pass->gradient_count;
        pass->gradient_count += step->entry_count;
        step->runs = false;
        bool runs = false;
        for (tl_entry *entry = step->entries; entry < step->entries + step->entry_count; entry++)
            runs |= entry->is_wanted = leads_to_target(entry->origin);
        step->runs = runs;
        if (runs) TL_TRY(describe_step(key, step));
    }
    TL_TRY(describe_edges(key, &pass->roots));
    TL_TRY(describe_edges(key, &pass->targets));
    TL_TRY(reserve_words(key, 1));
    key->words[key->count++] = pass->tape != NULL;
    return TL_OK;
}

/* The program then holds the only references, and frees each tensor at its last use. */
static void drop_saved_tensors(const tl_backward *pass) {
    for (size_t s = 0; s < pass->step_count; s++) {
        tl_step *step = pass->steps[s];
        for (int32_t e = 0; step->runs && e < step->entry_count; e++) {
            tl_entry *entry = &step->entries[e];
            if (!tl_is_tensor(entry->saved) || entry->saved.tensor->wrapped_number) continue;
            tl_release(entry->saved);
            entry->saved = tl_none();
            step->is_freed = true;
        }
    }
}

static tl_status derive(void *pass, tl_graph *graph) { return tl_derive_graph(pass, graph); }

static tl_status find_program(tl_backward *pass, tl_derived_program **program) {
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < pass->targets.count; i++)
        if (pass->targets.at[i].step) earliest = TL_MIN(earliest, pass->targets.at[i].step->order);
    TL_TRY(find_steps(pass, earliest));
    if (pass->step_count > 0) sort_steps(pass, earliest);
    description key = {.pass = pass};
    tl_status status = describe_pass(&key);
    tl_program_request request = {key.words,          key.count, pass->step_count,
                                  pass->tape != NULL, derive,    pass};
    if (status == TL_OK) status = tl_take_program(pass->method, &request, program, pass->err);
    tl_free(key.words);
    return status;
}

tl_status tl_run_backward(tl_backward *pass, tl_value *gradients) {
    tl_derived_program *program = NULL;
    pass->gradient_count = 0;
    mark_targets(pass, true);
    tl_status status = find_program(pass, &program);
    mark_targets(pass, false);
    if (status == TL_OK && !pass->keeps_saved) drop_saved_tensors(pass);
    forget_steps(pass);
    if (status == TL_OK) {
        tl_run how = {.host = pass->host, .tape = pass->tape, .takes_args = true};
        status =
            tl_run_code(program->code, tl_none(), pass->parameters, &how, gradients, pass->err);
        tl_return_program(pass->method, program);
    } else {
        for (size_t i = 0; i < pass->parameter_count; i++) tl_release(pass->parameters[i]);
    }
    tl_free(pass->parameters);
    pass->parameters = NULL;
    pass->parameter_count = pass->parameter_capacity = 0;
    return status;
}
