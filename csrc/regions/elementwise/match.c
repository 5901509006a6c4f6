/* Elementwise fusion. A group grows backwards from its last computation: an earlier node joins if a
 * member uses it and it can move down to the group. Shapes and dtypes are left to the plan. */
#include <string.h>

#include "analysis/alias.h"
#include "regions/elementwise/fused.h"
#include "regions/region.h"

enum { MOST_MEMBERS = 96, MOST_PASSED_OVER = 64 };

static bool is_unpacking(const tl_node *node) { return TL_CALLS(node, "prim::ListUnpack"); }

/* Of one tensor, or a list of them. The plan holds the offset, so nothing else may vary. */
static bool is_fixed_view(const tl_node *node) {
    if (node->kind != TL_NODE_CALL || node->callee.form != TL_FORM_PLAIN ||
        node->input_count == 0 || node->output_count != 1)
        return false;
    const tl_operator *op = node->callee.op;
    if (!tl_node_has_flag(node, TL_METADATA_ONLY) ||
        tl_node_has_flag(node, TL_SEES_LAYOUT | TL_RESHAPES) || op->result_count != 1 ||
        !op->results[0].alias_set || !tl_is_tensor_var(tl_input(node, 0)))
        return false;
    for (int i = 1; i < node->input_count; i++)
        if (!tl_input(node, i)->is_constant) return false;
    return true;
}

static tl_member_kind kind_of(const tl_node *node) {
    if (node->kind != TL_NODE_CALL || node->callee.form == TL_FORM_OUT ||
        node->input_count > TL_FUSED_STEP_INPUTS)
        return TL_NOT_A_MEMBER;
    if (tl_rule_of(node->callee.op->row)) return TL_MEMBER_FORMULA;
    if (node->callee.form != TL_FORM_PLAIN) return TL_NOT_A_MEMBER;
    if (tl_role_of(node) == TL_ROLE_CAST) return TL_MEMBER_CAST;
    if (TL_CALLS(node, "aten::copy_", "aten::copy_.Tensor") && tl_is_tensor_var(tl_input(node, 1)))
        return TL_MEMBER_COPY;
    return is_fixed_view(node) || is_unpacking(node) ? TL_MEMBER_VIEW : TL_NOT_A_MEMBER;
}

typedef struct member_group {
    const tl_aliases *aliases;
    /* Filled from the end, so that the members are in order. */
    tl_node *nodes[MOST_MEMBERS];
    tl_member_kind kinds[MOST_MEMBERS];
    int first;
    int slots, args, computations, formulas;
    bool has_views;
    /* What the members write, as far back as it is known. NULL if they make all that they write. */
    const tl_var *destination;
    bool writes_through_view;
} member_group;

/* A view joins only if nothing else uses it, since a region returns no views. */
static bool is_wanted(const member_group *group, const tl_node *node, tl_member_kind kind) {
    int uses = 0, inside = 0;
    for (int i = 0; i < node->output_count; i++) uses += node->outputs[i]->use_count;
    for (int m = group->first; m < MOST_MEMBERS; m++)
        for (int i = 0; i < group->nodes[m]->input_count; i++)
            inside += tl_input(group->nodes[m], i)->producer == node;
    return inside > 0 && (kind != TL_MEMBER_VIEW || inside == uses);
}

static int varying_inputs(const tl_node *node) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++) count += !tl_input(node, i)->is_constant;
    return count;
}

static bool has_room(const member_group *group, const tl_node *node) {
    return group->first > 0 && group->computations < TL_FUSED_COMPUTATIONS &&
           group->slots + node->input_count + node->output_count <= TL_FUSED_SLOTS &&
           group->args + varying_inputs(node) <= TL_FUSED_ARGS;
}

static bool writes(const tl_node *node, tl_member_kind kind) {
    return kind == TL_MEMBER_COPY || node->callee.form == TL_FORM_IN_PLACE;
}

/* A region has one destination, and cannot write through a view of what it computes. */
static bool suits_destination(const member_group *group, const tl_node *node, tl_member_kind kind) {
    if (!group->destination) return true;
    if (group->destination->producer != node) return !writes(node, kind);
    return kind == TL_MEMBER_VIEW || !group->writes_through_view;
}

static void join(member_group *group, tl_node *node, tl_member_kind kind) {
    bool makes_destination = group->destination && group->destination->producer == node;
    if (writes(node, kind) || (makes_destination && kind != TL_MEMBER_FORMULA))
        group->destination = tl_input(node, 0);
    else if (makes_destination) group->destination = NULL;
    group->writes_through_view |= makes_destination && kind == TL_MEMBER_VIEW;
    if (group->first < MOST_MEMBERS) tl_insert_before(node, group->nodes[group->first]);
    group->first--;
    group->nodes[group->first] = node;
    group->kinds[group->first] = kind;
    group->slots += node->input_count + node->output_count;
    group->args += varying_inputs(node);
    group->computations += kind != TL_MEMBER_VIEW;
    group->formulas += kind == TL_MEMBER_FORMULA;
    group->has_views |= kind == TL_MEMBER_VIEW;
}

/* The unpacking of a list joins only if the view that makes the list will follow it at once. */
static bool brings_its_list(const member_group *group, const tl_node *unpacking) {
    const tl_node *maker = tl_input(unpacking, 0)->producer;
    return maker && maker == unpacking->previous && maker->outputs[0]->use_count == 1 &&
           kind_of(maker) == TL_MEMBER_VIEW && !is_unpacking(maker) && group->first > 1 &&
           group->args + 2 <= TL_FUSED_ARGS &&
           group->slots + unpacking->output_count + maker->input_count + 2 <= TL_FUSED_SLOTS;
}

static void grow(member_group *group, tl_node *last) {
    join(group, last, kind_of(last));
    int passed_over = 0;
    for (tl_node *node = last->previous, *previous; node && passed_over < MOST_PASSED_OVER;
         node = previous) {
        previous = node->previous;
        tl_member_kind kind = kind_of(node);
        if (kind != TL_NOT_A_MEMBER && has_room(group, node) && is_wanted(group, node, kind) &&
            suits_destination(group, node, kind) &&
            (!is_unpacking(node) || brings_its_list(group, node)) &&
            tl_can_move_down(group->aliases, node, group->nodes[group->first]))
            join(group, node, kind);
        else passed_over++;
    }
}

/* The region's numbers that every member takes late. */
static uint64_t find_late_inputs(const tl_recipe *recipe, const tl_member_kind *kinds) {
    uint64_t late = 0, early = 0;
    for (int s = 0; s < recipe->step_count; s++) {
        const tl_recipe_step *step = &recipe->steps[s];
        const tl_operator *op = step->callee.op;
        bool takes_late = kinds[s] == TL_MEMBER_FORMULA && (op->row->flags & TL_LATE_SCALARS);
        for (int i = 0; i < step->input_count; i++) {
            if (step->inputs[i] >= recipe->arg_count) continue;
            if (takes_late && (op->scalar_args >> i & 1)) late |= (uint64_t)1 << step->inputs[i];
            else early |= (uint64_t)1 << step->inputs[i];
        }
    }
    return late & ~early;
}

static tl_status make_region(tl_pass_context *context, const member_group *group,
                             tl_node **region) {
    int count = MOST_MEMBERS - group->first;
    tl_fused_region *payload = TL_ARENA_NEW(&context->graph->arena, tl_fused_region, 1);
    tl_member_kind *kinds = TL_ARENA_NEW(&context->graph->arena, tl_member_kind, count);
    if (!payload || !kinds) return tl_fail_memory(context->err);
    memcpy(kinds, group->kinds + group->first, (size_t)count * sizeof *kinds);
    payload->kinds = kinds;
    const char *name =
        group->has_views || group->destination ? TL_FUSED_OPERATOR : TL_FUSED_PURE_OPERATOR;
    TL_TRY(tl_make_region(context, group->nodes + group->first, count, name, region,
                          &payload->recipe));
    (*region)->payload = payload;
    (*region)->late_inputs = find_late_inputs(payload->recipe, kinds);
    tl_pass_note(context, *region, "fused %d calls", count);
    return TL_OK;
}

/* Replaces `last` with the region, if one is worth making. Not inlined, since a group is large and
 * the caller recurses. */
static __attribute__((noinline)) tl_status
fuse_ending_at(tl_pass_context *context, const tl_aliases *aliases, tl_node **last) {
    member_group group = {.aliases = aliases, .first = MOST_MEMBERS};
    grow(&group, *last);
    return group.formulas > 0 && group.first < MOST_MEMBERS - 1 ? make_region(context, &group, last)
                                                                : TL_OK;
}

static tl_status fuse_block(tl_pass_context *context, const tl_aliases *aliases, tl_block *block) {
    for (tl_node *node = block->yield->previous; node; node = node->previous) {
        if (node->kind == TL_NODE_IF || node->kind == TL_NODE_LOOP)
            for (int b = 0; b < node->block_count; b++)
                TL_TRY(fuse_block(context, aliases, node->blocks[b]));
        tl_member_kind kind = kind_of(node);
        if (kind != TL_NOT_A_MEMBER && kind != TL_MEMBER_VIEW)
            TL_TRY(fuse_ending_at(context, aliases, &node));
    }
    return TL_OK;
}

static tl_status run(tl_pass_context *context) {
    tl_aliases *aliases = NULL;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    tl_status status = fuse_block(context, aliases, context->graph->body);
    tl_aliases_free(aliases);
    return status;
}

static const tl_pass *const passes[] = {&(const tl_pass){"fuse_elementwise", run}, NULL};
const tl_region_kind tl_elementwise_regions = {.passes = passes};
