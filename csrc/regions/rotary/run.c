/* Plans and runs the region of a rotary embedding, one half of its result after the other. Each
 * product and sum is rounded as its own operator would round it. */
#include "regions/rotary/rotary.h"

#include <string.h>

#include "regions/slots.h"
#include "values/iterator.h"

enum { OPERANDS = 1 + TL_HALF_FACTORS }; /* the result comes first */

typedef struct half_plan {
    tl_iterator elements;
    int64_t offsets[OPERANDS]; /* in bytes */
    float signs[2];
} half_plan;

/* Where a half lies along one dim of the result. */
typedef struct cut {
    int dim;
    int64_t start, length, skip;
    bool drops_dim;
} cut;

/* Gives the offset of the part, in bytes. */
static int64_t cut_out(tl_layout *layout, const cut *part) {
    int64_t offset = part->start * layout->strides[part->dim] * (int64_t)sizeof(float);
    layout->sizes[part->dim] = part->length;
    layout->strides[part->dim] *= part->skip;
    layout->rank -= part->drops_dim;
    for (int d = part->dim; part->drops_dim && d < layout->rank; d++) {
        layout->sizes[d] = layout->sizes[d + 1];
        layout->strides[d] = layout->strides[d + 1];
    }
    return offset;
}

/* False unless that part of the join is just the half's item, and the result does not broadcast the
 * join along the dim that is cut. */
static bool find_cut(const tl_rotary *rotary, const tl_value *slots, const tl_layout *result,
                     int half, cut *part) {
    tl_layout joined = rotary->joined < 0 ? *result : slots[rotary->joined].tensor->layout;
    const tl_layout *item = &slots[rotary->halves[half].item].tensor->layout;
    int rank = item->rank + rotary->is_stacked;
    int64_t dim = rotary->dim < 0 ? rotary->dim + rank : rotary->dim;
    bool is_flattened = rotary->is_stacked && rotary->joined >= 0;
    if (joined.rank != rank - is_flattened || joined.rank == 0 || (is_flattened && dim != rank - 1))
        return false;
    int own = (int)dim - is_flattened;
    int64_t size = joined.sizes[own];
    if (is_flattened) {
        *part = (cut){own, half, size / 2, 2, false};
    } else if (rotary->is_stacked) {
        *part = (cut){own, half, 1, 1, true};
    } else {
        *part = (cut){own, half * (size - item->sizes[own]), item->sizes[own], 1, false};
    }
    cut_out(&joined, part);
    part->dim += result->rank - (rank - is_flattened);
    return tl_same_shape(&joined, item) && result->sizes[part->dim] == size &&
           (!part->drops_dim || size == TL_HALVES);
}

static tl_status plan_rotary(tl_call *call) {
    const tl_rotary *rotary = call->payload;
    const tl_value *slots;
    TL_TRY(tl_replay_recipe(call, rotary->recipe, &slots));
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, &slots[rotary->recipe->results[0]].tensor->layout);
    half_plan *plans = tl_plan_alloc(call, TL_HALVES * sizeof(half_plan));
    if (!plans) return TL_ERR_MEMORY;
    for (int half = 0; half < TL_HALVES; half++) {
        const tl_rotary_half *own = &rotary->halves[half];
        half_plan *plan = &plans[half];
        cut part;
        if (tl_numel(result) == 0 || !find_cut(rotary, slots, result, half, &part))
            return tl_decline(call, "what it joins are not two parts of its result");
        tl_layout layouts[OPERANDS] = {*result};
        const tl_layout *operands[OPERANDS] = {layouts};
        *plan = (half_plan){.offsets = {cut_out(layouts, &part)},
                            .signs = {own->signs[0], own->signs[1]}};
        for (int i = 0; i < TL_HALF_FACTORS; i++) {
            const tl_tensor *factor = tl_slot_tensor(call, rotary->recipe, own->factors[i]);
            if (!factor || factor->layout.dtype != TL_FLOAT32 ||
                !tl_steps_make_float32(rotary->recipe, slots))
                return tl_decline(call, "it is not all in float32");
            tl_layout *layout = &layouts[1 + i];
            TL_TRY(tl_broadcast_to(&factor->layout, own->is_whole[i] ? result : layouts, layout,
                                   call->err));
            if (own->is_whole[i]) plan->offsets[1 + i] = cut_out(layout, &part);
            operands[1 + i] = layout;
        }
        tl_iterator_init(&plan->elements, operands, OPERANDS, TL_MEMORY_ORDER);
    }
    return TL_OK;
}

static inline __attribute__((always_inline)) void
add_products(const float *signs, char *const *data, const int64_t *steps, int64_t count) {
    char *restrict out = data[0];
    const char *a = data[1], *b = data[2], *c = data[3], *d = data[4];
    const float first = signs[0], second = signs[1];
    for (int64_t i = 0; i < count; i++)
        *(float *)(out + i * steps[0]) =
            first * (*(const float *)(a + i * steps[1]) * *(const float *)(b + i * steps[2])) +
            second * (*(const float *)(c + i * steps[3]) * *(const float *)(d + i * steps[4]));
}

/* With steps that it knows, the compiler uses vectors. */
static void rotate_row(void *context, char *const *data, const int64_t *steps, int64_t count) {
    static const int64_t adjacent[OPERANDS] = {4, 4, 4, 4, 4};
    const half_plan *plan = context;
    if (memcmp(steps, adjacent, sizeof adjacent) == 0)
        add_products(plan->signs, data, adjacent, count);
    else add_products(plan->signs, data, steps, count);
}

static tl_status run_rotary(tl_call *call) {
    enum { ELEMENTS_PER_THREAD = 1 << 13 };
    const tl_rotary *rotary = call->payload;
    for (int half = 0; half < TL_HALVES; half++) {
        half_plan *plan = (half_plan *)call->plan + half;
        char *data[OPERANDS] = {tl_result_tensor(call, 0)->data + plan->offsets[0]};
        for (int i = 0; i < TL_HALF_FACTORS; i++)
            data[1 + i] =
                tl_slot_tensor(call, rotary->recipe, rotary->halves[half].factors[i])->data +
                plan->offsets[1 + i];
        tl_iterate(&plan->elements, data, ELEMENTS_PER_THREAD, rotate_row, plan);
    }
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_REGION_ROW("tl::rotary", TL_PURE, run_rotary, .plan = plan_rotary)}};
TL_OPERATORS(rotary, rows);
