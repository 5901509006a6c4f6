/* Lets a pure call serve for a later one of the same operator on the same inputs. */
#include "analysis/reuse.h"
#include "base/alloc.h"
#include "ir/rewrite.h"

/* The calls that have run for sure, as a stack whose entries are also linked by hash. */
typedef struct entry {
    tl_node *node;
    size_t bucket;
    int next; /* counted from 1; 0 ends a bucket */
} entry;

typedef struct table {
    tl_pass_context *context;
    tl_aliases *aliases;
    int *buckets;
    size_t bucket_count;
    entry *entries;
    int count;
} table;

static uint64_t hash_call(const tl_node *node) {
    uint64_t hash = (uintptr_t)node->callee.op;
    for (int i = 0; i < node->input_count; i++) {
        hash = (hash ^ tl_hash_var(tl_input(node, i))) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return hash;
}

static bool same_call(const tl_node *a, const tl_node *b) {
    if (a->callee.op != b->callee.op || a->input_count != b->input_count ||
        a->output_count != b->output_count)
        return false;
    for (int i = 0; i < a->input_count; i++)
        if (!tl_same_var(tl_input(a, i), tl_input(b, i))) return false;
    for (int i = 0; i < a->output_count; i++)
        if (!tl_types_equal(a->outputs[i]->type, b->outputs[i]->type)) return false;
    return true;
}

static bool can_serve(const tl_aliases *aliases, const tl_node *first, const tl_node *second) {
    for (int i = 0; i < first->input_count; i++) {
        const tl_var *input = tl_input(first, i), *equal = tl_input(second, i);
        if (tl_may_see_write(aliases, first, i) &&
            tl_may_be_written_between(aliases, input, first, second))
            return false;
        if (input != equal &&
            (tl_may_be_identified(aliases, input) || tl_may_be_identified(aliases, equal)))
            return false;
    }
    if (!tl_outputs_are_interchangeable(aliases, second)) return false;
    /* The first may leave the graph, if that is all that happens to it. */
    for (int i = 0; i < first->output_count; i++)
        if (tl_may_be_written(aliases, first->outputs[i]) ||
            tl_may_be_identified(aliases, first->outputs[i]))
            return tl_outputs_are_interchangeable(aliases, first);
    return true;
}

static void share_call(table *t, tl_node *node) {
    size_t bucket = hash_call(node) % t->bucket_count;
    int at = t->buckets[bucket];
    while (at && !same_call(t->entries[at - 1].node, node)) at = t->entries[at - 1].next;
    const tl_node *earlier = at ? t->entries[at - 1].node : NULL;
    if (earlier && can_serve(t->aliases, earlier, node)) {
        for (int i = 0; i < node->output_count; i++)
            tl_replace_uses(node->outputs[i], earlier->outputs[i]);
        tl_drop_node(t->context, node);
    } else {
        t->entries[t->count++] = (entry){node, bucket, t->buckets[bucket]};
        t->buckets[bucket] = t->count;
    }
}

static void share_in_block(table *t, tl_block *block) {
    int outer_count = t->count;
    for (tl_node *node = block->first, *next; node; node = next) {
        next = node->next;
        for (int b = 0; b < node->block_count; b++) share_in_block(t, node->blocks[b]);
        if (node->kind == TL_NODE_CALL && tl_node_is_pure(node)) share_call(t, node);
    }
    while (t->count > outer_count) {
        const entry *last = &t->entries[--t->count];
        t->buckets[last->bucket] = last->next;
    }
}

static tl_status share_subexpressions(tl_pass_context *context) {
    size_t count = (size_t)context->graph->node_count;
    table t = {.context = context, .bucket_count = 2 * count + 1};
    TL_TRY(tl_analyse_aliases(context->graph, &t.aliases, context->err));
    t.buckets = tl_allocated(context, tl_calloc(t.bucket_count, sizeof(int)));
    t.entries = tl_allocated(context, tl_calloc(count, sizeof(entry)));
    if (t.buckets && t.entries) share_in_block(&t, context->graph->body);
    tl_free(t.buckets);
    tl_free(t.entries);
    tl_aliases_free(t.aliases);
    return TL_OK;
}

const tl_pass tl_share_subexpressions = {"common_subexpressions", share_subexpressions};
