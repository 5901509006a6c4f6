/* Finds both spellings of a rotary embedding, from their last call backwards. */
#include "regions/matching.h"
#include "regions/rotary/rotary.h"

enum { LONGEST_SPELLING = 10 };

typedef struct spelling {
    tl_rotary rotary;
    tl_var *factors[TL_HALVES][TL_HALF_FACTORS], *items[TL_HALVES], *joined;
    int count;
    tl_node *nodes[LONGEST_SPELLING];
} spelling;

static tl_node *take(spelling *found, tl_node *node) { return found->nodes[found->count++] = node; }

/* The call that makes `var` for its one user, if it has this role; otherwise NULL. */
static tl_node *take_maker(spelling *found, const tl_var *var, tl_role role) {
    tl_node *node = tl_private_producer(var);
    return tl_is_plain(node, role) ? take(found, node) : NULL;
}

/* Fills in the factors and the signs of a sum, or a difference, of two products of tensors. */
static bool take_sum(spelling *found, tl_node *sum, int half) {
    bool subtracts = tl_is_plain(sum, TL_ROLE_SUBTRACT);
    if ((!subtracts && !tl_is_plain(sum, TL_ROLE_ADD)) ||
        !tl_is_constant_number(tl_input(sum, 2), 1))
        return false;
    take(found, sum);
    for (int term = 0; term < 2; term++) {
        const tl_node *product = take_maker(found, tl_input(sum, term), TL_ROLE_MULTIPLY);
        if (!product || !tl_is_tensor_var(tl_input(product, 1))) return false;
        for (int i = 0; i < 2; i++) found->factors[half][2 * term + i] = tl_input(product, i);
        found->rotary.halves[half].signs[term] = term == 1 && subtracts ? -1 : 1;
    }
    return true;
}

/* A stack, once it is decomposed, gives each item a dim and concatenates them. */
static bool take_join(spelling *found, tl_node *join) {
    found->rotary.is_stacked = tl_is_plain(join, TL_ROLE_STACK);
    if (!found->rotary.is_stacked && !tl_is_plain(join, TL_ROLE_CONCATENATION)) return false;
    tl_node *list = tl_private_producer(tl_input(join, 0));
    if (!list || !TL_CALLS(list, "prim::ListConstruct") || list->input_count != TL_HALVES ||
        !tl_is_constant_of(tl_input(join, 1), TL_TAG_INT))
        return false;
    found->rotary.dim = tl_input(take(found, join), 1)->constant.i;
    take(found, list);
    bool adds_dims = !found->rotary.is_stacked;
    for (int half = 0; half < TL_HALVES; half++) {
        found->items[half] = tl_input(list, half);
        adds_dims &= tl_is_plain(tl_private_producer(found->items[half]), TL_ROLE_UNSQUEEZE);
    }
    for (int half = 0; adds_dims && half < TL_HALVES; half++)
        found->items[half] = tl_input(take(found, found->items[half]->producer), 0);
    found->rotary.is_stacked |= adds_dims;
    return true;
}

static bool take_joined_sums(spelling *found, tl_node *node) {
    return take_join(found, node) && take_sum(found, tl_private_producer(found->items[0]), 0) &&
           take_sum(found, tl_private_producer(found->items[1]), 1);
}

/* `factor` is the one that should be join(-b, a). */
static bool take_sum_with_join(spelling *found, tl_node *node, int factor) {
    if (!take_sum(found, node, 0)) return false;
    found->joined = found->factors[0][factor];
    tl_node *join = tl_private_producer(found->joined);
    bool flattens =
        join && (tl_is_plain(join, TL_ROLE_RESHAPE) || tl_facts_of(join).shape == TL_FLATTENED);
    if (flattens) join = tl_private_producer(tl_input(take(found, join), 0));
    if (!take_join(found, join) || flattens != found->rotary.is_stacked) return false;
    found->rotary.halves[1] = found->rotary.halves[0];
    for (int half = TL_HALVES - 1; half >= 0; half--) {
        tl_rotary_half *own = &found->rotary.halves[half];
        for (int i = 0; i < TL_HALF_FACTORS; i++) {
            found->factors[half][i] = found->factors[0][i];
            own->is_whole[i] = i != factor;
        }
        const tl_node *negation = take_maker(found, found->items[half], TL_ROLE_NEGATE);
        found->factors[half][factor] = negation ? tl_input(negation, 0) : found->items[half];
        if (negation) own->signs[factor / 2] *= -1;
    }
    return true;
}

static tl_status match_rotary(tl_pass_context *context, const tl_aliases *aliases, tl_node *node) {
    tl_role role = tl_role_of(node);
    bool joins = role == TL_ROLE_CONCATENATION || role == TL_ROLE_STACK;
    if (!joins && role != TL_ROLE_ADD && role != TL_ROLE_SUBTRACT) return TL_OK;
    spelling found = {0};
    bool matches = joins && take_joined_sums(&found, node);
    for (int factor = 0; !joins && !matches && factor < TL_HALF_FACTORS; factor++) {
        found = (spelling){0};
        matches = take_sum_with_join(&found, node, factor);
    }
    if (!matches || node->outputs[0]->use_count == 0 ||
        !tl_can_gather_tree(aliases, found.nodes, found.count, node))
        return TL_OK;

    tl_rotary *rotary = TL_ARENA_NEW(&context->graph->arena, tl_rotary, 1);
    if (!rotary) return tl_fail_memory(context->err);
    *rotary = found.rotary;
    tl_node *region;
    TL_TRY(
        tl_make_region(context, found.nodes, found.count, "tl::rotary", &region, &rotary->recipe));
    region->payload = rotary;
    rotary->joined = tl_slot_of(region, rotary->recipe, found.joined);
    for (int half = 0; half < TL_HALVES; half++) {
        rotary->halves[half].item = tl_slot_of(region, rotary->recipe, found.items[half]);
        for (int i = 0; i < TL_HALF_FACTORS; i++)
            rotary->halves[half].factors[i] =
                tl_slot_of(region, rotary->recipe, found.factors[half][i]);
    }
    tl_pass_note(context, node, "fused %d calls", found.count);
    return TL_OK;
}

static tl_status fuse_rotary(tl_pass_context *context) {
    return tl_match_calls(context, match_rotary);
}

static const tl_pass *const passes[] = {&(const tl_pass){"fuse_rotary", fuse_rotary}, NULL};
const tl_region_kind tl_rotary_regions = {.passes = passes};
