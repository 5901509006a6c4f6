/* RMS norm spelled out, as most language models have it:
 *
 *   x * rsqrt(mean(x^2, last dim) + eps) * weight
 *
 * It becomes a region that reads each row while it is in the cache. The square and the root may be
 * any powers that come to the same, and eps and the weight may be missing. */
#include <math.h>

#include "kernels/rows.h"
#include "regions/matching.h"
#include "regions/slots.h"
#include "values/iterator.h"

/* The payload of tl::rms_norm. */
typedef struct spelled_norm {
    const tl_recipe *recipe;
    int input;               /* its slot */
    const tl_tensor *weight; /* contiguous, float32 and of one dim; may be NULL */
    int64_t dim;
    float eps;
} spelled_norm;

/* Matching. */

enum { MOST_ROOT_STEPS = 3, LONGEST_SPELLING = MOST_ROOT_STEPS + 7 };

typedef struct spelling {
    spelled_norm norm;
    int count;
    tl_node *nodes[LONGEST_SPELLING];
} spelling;

/* Takes the node, and gives its first input. */
static const tl_var *take(spelling *found, tl_node *node) {
    found->nodes[found->count++] = node;
    return tl_input(node, 0);
}

static bool read_number(const tl_var *var, double *number) {
    return var->is_constant && tl_as_real_factor(var->constant, number);
}

/* The constant power to which the node raises its first input; otherwise NaN. Accepts NULL. */
static double exponent_of(const tl_node *node) {
    double number;
    if (tl_is_plain(node, TL_ROLE_MULTIPLY)) {
        if (tl_input(node, 0) == tl_input(node, 1)) return 2;
        /* `1 / x` is a reciprocal times 1. */
        return read_number(tl_input(node, 1), &number) && number == 1 ? 1 : NAN;
    }
    if (!tl_is_plain(node, TL_ROLE_POWER)) return NAN;
    if (node->input_count == 1) return tl_facts_of(node).half_powers / 2.0;
    return read_number(tl_input(node, 1), &number) ? number : NAN;
}

/* What `var` is the `wanted` power of; otherwise NULL. */
static const tl_var *take_root(spelling *found, const tl_var *var, double wanted) {
    double exponent = 1;
    for (int step = 0; step < MOST_ROOT_STEPS; step++) {
        tl_node *node = tl_private_producer(var);
        double own = exponent_of(node);
        if (fabs(own) != 1 && fabs(own) != 0.5) break;
        exponent *= own;
        var = take(found, node);
    }
    return exponent == wanted ? var : NULL;
}

static const tl_var *take_eps(spelling *found, const tl_var *var) {
    tl_node *sum = tl_private_producer(var);
    double eps;
    if (!tl_is_plain(sum, TL_ROLE_ADD) || !tl_is_constant_number(tl_input(sum, 2), 1) ||
        !read_number(tl_input(sum, 1), &eps))
        return var;
    found->norm.eps = (float)eps;
    return take(found, sum);
}

static bool take_mean_square(spelling *found, const tl_var *var, const tl_var *input) {
    tl_node *mean = tl_private_producer(var);
    if (!tl_is_plain(mean, TL_ROLE_MEAN) ||
        !tl_is_constant_bool(tl_named_input(mean, "keepdim"), true))
        return false;
    const tl_var *dims = tl_named_input(mean, "dim");
    if (!tl_is_constant_of(dims, TL_TAG_LIST) || dims->constant.list->count != 1) return false;
    found->norm.dim = dims->constant.list->items[0].i;
    tl_node *square = tl_private_producer(take(found, mean));
    if (exponent_of(square) != 2) return false;
    const tl_var *squared = take(found, square);
    tl_node *cast = tl_private_producer(squared);
    return squared == input || (tl_is_plain(cast, TL_ROLE_CAST) && take(found, cast) == input);
}

/* A float32 weight shows that a cast before it, which is there for half precision, does nothing. */
static void take_weight(const tl_aliases *aliases, spelling *found) {
    spelling longer = *found;
    tl_node *last = found->nodes[found->count - 1], *node = tl_sole_user(last);
    if (tl_is_plain(node, TL_ROLE_CAST) && tl_input(node, 0) == last->outputs[0]) {
        take(&longer, node);
        node = tl_sole_user(last = node);
    }
    bool divides;
    const tl_var *weight = node ? tl_factor_of(node, last->outputs[0], &divides) : NULL;
    if (!weight || divides || !tl_is_constant_of(weight, TL_TAG_TENSOR) ||
        node->outputs[0]->use_count == 0)
        return;
    longer.norm.weight = weight->constant.tensor;
    const tl_layout *layout = &longer.norm.weight->layout;
    take(&longer, node);
    if (layout->dtype == TL_FLOAT32 && layout->rank == 1 && layout->sizes[0] > 1 &&
        layout->strides[0] == 1 && tl_can_gather(aliases, longer.nodes, longer.count))
        *found = longer;
}

static tl_status match_norm(tl_pass_context *context, const tl_aliases *aliases, tl_node *node) {
    bool divides = tl_is_plain(node, TL_ROLE_DIVIDE);
    if ((!divides && !tl_is_plain(node, TL_ROLE_MULTIPLY)) || node->outputs[0]->use_count == 0)
        return TL_OK;
    for (int side = 0; side < (divides ? 1 : 2); side++) {
        spelling found = {.count = 1, .nodes = {node}};
        const tl_var *input = tl_input(node, side);
        const tl_var *sum = take_root(&found, tl_input(node, 1 - side), divides ? 0.5 : -0.5);
        if (!sum || !take_mean_square(&found, take_eps(&found, sum), input) ||
            !tl_can_gather_tree(aliases, found.nodes, found.count, node))
            continue;
        take_weight(aliases, &found);
        /* Without a weight, nothing suggests that a dim counted from the front is the last. */
        if (found.norm.dim < -1 || (found.norm.dim >= 0 && !found.norm.weight)) continue;

        spelled_norm *norm = TL_ARENA_NEW(&context->graph->arena, spelled_norm, 1);
        if (!norm) return tl_fail_memory(context->err);
        *norm = found.norm;
        tl_node *region;
        TL_TRY(tl_make_region(context, found.nodes, found.count, "tl::rms_norm", &region,
                              &norm->recipe));
        region->payload = norm;
        norm->input = tl_slot_of(region, norm->recipe, input);
        tl_pass_note(context, node, "fused %d calls", found.count);
        break;
    }
    return TL_OK;
}

static tl_status fuse_rms_norm(tl_pass_context *context) {
    return tl_match_calls(context, match_norm);
}

static const tl_pass *const passes[] = {&(const tl_pass){"fuse_rms_norm", fuse_rms_norm}, NULL};
const tl_region_kind tl_rms_norm_regions = {.passes = passes};

/* Planning and running. */

typedef struct norm_plan {
    tl_iterator rows; /* of the result and the input */
    int64_t length;
    const float *weight;
    float eps;
} norm_plan;

static tl_status plan_norm(tl_call *call) {
    const spelled_norm *norm = call->payload;
    const tl_value *slots;
    TL_TRY(tl_replay_recipe(call, norm->recipe, &slots));
    const tl_layout *input = &slots[norm->input].tensor->layout;
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, &slots[norm->recipe->results[0]].tensor->layout);
    if (input->dtype != TL_FLOAT32 || !tl_steps_make_float32(norm->recipe, slots))
        return tl_decline(call, "it is not all in float32");
    int last = input->rank - 1;
    if (last < 0 || tl_numel(input) == 0 || !tl_same_shape(input, result) ||
        (norm->dim != -1 && norm->dim != last) || input->strides[last] != 1 ||
        result->strides[last] != 1)
        return tl_decline(call, "it is not over contiguous rows; keep the features last in memory");
    TL_NEW_PLAN(call, norm_plan, plan);
    tl_iterator_init_lines(&plan->rows, (const tl_layout *[]){result, input}, 2, last);
    plan->length = input->sizes[last];
    plan->weight = norm->weight ? (const float *)norm->weight->data : NULL;
    plan->eps = norm->eps;
    return TL_OK;
}

static void normalize(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const norm_plan *plan = context;
    for (int64_t i = 0; i < count; i++)
        tl_rows()->rms_norm((float *)(data[0] + i * steps[0]),
                            (const float *)(data[1] + i * steps[1]), plan->length, plan->weight,
                            plan->eps, NULL);
}

static tl_status run_norm(tl_call *call) {
    enum { FLOATS_PER_THREAD = 1 << 14 };
    const spelled_norm *norm = call->payload;
    norm_plan *plan = call->plan;
    char *data[] = {tl_result_tensor(call, 0)->data,
                    tl_slot_tensor(call, norm->recipe, norm->input)->data};
    tl_iterate(&plan->rows, data, FLOATS_PER_THREAD / plan->length + 1, normalize, plan);
    return TL_OK;
}

static const tl_op rows[] = {{TL_REGION_ROW("tl::rms_norm", TL_PURE, run_norm, .plan = plan_norm)}};
TL_OPERATORS(spelled_rms_norm, rows);
