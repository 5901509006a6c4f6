/* einsum, as batched matrix products of two operands at a time. The operands are paired and laid
 * out as PyTorch does it, since the result's strides show it. */
#include "ops/linalg/einsum.h"

#include <string.h>

#include "ops/shorthands.h"

enum { LETTERS = 52, ELLIPSIS = LETTERS, ABSENT = -1 };

typedef struct subscripts {
    int count;
    bool has_ellipsis;
    int labels[TL_MAX_RANK + 1];
} subscripts;

/* Every operand is given all the dims: the result's first, then those that are summed. */
typedef struct dim_map {
    int result_rank, rank, ellipsis_rank;
    int places[LETTERS + 1];
    int64_t sizes[TL_MAX_RANK];
    int64_t users[TL_MAX_RANK]; /* the remaining operands whose size there is not 1 */
} dim_map;

/* Reads up to a comma, an arrow or the end. */
static tl_status read_subscripts(tl_call *call, const char **text, subscripts *out) {
    out->count = 0;
    out->has_ellipsis = false;
    const char *at = *text;
    for (; *at && *at != ',' && strncmp(at, "->", 2) != 0; at++) {
        if (*at == ' ') continue;
        int label = *at >= 'a' && *at <= 'z'   ? *at - 'a' + LETTERS / 2
                    : *at >= 'A' && *at <= 'Z' ? *at - 'A'
                                               : ELLIPSIS;
        if (label == ELLIPSIS) {
            TL_REQUIRE(call, strncmp(at, "...", 3) == 0 && !out->has_ellipsis,
                       "subscripts must be in [a-zA-Z], with at most one ellipsis");
            out->has_ellipsis = true;
            at += 2;
        }
        TL_TRY(tl_check_rank(out->count, call->err));
        out->labels[out->count++] = label;
    }
    *text = at;
    return TL_OK;
}

static void place_label(dim_map *map, int label) {
    map->places[label] = map->rank;
    map->rank += label == ELLIPSIS ? map->ellipsis_rank : 1;
}

static tl_status read_equation(tl_call *call, const char *text, const tl_value *operands,
                               int64_t count, subscripts *inputs, dim_map *map) {
    int64_t uses[LETTERS + 1] = {0};
    for (int64_t i = 0; i < count; i++) {
        TL_REQUIRE(call, i == 0 || *text++ == ',',
                   "more operands were provided than specified in the equation");
        TL_TRY(read_subscripts(call, &text, &inputs[i]));
        int unnamed = operands[i].tensor->layout.rank - (inputs[i].count - inputs[i].has_ellipsis);
        TL_REQUIRE(call, inputs[i].has_ellipsis ? unnamed >= 0 : unnamed == 0,
                   "the subscripts of operand %d do not match its dimensions", (int)i);
        map->ellipsis_rank = TL_MAX(map->ellipsis_rank, unnamed);
        for (int k = 0; k < inputs[i].count; k++) uses[inputs[i].labels[k]]++;
    }
    TL_REQUIRE(call, *text != ',', "fewer operands were provided than specified in the equation");
    for (int label = 0; label <= ELLIPSIS; label++) map->places[label] = ABSENT;
    if (*text) {
        subscripts output;
        text += 2;
        TL_TRY(read_subscripts(call, &text, &output));
        TL_REQUIRE(call, !*text, "invalid subscript in the equation's output");
        for (int k = 0; k < output.count; k++) {
            int label = output.labels[k];
            TL_REQUIRE(call, (uses[label] || label == ELLIPSIS) && map->places[label] == ABSENT,
                       "an output subscript is repeated, or is in no operand");
            place_label(map, label);
        }
    } else {
        place_label(map, ELLIPSIS);
        for (int label = 0; label < LETTERS; label++)
            if (uses[label] == 1) place_label(map, label);
    }
    map->result_rank = map->rank;
    if (map->places[ELLIPSIS] == ABSENT) place_label(map, ELLIPSIS);
    for (int label = 0; label < LETTERS; label++)
        if (uses[label] && map->places[label] == ABSENT) place_label(map, label);
    return tl_check_rank(map->rank, call->err);
}

/* Fills in the place of each of an operand's dims. */
static void place_dims(const subscripts *input, const dim_map *map, int rank, int *places) {
    for (int k = 0; k < input->count; k++) {
        int label = input->labels[k], span = label == ELLIPSIS ? rank - input->count + 1 : 1;
        int place = map->places[label] + (label == ELLIPSIS ? map->ellipsis_rank - span : 0);
        for (; span > 0; span--) *places++ = place++;
    }
}

tl_status tl_read_contraction(tl_call *call, const char *equation, const tl_value operands[2],
                              tl_contraction *contraction) {
    subscripts inputs[2];
    dim_map map = {0};
    TL_TRY(read_equation(call, equation, operands, 2, inputs, &map));
    *contraction = (tl_contraction){.result_rank = map.result_rank, .rank = map.rank};
    for (int i = 0; i < 2; i++)
        place_dims(&inputs[i], &map, operands[i].tensor->layout.rank, contraction->places[i]);
    return TL_OK;
}

/* A view of this rank with each dim in its place. Dims that share one give their diagonal. */
static tl_status run_place_dims(tl_call *call) {
    const tl_layout *source = tl_arg_layout(call, 0);
    const tl_list *places = tl_arg_list(call, 1);
    int64_t rank = tl_arg_int(call, 2);
    TL_REQUIRE(call, places->count == source->rank && rank >= 0 && rank <= TL_MAX_RANK,
               "every dim needs a place");
    tl_tensor *view;
    TL_TRY(tl_view_result(call, 0, tl_arg_tensor(call, 0), &view));
    tl_layout *layout = &view->layout;
    layout->rank = (int32_t)rank;
    for (int d = 0; d < rank; d++) layout->sizes[d] = layout->strides[d] = 1;
    uint32_t seen = 0;
    for (int dim = 0; dim < source->rank; dim++) {
        int64_t place = places->items[dim].i;
        TL_REQUIRE(call, place >= 0 && place < rank, "every dim needs a place");
        bool repeats = seen >> place & 1;
        TL_REQUIRE(call, !repeats || source->sizes[dim] == layout->sizes[place],
                   "a subscript has sizes that do not broadcast");
        seen |= 1U << place;
        layout->sizes[place] = source->sizes[dim];
        layout->strides[place] =
            tl_wrapping_add(repeats ? layout->strides[place] : 0, source->strides[dim]);
    }
    return TL_OK;
}

/* Replaces the operand with such a view. */
static tl_status align(tl_call *call, const subscripts *input, dim_map *map, tl_value *operand) {
    int rank = operand->tensor->layout.rank, places[TL_MAX_RANK] = {0};
    int64_t listed[TL_MAX_RANK];
    place_dims(input, map, rank, places);
    for (int dim = 0; dim < rank; dim++) listed[dim] = places[dim];
    *operand = TL_DO(call, "tl::place_dims", *operand, tl_make_ints(call, listed, rank),
                     tl_int(map->rank));
    TL_TRY(call->status);
    for (int place = 0; place < map->rank; place++) {
        int64_t size = operand->tensor->layout.sizes[place];
        if (size == 1) continue;
        TL_REQUIRE(call, !map->users[place] || size == map->sizes[place],
                   "a subscript has sizes that do not broadcast");
        map->sizes[place] = size;
        map->users[place]++;
    }
    return TL_OK;
}

/* Some dims, in order, and the product of their sizes. */
typedef struct dim_group {
    int count;
    int64_t dims[TL_MAX_RANK], size;
} dim_group;

static void join(dim_group *group, int dim, int64_t size) {
    group->dims[group->count++] = dim;
    group->size = tl_wrapping_mul(group->size, size);
}

static dim_group concatenate(const dim_group *const groups[4]) {
    dim_group all = {0};
    for (int k = 0; k < 4; k++)
        for (int i = 0; i < groups[k]->count; i++) join(&all, (int)groups[k]->dims[i], 1);
    return all;
}

/* A batch of matrices made of the first three groups; the operand has size 1 in the fourth. */
static tl_value as_matrices(tl_call *call, tl_value operand, const dim_group *const groups[4]) {
    dim_group order = concatenate(groups);
    return TL_DO(call, "reshape",
                 TL_DO(call, "permute", operand, tl_make_ints(call, order.dims, order.count)),
                 TL_INTS(call, groups[0]->size, groups[1]->size, groups[2]->size));
}

static tl_value summed(tl_call *call, tl_value x, const dim_group *group, bool keepdim) {
    if (group->count == 0) return x;
    return TL_DO(call, "sum.dim_IntList", x, tl_make_ints(call, group->dims, group->count),
                 tl_bool(keepdim));
}

/* Multiplies two aligned operands, and sums the dims that no other operand has. */
static tl_value contract(tl_call *call, tl_value a, tl_value b, dim_map *map) {
    dim_group batch = {.size = 1}, inner = batch, own[2] = {batch, batch},
              lonely[2] = {batch, batch};
    int64_t sizes[TL_MAX_RANK];
    for (int d = 0; d < map->rank; d++) {
        int64_t left = a.tensor->layout.sizes[d], right = b.tensor->layout.sizes[d];
        bool shared = left != 1 && right != 1;
        map->users[d] -= shared;
        bool ends = d >= map->result_rank && map->users[d] == 1 && (left != 1 || right != 1);
        map->users[d] -= ends;
        sizes[d] = ends ? 1 : left != 1 ? left : right;
        if (shared) join(ends ? &inner : &batch, d, left);
        else join(&own[sizes[d] == 1 || left == 1], d, sizes[d]);
        if (ends && !shared) join(&lonely[left == 1], d, 1);
    }
    tl_value operands[] = {summed(call, a, &lonely[0], true), summed(call, b, &lonely[1], true)};
    if (inner.count == 0) return tl_times(call, operands[0], operands[1]);
    int first = own[0].count && own[1].count && own[1].dims[own[1].count - 1] < own[0].dims[0];
    const dim_group *const left[] = {&batch, &own[first], &inner, &own[!first]};
    const dim_group *const right[] = {&batch, &inner, &own[!first], &own[first]};
    tl_value product = TL_DO(call, "bmm", as_matrices(call, operands[first], left),
                             as_matrices(call, operands[!first], right));
    dim_group order = concatenate(left);
    int64_t shape[TL_MAX_RANK], inverse[TL_MAX_RANK];
    for (int d = 0; d < order.count; d++) {
        shape[d] = sizes[order.dims[d]];
        inverse[order.dims[d]] = d;
    }
    return TL_DO(call, "permute", tl_reshaped(call, product, shape, order.count),
                 tl_make_ints(call, inverse, order.count));
}

static tl_value take_operand(tl_value *operands, int64_t *count, int64_t index) {
    tl_value taken = operands[index];
    memmove(operands + index, operands + index + 1, (size_t)(--*count - index) * sizeof *operands);
    return taken;
}

static tl_status run_einsum(tl_call *call) {
    const tl_list *given = tl_arg_list(call, 1),
                  *path = tl_has_arg(call, 2) ? tl_arg_list(call, 2) : NULL;
    int64_t count = given->count;
    TL_REQUIRE(call, count > 0, "must provide at least one operand");
    TL_REQUIRE(call, !path || path->count == TL_MAX(1, 2 * (count - 1)),
               "the contraction path has the wrong length");
    subscripts *inputs = tl_scratch(call, count, sizeof *inputs);
    tl_value *operands = tl_scratch(call, count, sizeof *operands);
    if (!inputs || !operands) return TL_ERR_MEMORY;
    dim_map map = {0};
    TL_TRY(read_equation(call, tl_arg_string(call, 0), given->items, count, inputs, &map));
    for (int64_t i = 0; i < count; i++) {
        operands[i] = given->items[i];
        TL_TRY(align(call, &inputs[i], &map, &operands[i]));
    }
    for (int64_t step = 0; count > 1; step += 2) {
        int64_t i = path ? path->items[step].i : 0, j = path ? path->items[step + 1].i : 1;
        TL_REQUIRE(call, i != j && TL_MIN(i, j) >= 0 && TL_MAX(i, j) < count,
                   "invalid contraction in the path");
        tl_value b = take_operand(operands, &count, TL_MAX(i, j));
        tl_value a = path ? take_operand(operands, &count, TL_MIN(i, j)) : operands[0];
        operands[path ? count++ : 0] = contract(call, a, b, &map);
        TL_TRY(call->status);
    }
    dim_group rest = {0};
    for (int d = map.result_rank; d < map.rank; d++) join(&rest, d, 1);
    if (given->count == 1 || rest.count == 0)
        return tl_return(call, summed(call, operands[0], &rest, false));
    return tl_return(
        call, tl_reshaped(call, operands[0], operands[0].tensor->layout.sizes, map.result_rank));
}

static const tl_op rows[] = {
    {TL_DIRECT("tl::place_dims(Tensor(a) self, int[] places, int rank) -> Tensor(a)",
               TL_METADATA_ONLY, run_place_dims)},
    {TL_DIRECT("aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor",
               TL_MAY_ALIAS, run_einsum),
     TL_ROLE(TL_ROLE_EINSUM)},
};
TL_OPERATORS(einsum, rows);
