/* Makes a call, and notes on the tape what it means for gradients. */
#include "base/alloc.h"
#include "values/walk.h"
#include "vm/autograd/tape.h"

typedef struct recording {
    tl_tape *tape;
    const tl_gradient_rule *rule;
    tl_site *site;
    tl_exec *exec;
    const tl_value *args;
    tl_value *results;
    tl_tensor *destination; /* the first argument, if the call writes it */
    uint32_t tracked;       /* the arguments that hold a tensor which requires gradients */
    tl_term_needs needs;    /* of their clauses */
    bool is_done;           /* a region has made the results already */
    tl_value original;      /* a copy of the destination, if they read it */
} recording;

/* The values that stand for a place's tensors: the items of a list, or the value itself. */
static const tl_value *members_of(const tl_value *value, int64_t *count) {
    *count = value->tag == TL_TAG_LIST ? value->list->count : 1;
    return value->tag == TL_TAG_LIST ? value->list->items : value;
}

/* Runs the statement for each tensor, called `member`, in a value. */
#define EACH_TENSOR(member, value)                                                                 \
    for (int64_t count_, at_ = (members_of(&(value), &count_), 0); at_ < count_; at_++)            \
        for (tl_value member = members_of(&(value), &count_)[at_]; tl_is_tensor(member);           \
             member.tag = TL_TAG_NONE)

static int arg_count_of(const recording *r) { return r->rule->op->arg_count; }
static bool holds_tensors(const recording *r, int place) {
    return r->rule->tensor_places >> place & 1;
}
static const tl_value *value_at(const recording *r, int place) {
    return place < arg_count_of(r) ? &r->args[place] : &r->results[place - arg_count_of(r)];
}

static tl_status call_unrecorded(const recording *r) {
    if (r->is_done) return TL_OK;
    r->exec->recorder = NULL;
    tl_status status = tl_site_call(r->site, r->exec, r->args, r->results);
    r->exec->recorder = &r->tape->recorder;
    return status;
}

static tl_status find_tracked(recording *r) {
    const tl_gradient_rule *rule = r->rule;
    for (int i = 0; i < arg_count_of(r); i++) {
        if (!holds_tensors(r, i) || rule->constant_places >> i & 1) continue;
        EACH_TENSOR(member, r->args[i]) {
            tl_edge origin;
            TL_TRY(tl_origin_of(r->tape, member.tensor, &origin, r->exec->err));
            if (origin.step) r->tracked |= 1U << i;
        }
        if (r->tracked >> i & 1 && rule->clauses[i])
            tl_add_needs(&r->needs, rule->clauses[i]->needs);
    }
    return TL_OK;
}

/* Making a step. */

/* PyTorch's matmul reshapes a factor into one batch of matrices, or into one matrix if the other
 * factor is one. If that copies, the script is free to overwrite the factor. */
static bool is_copied_for_product(const recording *r, int place) {
    tl_role role = r->rule->op->row->facts.role;
    if ((role != TL_ROLE_PRODUCT && role != TL_ROLE_LINEAR) || place > 1) return false;
    const tl_layout *factor = &r->args[place].tensor->layout,
                    *result = &r->results[0].tensor->layout;
    int rank = factor->rank;
    if (rank < 3) return false;
    tl_layout source = *factor, merged = {.dtype = factor->dtype, .rank = 1};
    if (r->args[!place].tensor->layout.rank < 3) {
        if (place == 1) {
            source.sizes[rank - 2] = factor->sizes[rank - 1];
            source.strides[rank - 2] = factor->strides[rank - 1];
        }
        source.rank--;
    } else {
        tl_layout batch = *result, own = *factor;
        batch.rank -= 2;
        own.rank -= 2;
        if (tl_broadcast_to(&own, &batch, &source, r->exec->err) != TL_OK) return false;
    }
    merged.sizes[0] = tl_numel(&source);
    return !tl_view_strides(&source, &merged);
}

static tl_status save(const recording *r, tl_entry *entry, int place, tl_value value) {
    entry->is_saved = true;
    entry->is_constant = tl_is_counted(value)
                             ? value.counted->frozen || value.tag == TL_TAG_STRING
                             : value.tag <= TL_TAG_BOOL ||
                                   ((r->site->constant_args | r->needs.choosers) >> place & 1);
    if (tl_is_tensor(value) && !entry->is_constant) {
        if (is_copied_for_product(r, place))
            return tl_copy_of(value.tensor, &entry->saved, r->exec->err);
        if (place == 0 && r->destination) value = r->original;
        entry->version = value.tensor->storage->version;
        /* The write is counted once the step is made. */
        entry->version += place >= arg_count_of(r) && value.tensor == r->destination;
        return tl_bare_alias(value.tensor, &entry->saved, r->exec->err);
    }
    /* A pullback may go to another thread, so it shares no count with the state. */
    if (value.tag == TL_TAG_STRING && !value.counted->frozen)
        return tl_string_new(value.string->bytes, value.string->length, &entry->saved,
                             r->exec->err);
    if (value.tag != TL_TAG_LIST || entry->is_constant) {
        entry->saved = tl_retain(value);
        return TL_OK;
    }
    TL_TRY(tl_list_new(value.list->count, &entry->saved, r->exec->err));
    for (int64_t i = 0; i < value.list->count; i++)
        entry->saved.list->items[i] = tl_retain(value.list->items[i]);
    return TL_OK;
}

static tl_status fill_entry(const recording *r, tl_entry *entry, int place, tl_value value,
                            int64_t **room) {
    entry->tag = (uint8_t)value.tag;
    entry->is_result = place >= arg_count_of(r);
    if (tl_is_tensor(value)) {
        tl_describe_entry(entry, &value.tensor->layout, room);
        if (r->tracked >> place & 1 && value.tensor->history)
            entry->origin = tl_edge_retain(tl_history_of(value.tensor)->origin);
        if (entry->origin.step) entry->origin.step->last_reader = r->tape->step_count - 1;
    }
    return r->needs.values >> place & 1 ? save(r, entry, place, value) : TL_OK;
}

/* The caller releases `*made`, also after a failure. */
static tl_status make_step(const recording *r, tl_step **made) {
    int place_count = arg_count_of(r) + r->rule->op->result_count;
    int64_t entry_count = place_count, size_count = 0;
    for (int place = 0; place < place_count; place++) {
        const tl_value *value = value_at(r, place);
        if (holds_tensors(r, place) && value->tag == TL_TAG_LIST) entry_count += value->list->count;
        if (holds_tensors(r, place) || tl_is_tensor(*value))
            EACH_TENSOR(member, *value) size_count += member.tensor->layout.rank;
    }
    tl_step *step = *made = tl_step_new(r->tape, r->rule, entry_count, size_count);
    if (!step) return tl_fail_memory(r->exec->err);
    step->shaped_places = r->needs.shapes;
    int64_t *room = tl_step_sizes(step);
    int32_t next_item = place_count;
    for (int place = 0; place < place_count; place++) {
        tl_value value = *value_at(r, place);
        tl_entry *entry = &step->entries[place];
        if (!holds_tensors(r, place) || value.tag != TL_TAG_LIST) {
            TL_TRY(fill_entry(r, entry, place, value, &room));
            continue;
        }
        *entry = (tl_entry){.tag = TL_TAG_LIST,
                            .has_items = true,
                            .first_item = next_item,
                            .item_count = (int32_t)value.list->count};
        for (int64_t i = 0; i < value.list->count; i++)
            TL_TRY(fill_entry(r, &step->entries[next_item++], place, value.list->items[i], &room));
    }
    return TL_OK;
}

/* What a call does to histories. */

static bool is_argument(const recording *r, const tl_tensor *tensor) {
    for (int i = 0; i < arg_count_of(r); i++)
        if (holds_tensors(r, i))
            EACH_TENSOR(member, r->args[i]) if (member.tensor == tensor) return true;
    return false;
}

/* The first argument, or the item of it that goes with item `index` of the result, if `result` is a
 * view of that; otherwise NULL. */
static tl_tensor *viewed_by(const recording *r, const tl_tensor *result, int64_t index) {
    if (!holds_tensors(r, 0) || arg_count_of(r) == 0) return NULL;
    tl_value source = r->args[0];
    if (source.tag == TL_TAG_LIST && index < source.list->count) source = source.list->items[index];
    bool is_view = tl_is_tensor(source) && source.tensor->storage == result->storage;
    return is_view && result->storage->access != TL_CONSTANT ? source.tensor : NULL;
}

/* Links the views among the results, and with a step, makes it their origin. */
static tl_status note_results(const recording *r, tl_step *step) {
    tl_error *err = r->exec->err;
    bool follows_strides = r->tracked && r->rule->kind == TL_RULE_STRIDES;
    for (int place = arg_count_of(r); r->rule->tensor_places >> place; place++) {
        const tl_value *value = value_at(r, place);
        int64_t count;
        const tl_value *members = members_of(value, &count);
        bool is_list = value->tag == TL_TAG_LIST;
        for (int64_t i = 0; holds_tensors(r, place) && i < count; i++) {
            tl_tensor *result = members[i].tensor;
            if (!tl_is_tensor(members[i]) || result->history || result->counted.frozen) continue;
            tl_tensor *source = viewed_by(r, result, i);
            if (source == result || (step && !source && !is_list && is_argument(r, result)))
                continue;
            if (source) TL_TRY(tl_link_view(r->tape, result, source, follows_strides, err));
            if (source && is_list && tl_is_tensor(r->args[0]))
                tl_history_of(result)->is_fragile = true;
            if (!step || !tl_dtype_is_inexact(result->layout.dtype) ||
                r->rule->constant_places >> place & 1)
                continue;
            int32_t entry = is_list ? step->entries[place].first_item + (int32_t)i : place;
            TL_TRY(tl_set_origin(r->tape, result, (tl_edge){step, entry}, err));
        }
    }
    return TL_OK;
}

static bool writes_argument(const recording *r, int i) {
    const tl_operator *op = r->rule->op;
    if (r->site->callee.form == TL_FORM_OUT && i >= op->first_out_arg) return true;
    if (r->site->callee.form == TL_FORM_IN_PLACE && i == 0) return true;
    if (i >= op->arg_count || !holds_tensors(r, i) || !(op->written_args >> i & 1)) return false;
    return r->args[i].tag != TL_TAG_LIST || op->args[i].items_are_written;
}

static bool writes_anything(const recording *r) {
    return r->site->callee.form != TL_FORM_PLAIN || r->rule->op->written_args;
}

static void count_writes(const recording *r) {
    for (int i = 0; writes_anything(r) && i < r->site->arg_count; i++)
        if (writes_argument(r, i))
            EACH_TENSOR(member, r->args[i]) member.tensor->storage->version++;
}

static bool is_or_views_tracked(const tl_tensor *tensor) {
    const tl_history *history = tl_history_of(tensor);
    return history && (history->base ? history->base : history)->origin.step;
}

/* Only the first argument may take a value that has a gradient. */
static tl_status check_other_writes(const recording *r) {
    for (int i = r->destination ? 1 : 0; writes_anything(r) && i < r->site->arg_count; i++) {
        if (!writes_argument(r, i)) continue;
        EACH_TENSOR(member, r->args[i]) {
            if (!is_or_views_tracked(member.tensor) &&
                !(r->tracked && r->site->callee.form == TL_FORM_OUT))
                continue;
            return tl_fail(r->exec->err, TL_ERR_RUNTIME,
                           "functions with out=... arguments don't support automatic "
                           "differentiation, but one of the arguments requires grad");
        }
    }
    return TL_OK;
}

/* The kinds of rule. */

/* A call with no site of its own, of an operator with one result. */
static tl_status call_once(const recording *r, tl_callee callee, const tl_value *args,
                           tl_value *result) {
    tl_site site = {
        .callee = callee, .arg_count = callee.op->arg_count, .result_count = 1, .is_one_off = true};
    tl_status status = tl_record_call(&site, r->exec, args, result);
    tl_site_release(&site);
    return status;
}

static tl_status clone_destination(const recording *r, tl_value *clone) {
    return call_once(r, tl_callee_named("clone"), (tl_value[]){r->args[0], tl_none()}, clone);
}

static tl_status note_step(recording *r) {
    for (int i = 0; i < r->site->result_count; i++)
        if (r->results[i].tag == TL_TAG_OBJECT && holds_tensors(r, arg_count_of(r) + i))
            return tl_fail(r->exec->err, TL_ERR_UNSUPPORTED,
                           "a quantised or nested tensor cannot be differentiated");
    tl_step *step = NULL;
    tl_status status = make_step(r, &step);
    count_writes(r);
    if (status == TL_OK && !r->destination) status = note_results(r, step);
    else if (status == TL_OK && tl_dtype_is_inexact(r->destination->layout.dtype))
        status = r->rule->op->result_count > 0
                     ? tl_note_write(r->tape, r->destination, (tl_edge){step, arg_count_of(r)},
                                     r->exec->err)
                     : tl_fail(r->exec->err, TL_ERR_UNSUPPORTED, "it has no derivative");
    tl_step_release(step);
    return status;
}

/* An operator may overwrite what one of its parts has made and saved. That tensor then moves to new
 * memory first, which nobody can tell as long as it has no views. */
static tl_status spare_saved_part(const recording *r) {
    tl_tensor *tensor = r->destination;
    const tl_history *history = tl_history_of(tensor);
    if (!history || history->base || history->references > 1 || tensor->storage->references == 1 ||
        !history->origin.step || history->origin.step->order < r->tape->first_part ||
        !tl_is_dense(&tensor->layout))
        return TL_OK;
    tl_value copy;
    TL_TRY(tl_copy_of(tensor, &copy, r->exec->err));
    tl_status status = tl_tensor_rebind(tensor, copy.tensor, r->exec->err);
    tl_release(copy);
    return status;
}

static tl_status record_formula(recording *r) {
    if (!r->destination && !(r->rule->tensor_places >> arg_count_of(r))) return call_unrecorded(r);
    tl_status status = r->destination ? spare_saved_part(r) : TL_OK;
    if (status == TL_OK && r->destination && r->needs.values & 1)
        status = clone_destination(r, &r->original);
    if (status == TL_OK) status = call_unrecorded(r);
    if (status == TL_OK) status = note_step(r);
    tl_release(r->original);
    return status;
}

/* The parts may save the destination, so they work on a copy of it. */
static tl_status record_parts_in_place(const recording *r) {
    tl_value args[TL_MOST_PLACES], computed = tl_none();
    for (int i = 1; i < arg_count_of(r); i++) args[i] = r->args[i];
    TL_TRY(clone_destination(r, &args[0]));
    tl_status status = call_once(r, (tl_callee){r->rule->op, TL_FORM_PLAIN}, args, &computed);
    if (status == TL_OK)
        status = call_once(r, tl_callee_named("copy_"),
                           (tl_value[]){r->args[0], computed, tl_bool(false)}, r->results);
    tl_release(computed);
    tl_release(args[0]);
    return status;
}

static bool is_result(const recording *r, const tl_tensor *tensor) {
    for (int i = 0; i < r->site->result_count; i++)
        EACH_TENSOR(member, r->results[i]) if (member.tensor == tensor) return true;
    return false;
}

/* Whether the steps from `first` on have read all that requires gradients, and made a result. */
static bool parts_are_whole(const recording *r, int64_t first) {
    for (int i = 0; i < arg_count_of(r); i++) {
        if (!(r->tracked >> i & 1)) continue;
        EACH_TENSOR(member, r->args[i]) {
            const tl_step *origin =
                member.tensor->history ? tl_history_of(member.tensor)->origin.step : NULL;
            if (origin && origin->last_reader < first && !is_result(r, member.tensor)) return false;
        }
    }
    for (int i = 0; i < r->site->result_count; i++)
        EACH_TENSOR(member, r->results[i]) if (is_or_views_tracked(member.tensor)) return true;
    return false;
}

static tl_status record_parts(recording *r) {
    int64_t first = r->tape->step_count;
    if (r->site->callee.form == TL_FORM_IN_PLACE) return record_parts_in_place(r);
    int64_t outer = r->tape->first_part;
    r->tape->first_part = first;
    tl_status status = tl_site_call(r->site, r->exec, r->args, r->results);
    r->tape->first_part = outer;
    TL_TRY(status);
    if (parts_are_whole(r, first)) return TL_OK;
    /* It has computed without parts. A step with no clauses has the gradient refused. */
    for (int i = 0; i < r->site->result_count; i++) EACH_TENSOR(member, r->results[i])
    if (!is_argument(r, member.tensor)) tl_drop_history(member.tensor);
    return note_step(r);
}

static tl_status record_reshaping(const recording *r) {
    tl_tensor *tensor = r->destination;
    bool keeps_elements = r->rule->kind == TL_RULE_STRIDES;
    if (r->tracked && !keeps_elements)
        return tl_fail(r->exec->err, TL_ERR_UNSUPPORTED,
                       "a tensor that requires gradients cannot be resized or set in place");
    if (keeps_elements && tensor->history) TL_TRY(tl_become_view(r->tape, tensor, r->exec->err));
    else tl_drop_history(tensor);
    TL_TRY(call_unrecorded(r));
    count_writes(r);
    return TL_OK;
}

static tl_status record_requirement(const recording *r) {
    TL_TRY(call_unrecorded(r));
    tl_tensor *tensor = r->args[0].tensor;
    tl_error *err = r->exec->err;
    tl_edge origin;
    TL_TRY(tl_origin_of(r->tape, tensor, &origin, err));
    bool detaches = arg_count_of(r) == 1;
    if (!detaches && r->args[1].i)
        return origin.step ? TL_OK : tl_require_gradient(r->tape, tensor, err);
    if (!origin.step) return TL_OK;
    if (detaches && tl_history_of(tensor)->base)
        return tl_fail(err, TL_ERR_RUNTIME, "Can't detach views in-place. Use detach() instead");
    if (!detaches && origin.step->rule && origin.step->rule->op->arg_count > 0)
        return tl_fail(err, TL_ERR_RUNTIME,
                       "you can only change requires_grad flags of leaf variables");
    return tl_set_origin(r->tape, tensor, (tl_edge){0}, err);
}

static tl_status record(recording *r) {
    const tl_gradient_rule *rule = r->rule;
    if (rule->kind == TL_RULE_REQUIREMENT) return record_requirement(r);
    if (writes_anything(r) && writes_argument(r, 0) && tl_is_tensor(r->args[0]) &&
        r->site->callee.form != TL_FORM_OUT)
        r->destination = r->args[0].tensor;
    bool is_on = r->tape->is_enabled && rule->kind != TL_RULE_NO_GRADIENT;
    if (is_on) {
        TL_TRY(find_tracked(r));
        TL_TRY(check_other_writes(r));
        if (r->destination && (r->tracked || is_or_views_tracked(r->destination)))
            TL_TRY(tl_check_tracked_write(r->destination, r->exec->err));
    }
    if (r->destination && rule->op->row->flags & TL_RESHAPES) return record_reshaping(r);
    if (r->tracked && rule->kind == TL_RULE_FORMULA) return record_formula(r);
    if (r->tracked && rule->kind == TL_RULE_PARTS) return record_parts(r);
    TL_TRY(call_unrecorded(r));
    count_writes(r);
    bool may_view = rule->kind != TL_RULE_NO_GRADIENT && r->site->callee.form == TL_FORM_PLAIN;
    return may_view ? note_results(r, NULL) : TL_OK;
}

tl_status tl_record_call(tl_site *site, tl_exec *exec, const tl_value *args, tl_value *results) {
    recording r = {
        .tape = tl_tape_of(exec), .site = site, .exec = exec, .args = args, .results = results};
    TL_TRY(tl_gradient_rule_of(site->callee.op, &r.rule, exec->err));
    if (r.rule->kind == TL_RULE_AUTOGRAD) return tl_site_call(site, exec, args, results);
    if (!r.rule->tensor_places) return call_unrecorded(&r);
    for (int i = 0; i < site->result_count; i++) results[i] = tl_none();
    tl_status status = record(&r);
    for (int i = 0; status != TL_OK && i < site->result_count; i++) {
        tl_release(results[i]);
        results[i] = tl_none();
    }
    return status;
}

tl_status tl_record_done_call(tl_site *site, tl_exec *exec, const tl_value *args,
                              tl_value *results) {
    recording r = {.tape = tl_tape_of(exec),
                   .site = site,
                   .exec = exec,
                   .args = args,
                   .results = results,
                   .is_done = true};
    TL_TRY(tl_gradient_rule_of(site->callee.op, &r.rule, exec->err));
    return record(&r);
}

tl_tape tl_tape_start(struct tl_differentiable *method, tl_value state) {
    tl_pool_widen();
    return (tl_tape){.recorder = {tl_record_call},
                     .is_enabled = true,
                     .first_part = INT64_MAX,
                     .state = state,
                     .method = method};
}

tl_status tl_refuse_if_weight(const tl_tape *tape, const tl_tensor *tensor, tl_error *err) {
    bool is_weight = tensor->storage->access == TL_CONSTANT;
    if (!is_weight && !tl_is_none(tape->state)) {
        tl_value parts;
        TL_TRY(tl_dict_new(&parts, err));
        tl_status status = tl_gather_parts(tape->state, parts.dict, err);
        is_weight = tl_dict_find(parts.dict, tl_address_key(tensor->storage)) != NULL;
        tl_release(parts);
        TL_TRY(status);
    }
    if (!is_weight) return TL_OK;
    return tl_fail(err, TL_ERR_UNSUPPORTED,
                   "gradients of a module's weights and other attributes are not supported, only "
                   "those of its inputs: train the model in PyTorch");
}

tl_status tl_require_gradient(tl_tape *tape, tl_tensor *tensor, tl_error *err) {
    if (!tl_dtype_is_inexact(tensor->layout.dtype))
        return tl_fail(err, TL_ERR_RUNTIME,
                       "only Tensors of floating point dtype can require gradients");
    if (!tensor->is_argument) TL_TRY(tl_refuse_if_weight(tape, tensor, err));
    return tl_start_history(tape, tensor, true, err);
}
