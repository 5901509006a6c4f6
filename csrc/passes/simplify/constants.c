/* Runs the pure calls whose inputs are all constants. One that fails stays, to raise if it is ever
 * reached. */
#include "base/alloc.h"
#include "dispatch/exec.h"
#include "passes/integer_layers.h"
#include "passes/simplify/simplify.h"

/* A result may be this large. A larger one is worth keeping only in place of its inputs. */
enum { SMALL_BYTES = 4 << 20, GROWTH = 4 };
/* The same for all results together, those on the way to others included. */
enum { SMALL_TOTAL_BYTES = 32 << 20, TOTAL_GROWTH = 8 };

/* The memory of the value's own, which a view of a constant lacks. */
static int64_t bytes_of(tl_value value, bool with_constants) {
    if (value.tag == TL_TAG_STRING) return value.string->length;
    if (tl_is_tensor(value)) {
        int64_t low = 0, high = 0;
        if (!with_constants && value.tensor->storage->access == TL_CONSTANT) return 0;
        return tl_byte_extent(&value.tensor->layout, &low, &high) ? TL_MIN(high - low, 1LL << 36)
                                                                  : 0;
    }
    if (value.tag != TL_TAG_LIST) return 0;
    int64_t bytes = value.list->count * (int64_t)sizeof(tl_value);
    for (int64_t i = 0;
         i < value.list->count && tl_is_tensor(value.list->items[i]) && bytes < 1LL << 36; i++)
        bytes += bytes_of(value.list->items[i], with_constants);
    return bytes;
}

static int64_t allowed_bytes(const tl_node *node, const tl_value *args) {
    int64_t allowed = SMALL_BYTES;
    for (int i = 0; i < node->input_count; i++) allowed += GROWTH * bytes_of(args[i], true);
    return allowed;
}

static bool is_worth_keeping(const tl_simplifier *s, const tl_node *node, const tl_value *args,
                             const tl_value *results) {
    /* Sizes and the like are always worth it, since branches depend on them. */
    enum { TINY_BYTES = 1024 };
    int64_t made = 0;
    for (int i = 0; i < node->output_count; i++)
        if (tl_is_counted(results[i]) && !results[i].counted->frozen)
            made += bytes_of(results[i], false);
    int64_t left = SMALL_TOTAL_BYTES + TOTAL_GROWTH * s->folded->bytes_read - s->folded->bytes_made;
    return made <= TINY_BYTES || made <= TL_MIN(left, allowed_bytes(node, args));
}

/* One constant serves every run, so it cannot stand for a new value that anyone could tell from the
 * last run's. */
static bool can_stand_for(const tl_simplifier *s, tl_value result, const tl_var *output) {
    return !tl_is_counted(result) || result.counted->frozen ||
           tl_is_plain_value(s->aliases, output);
}

/* On success the caller releases the results. An operator with no plan cannot tell what it would
 * make, so its allocations are limited instead, with room for its temporaries. */
static bool evaluate(const tl_node *node, const tl_value *args, tl_value *results, bool dry) {
    tl_error ignored;
    tl_exec exec = {.err = &ignored, .dry = dry};
    if (!node->callee.op->row->plan)
        tl_limit_thread_allocations(4 * (size_t)allowed_bytes(node, args));
    tl_status status =
        tl_invoke(node->callee, &exec, args, node->input_count, results, node->output_count);
    tl_limit_thread_allocations(SIZE_MAX);
    tl_exec_release(&exec);
    return status == TL_OK;
}

static bool results_fit(const tl_simplifier *s, const tl_node *node, const tl_value *args,
                        const tl_value *results) {
    for (int i = 0; i < node->output_count; i++)
        if (!can_stand_for(s, results[i], node->outputs[i])) return false;
    return is_worth_keeping(s, node, args, results);
}

/* Reading it would be more work than its memory suggests, perhaps for a branch that never runs. */
static bool is_vastly_expanded(tl_value value) {
    return tl_is_tensor(value) &&
           tl_numel(&value.tensor->layout) > SMALL_BYTES + value.tensor->storage->bytes;
}

/* On success the caller releases the results. */
static bool work_out(tl_simplifier *s, const tl_node *node, const tl_value *args,
                     tl_value *results) {
    for (int i = 0; i < node->input_count; i++)
        if (is_vastly_expanded(args[i]) && !tl_node_has_flag(node, TL_METADATA_ONLY)) return false;
    /* A planned operator tells what it would make, before any work is spent on it. */
    for (bool dry = node->callee.op->row->plan != NULL;; dry = false) {
        if (!evaluate(node, args, results, dry)) return false;
        bool fits = results_fit(s, node, args, results);
        if (fits && !dry) return true;
        for (int i = 0; i < node->output_count; i++) tl_release(results[i]);
        if (!fits) return false;
    }
}

static bool replace_with(tl_simplifier *s, tl_node *node, const tl_value *results) {
    for (int i = 0; i < node->output_count; i++) {
        tl_var *constant = tl_new_constant(s->context, results[i], node->outputs[i]->type);
        if (!constant) return false;
        tl_replace_uses(node->outputs[i], constant);
    }
    return tl_drop_node(s->context, node);
}

/* Whether it makes tensors, for which those of an equal call can stand. */
static bool is_worth_remembering(const tl_simplifier *s, const tl_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!tl_is_tensor_var(node->outputs[i]) || !tl_is_plain_value(s->aliases, node->outputs[i]))
            return false;
    return node->output_count > 0;
}

static bool count_storages(tl_simplifier *s, const tl_value *values, int count, int64_t *bytes) {
    for (int i = 0; i < count; i++)
        if (!tl_count_storage(s->folded, values[i], bytes)) return tl_allocated(s->context, NULL);
    return true;
}

static bool fold(tl_simplifier *s, tl_node *node, const tl_value *args, tl_value *results) {
    tl_folded_calls *folded = s->folded;
    void **known = NULL;
    if (is_worth_remembering(s, node)) {
        known = tl_allocated(s->context, tl_results_of_call(folded, node, args));
        if (!known) return false;
        if (*known) return replace_with(s, node, *known);
        results =
            tl_allocated(s->context, TL_ARENA_NEW(&folded->arena, tl_value, node->output_count));
        if (!results || !count_storages(s, args, node->input_count, &folded->bytes_read))
            return false;
    }
    if (!work_out(s, node, args, results)) return false;
    int count = node->output_count;
    bool replaced = (!known || count_storages(s, results, count, &folded->bytes_made)) &&
                    replace_with(s, node, results);
    if (replaced && known) *known = results;
    for (int i = 0; i < count; i++) tl_release(results[i]);
    return replaced;
}

static bool ignores_input(const tl_node *node, int i) {
    return tl_has_trait(node, TL_IGNORES_TENSORS) &&
           (i >= node->callee.op->arg_count || tl_is_tensor_var(tl_input(node, i)));
}

static bool fold_call(tl_simplifier *s, tl_node *node) {
    bool needs_stand_in = false;
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (input->is_undefined || (!input->is_constant && !ignores_input(node, i))) return false;
        needs_stand_in |= !input->is_constant;
    }
    if (!tl_node_is_pure(node) || tl_role_of(node) == TL_ROLE_WIDENING ||
        tl_feeds_integer_layer(node))
        return false;
    tl_tensor *stand_in = NULL;
    if (needs_stand_in &&
        tl_tensor_new(&(tl_layout){.dtype = TL_FLOAT32}, &stand_in, s->context->err) != TL_OK)
        return tl_allocated(s->context, NULL);
    size_t count = (size_t)node->input_count + (size_t)node->output_count;
    tl_value *values = tl_allocated(s->context, tl_calloc(count, sizeof(tl_value)));
    for (int i = 0; values && i < node->input_count; i++)
        values[i] = tl_input(node, i)->is_constant ? tl_input(node, i)->constant
                                                   : tl_tensor_value(stand_in);
    bool folded = values && fold(s, node, values, values + node->input_count);
    tl_free(values);
    tl_tensor_release(stand_in);
    return folded;
}

const tl_simplification tl_fold_constants = {"constants", .call = fold_call};
