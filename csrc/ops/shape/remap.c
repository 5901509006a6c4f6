#include "ops/shape/remap.h"

#include <string.h>

#include "base/threads.h"
#include "kernels/move.h"

enum { THREAD_BYTES = 64 << 10, BAND_BYTES = 16 << 10, SHORTEST_RUN = 8 };

/* Dims are in the result's memory order, the row first. */
typedef struct remap_plan {
    int rank;
    int64_t unit; /* bytes that move together: an element, or all the channels of a pixel */
    int64_t rows, tallest_band;
    int64_t sizes[TL_MAX_RANK];
    int64_t *offsets[TL_MAX_RANK]; /* into the source, in bytes */
    int64_t run_begin, run_end;    /* the part of a row that is one block of the source */
    bool doubles;                  /* a row has each unit of a block twice */
} remap_plan;

static void study_row(remap_plan *plan) {
    const int64_t *offsets = plan->offsets[0];
    plan->tallest_band = BAND_BYTES / (plan->sizes[0] * plan->unit);
    plan->doubles = plan->sizes[0] % 2 == 0;
    for (int64_t begin = 0, i = 0; i < plan->sizes[0]; i++) {
        plan->doubles &= offsets[i] == i / 2 * plan->unit;
        if (offsets[i] != offsets[begin] + (i - begin) * plan->unit) begin = i;
        if (i + 1 - begin >= SHORTEST_RUN && i + 1 - begin > plan->run_end - plan->run_begin) {
            plan->run_begin = begin;
            plan->run_end = i + 1;
        }
    }
}

tl_status tl_plan_remap(tl_call *call, const tl_layout *result, int first_mapped, tl_index_map *map,
                        const void *context) {
    const tl_layout *source = tl_arg_layout(call, 0);
    TL_TRY(tl_check_sizes(result, call->err));
    TL_NEW_PLAN(call, remap_plan, plan);
    int64_t element = tl_dtype_size(source->dtype);
    *plan = (remap_plan){.unit = element};
    if (tl_numel(result) == 0) return TL_OK;
    int order[TL_MAX_RANK], count = 0;
    for (int d = 0; d < result->rank; d++) {
        if (result->sizes[d] == 1) continue;
        int at = count++;
        for (; at > 0 && result->strides[order[at - 1]] > result->strides[d]; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    for (int d = 0; d < result->rank; d++)
        if (result->sizes[d] == 1) order[count++] = d;
    plan->rows = 1;
    for (int i = 0; i < count; i++) {
        int d = order[i];
        int64_t size = result->sizes[d], step = tl_wrapping_mul(source->strides[d], element), bytes;
        if (plan->rank == 0 && i + 1 < count && d < first_mapped && step == plan->unit) {
            plan->unit *= size;
            continue;
        }
        if (!tl_checked_mul(size, sizeof(int64_t), &bytes)) return tl_fail_memory(call->err);
        int64_t *offsets = tl_plan_alloc(call, (size_t)bytes);
        if (!offsets) return TL_ERR_MEMORY;
        for (int64_t at = 0; at < size; at++)
            offsets[at] = (d < first_mapped ? at : map(context, d, at)) * step;
        if (plan->rank > 0) plan->rows *= size;
        plan->sizes[plan->rank] = size;
        plan->offsets[plan->rank++] = offsets;
    }
    study_row(plan);
    return TL_OK;
}

static inline __attribute__((always_inline)) void pick_units(char *to, const char *from,
                                                             const int64_t *offsets, int64_t begin,
                                                             int64_t end, int64_t unit) {
    for (int64_t i = begin; i < end; i++) memcpy(to + i * unit, from + offsets[i], (size_t)unit);
}

static void pick(const remap_plan *plan, char *to, const char *from, int64_t begin, int64_t end) {
    if (plan->unit == 4) pick_units(to, from, plan->offsets[0], begin, end, 4);
    else if (plan->unit == 1) pick_units(to, from, plan->offsets[0], begin, end, 1);
    else if (plan->unit == 8) pick_units(to, from, plan->offsets[0], begin, end, 8);
    else pick_units(to, from, plan->offsets[0], begin, end, plan->unit);
}

static void copy_row(const remap_plan *plan, char *to, const char *from) {
    if (plan->doubles && plan->unit == 4) {
        for (int64_t i = 0; i < plan->sizes[0] / 2; i++) {
            uint32_t one;
            memcpy(&one, from + 4 * i, sizeof one);
            memcpy(to + 8 * i, &(uint64_t){one * 0x100000001ULL}, 8);
        }
        return;
    }
    pick(plan, to, from, 0, plan->run_begin);
    memcpy(to + plan->run_begin * plan->unit, from + plan->offsets[0][plan->run_begin],
           (size_t)((plan->run_end - plan->run_begin) * plan->unit));
    pick(plan, to, from, plan->run_end, plan->sizes[0]);
}

/* How many rows from `first` along dim 1 lie evenly in the source, up to `most`. It is 1 unless
 * they are mostly their run, and short enough that a call for each would show. */
static int64_t band_height(const remap_plan *plan, int64_t first, int64_t most) {
    if (plan->rank < 2 || 2 * (plan->run_end - plan->run_begin) < plan->sizes[0]) return 1;
    const int64_t *offsets = plan->offsets[1] + first;
    most = TL_MIN(TL_MIN(most, plan->sizes[1] - first), plan->tallest_band);
    int64_t height = 1;
    while (height < most && offsets[height] - offsets[height - 1] == offsets[1] - offsets[0])
        height++;
    return height < SHORTEST_RUN ? 1 : height;
}

/* The runs of all the rows, and each other column, in a call apiece. */
static void copy_band(const remap_plan *plan, char *to, const char *from, int64_t step,
                      int64_t height) {
    for (int64_t i = 0, width; i < plan->sizes[0]; i += width) {
        width = i == plan->run_begin ? plan->run_end - i : 1;
        tl_mover(1)(to + i * plan->unit, (tl_plane){1, plan->sizes[0] * plan->unit},
                    from + plan->offsets[0][i], (tl_plane){1, step}, width * plan->unit, height);
    }
}

static void copy_rows(void *context, int64_t begin, int64_t end) {
    const tl_call *call = context;
    const remap_plan *plan = call->plan;
    int64_t index[TL_MAX_RANK] = {0}, row_bytes = plan->sizes[0] * plan->unit, rest = begin;
    for (int d = 1; d < plan->rank; d++) {
        index[d] = rest % plan->sizes[d];
        rest /= plan->sizes[d];
    }
    char *to = tl_result_tensor(call, 0)->data + begin * row_bytes;
    const char *previous = NULL;
    for (int64_t row = begin, height; row < end; row += height, to += height * row_bytes) {
        const char *from = tl_arg_tensor(call, 0)->data;
        for (int d = 1; d < plan->rank; d++) from += plan->offsets[d][index[d]];
        height = band_height(plan, index[1], end - row);
        if (height > 1)
            copy_band(plan, to, from, plan->offsets[1][index[1] + 1] - plan->offsets[1][index[1]],
                      height);
        else if (from == previous) memcpy(to, to - row_bytes, (size_t)row_bytes);
        else copy_row(plan, to, from);
        previous = height > 1 ? NULL : from;
        index[1] += height - 1;
        for (int d = 1; d < plan->rank && ++index[d] == plan->sizes[d]; d++) index[d] = 0;
    }
}

tl_status tl_run_remap(tl_call *call) {
    const remap_plan *plan = call->plan;
    if (plan->rows)
        tl_parallel_for(plan->rows, tl_ceil_div(THREAD_BYTES, plan->sizes[0] * plan->unit),
                        copy_rows, call);
    return TL_OK;
}
