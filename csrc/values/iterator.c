#include "values/iterator.h"

#include <string.h>

#include "base/checked.h"
#include "base/threads.h"

/* Whether dim `a` of the iterator belongs inside dim `b`. */
static bool belongs_inside(const tl_iterator *iterator, int a, int b) {
    for (int k = 0; k < iterator->operand_count; k++) {
        int64_t step_a = tl_wrapping_abs(iterator->steps[a][k]);
        int64_t step_b = tl_wrapping_abs(iterator->steps[b][k]);
        if (step_a && step_b && step_a != step_b) return step_a < step_b;
    }
    return false;
}

static void move_dim(tl_iterator *iterator, int to, int from) {
    iterator->sizes[to] = iterator->sizes[from];
    memmove(iterator->steps[to], iterator->steps[from], sizeof iterator->steps[0]);
}

static void swap_with_inner(tl_iterator *iterator, int d) {
    int64_t size = iterator->sizes[d], steps[TL_MAX_OPERANDS];
    memcpy(steps, iterator->steps[d], sizeof steps);
    move_dim(iterator, d, d - 1);
    iterator->sizes[d - 1] = size;
    memcpy(iterator->steps[d - 1], steps, sizeof steps);
}

static bool continues(const tl_iterator *iterator, int inner, int outer) {
    for (int k = 0; k < iterator->operand_count; k++)
        if (iterator->steps[outer][k] !=
            tl_wrapping_mul(iterator->steps[inner][k], iterator->sizes[inner]))
            return false;
    return true;
}

static void build(tl_iterator *iterator, const tl_layout *const *operands, int operand_count,
                  tl_walk_order order, int skipped_dim) {
    const tl_layout *shape = operands[0];
    int rank = 0;
    iterator->operand_count = operand_count;
    iterator->count = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        if (d == skipped_dim || shape->sizes[d] == 1) continue;
        iterator->sizes[rank] = shape->sizes[d];
        iterator->count *= shape->sizes[d];
        for (int k = 0; k < operand_count; k++) {
            const tl_layout *operand = operands[k];
            int own = d - (shape->rank - operand->rank);
            int64_t stride = own < 0 || operand->sizes[own] == 1 ? 0 : operand->strides[own];
            iterator->steps[rank][k] = tl_wrapping_mul(stride, tl_dtype_size(operand->dtype));
        }
        for (int at = rank++;
             order == TL_MEMORY_ORDER && at > 0 && belongs_inside(iterator, at, at - 1); at--)
            swap_with_inner(iterator, at);
    }
    /* Empty lines are visited too, and their strides may lead anywhere. */
    if (skipped_dim >= 0 && skipped_dim < shape->rank && shape->sizes[skipped_dim] == 0)
        for (int d = 0; d < rank; d++) iterator->steps[d][0] = 0;
    if (rank == 0 || iterator->count == 0) {
        iterator->rank = 1;
        iterator->sizes[0] = iterator->count;
        for (int k = 0; k < operand_count; k++)
            iterator->steps[0][k] = tl_dtype_size(operands[k]->dtype);
        return;
    }
    int last = 0;
    for (int d = 1; d < rank; d++) {
        if (continues(iterator, last, d)) iterator->sizes[last] *= iterator->sizes[d];
        else move_dim(iterator, ++last, d);
    }
    iterator->rank = last + 1;
}

void tl_iterator_init(tl_iterator *iterator, const tl_layout *const *operands, int operand_count,
                      tl_walk_order order) {
    build(iterator, operands, operand_count, order, -1);
}

void tl_iterator_init_lines(tl_iterator *iterator, const tl_layout *const *operands,
                            int operand_count, int dim) {
    build(iterator, operands, operand_count, TL_MEMORY_ORDER, dim);
}

void tl_iterate_range(const tl_iterator *iterator, char *const *data, int64_t begin, int64_t end,
                      tl_row_fn *row, void *context) {
    if (begin >= end) return;
    if (begin == 0 && end <= iterator->sizes[0]) {
        row(context, data, iterator->steps[0], end);
        return;
    }
    const int operands = iterator->operand_count;
    int64_t index[TL_MAX_RANK] = {0}, rest = begin;
    char *at[TL_MAX_OPERANDS];
    for (int k = 0; k < operands; k++) at[k] = data[k];
    for (int d = 0; rest > 0; d++) {
        index[d] = rest % iterator->sizes[d];
        rest /= iterator->sizes[d];
        for (int k = 0; k < operands; k++) at[k] += index[d] * iterator->steps[d][k];
    }
    for (int64_t left = end - begin;;) {
        int64_t count = TL_MIN(left, iterator->sizes[0] - index[0]);
        row(context, at, iterator->steps[0], count);
        left -= count;
        if (left == 0) return;
        int d = 0;
        do {
            for (int k = 0; index[d] && k < operands; k++)
                at[k] -= index[d] * iterator->steps[d][k];
            index[d++] = 0;
        } while (index[d] + 1 == iterator->sizes[d]);
        index[d]++;
        for (int k = 0; k < operands; k++) at[k] += iterator->steps[d][k];
    }
}

typedef struct walk {
    const tl_iterator *iterator;
    char *const *data;
    tl_row_fn *row;
    void *context;
} walk;

static void walk_range(void *context, int64_t begin, int64_t end) {
    const walk *job = context;
    tl_iterate_range(job->iterator, job->data, begin, end, job->row, job->context);
}

void tl_iterate(const tl_iterator *iterator, char *const *data, int64_t grain, tl_row_fn *row,
                void *context) {
    if (iterator->count / 2 < grain)
        tl_iterate_range(iterator, data, 0, iterator->count, row, context);
    else
        tl_stoppable_for(iterator->count, grain, walk_range, &(walk){iterator, data, row, context});
}
