/* Operators that order each line along a dim and pick from it. Equal elements keep their order, and
 * NaN counts as the largest. */
#include "base/threads.h"
#include "kernels/rows.h"
#include "ops/shorthands.h"
#include "ops/sorting/keys.h"
#include "values/iterator.h"

typedef enum pick_kind { SORT, ARGSORT, TOP, KTH, MEDIAN, NANMEDIAN, MODE } pick_kind;

enum { INPUT, VALUES, INDICES, OPERAND_COUNT };
enum { GRAIN = 1 << 12 };

typedef struct sort_plan {
    pick_kind kind;
    tl_dtype dtype;
    bool descending;
    int64_t length;
    int64_t first, picked; /* the range of the sorted line that is returned, if that is known */
    int64_t block;         /* if not 0, the line is narrowed down by blocks of this length */
    int64_t steps[OPERAND_COUNT]; /* along a line, in bytes */
    tl_iterator lines;
} sort_plan;

typedef struct sort_worker {
    const sort_plan *plan;
    tl_keyed *items;
} sort_worker;

/* Whether one element is wanted, which takes no sorting. */
static bool selects(const sort_plan *plan) { return plan->kind >= KTH && plan->kind <= NANMEDIAN; }

/* The items that a worker needs. */
static int64_t room_for(const sort_plan *plan) {
    return tl_wrapping_mul(2, selects(plan) ? TL_MIN(plan->length, TL_FEW_KEYS) : plan->length);
}

/* Where the first result is in the sorted line, which has this many elements before its NaNs. */
static int64_t first_place(const sort_plan *plan, int64_t numbers) {
    if (plan->kind < MEDIAN) return plan->first;
    if (plan->kind == MEDIAN && numbers < plan->length) return numbers;
    return ((numbers ? numbers : plan->length) - 1) / 2;
}

/* The end of the first longest run. */
static int64_t mode_place(const sort_plan *plan, const tl_keyed *items) {
    int64_t place = 0, longest = 1;
    for (int64_t i = 1, run = 1; i < plan->length; i++) {
        bool continues =
            items[i].key == items[i - 1].key && !tl_key_is_nan(plan->dtype, items[i].key);
        run = continues ? run + 1 : 1;
        if (run > longest) place = i;
        longest = TL_MAX(longest, run);
    }
    return place;
}

/* The k largest floats lie in the k blocks with the largest peaks, which vectors find quickly.
 * Loads the keys of those blocks, in the line's order, and returns their count. */
static int64_t load_best_blocks(const sort_plan *plan, const float *line, tl_keyed *items) {
    int64_t size = plan->block, blocks = tl_ceil_div(plan->length, size), count = 0;
    tl_keyed *peaks = items + plan->length;
    for (int64_t k = 0; k < blocks; k++) {
        float peak =
            tl_rows()->extreme(line + k * size, TL_MIN(plan->length - k * size, size), false);
        peaks[k] = (tl_keyed){~tl_key_of_float(peak), k};
    }
    tl_sort_first_keys(peaks, items, blocks, plan->picked);
    for (int64_t k = 0; k < plan->picked; k++) peaks[k].key = (uint64_t)peaks[k].index;
    tl_sort_keys(peaks, items, plan->picked);
    for (int64_t k = 0; k < plan->picked; k++) {
        int64_t start = peaks[k].index * size, end = TL_MIN(start + size, plan->length);
        for (int64_t i = start; i < end; i++)
            items[count++] = (tl_keyed){~tl_key_of_float(line[i]), i};
    }
    return count;
}

/* Returns where in `items` the picked ones are. */
static const tl_keyed *pick_from_line(const sort_plan *plan, const char *in, tl_keyed *items) {
    tl_key_line line = {plan->dtype, in, plan->steps[INPUT], .count = plan->length};
    if (selects(plan) && plan->length > TL_FEW_KEYS) {
        tl_survey_keys(&line);
        items->index = tl_select_key(&line, first_place(plan, line.numbers), items);
        return items;
    }
    int64_t wanted = plan->kind <= TOP ? plan->picked : plan->length;
    int64_t loaded = plan->block ? load_best_blocks(plan, (const float *)in, items)
                                 : tl_load_keys(items, &line, wanted, plan->descending);
    if (selects(plan)) {
        for (int64_t i = 0; i < loaded; i++)
            line.numbers += !tl_key_is_nan(plan->dtype, items[i].key);
        *items = tl_pick_key(items, loaded, first_place(plan, line.numbers));
        return items;
    }
    tl_sort_first_keys(items, items + plan->length, loaded, wanted);
    return plan->kind == MODE ? items + mode_place(plan, items) : items;
}

/* With a `size` of 0, only the indices are stored. */
static inline __attribute__((always_inline)) void store_line(const sort_plan *plan,
                                                             const tl_keyed *items, const char *in,
                                                             char *values, char *indices,
                                                             size_t size) {
    const int64_t in_step = plan->steps[INPUT], value_step = plan->steps[VALUES],
                  index_step = plan->steps[INDICES];
    for (int64_t i = 0, picked = plan->picked; i < picked; i++) {
        int64_t index = items[i].index;
        *(int64_t *)(indices + i * index_step) = index;
        if (size) memcpy(values + i * value_step, in + index * in_step, size);
    }
}

static void sort_lines(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const sort_worker *worker = context;
    const sort_plan *plan = worker->plan;
    int64_t size = tl_dtype_size(plan->dtype);
    for (int64_t line = 0; line < count; line++) {
        const char *in = data[INPUT] + line * steps[INPUT];
        char *values = data[VALUES] + line * steps[VALUES];
        char *indices = data[INDICES] + line * steps[INDICES];
        const tl_keyed *items = pick_from_line(plan, in, worker->items);
        if (plan->kind == ARGSORT) store_line(plan, items, in, values, indices, 0);
        else if (size == 4) store_line(plan, items, in, values, indices, 4);
        else if (size == 8) store_line(plan, items, in, values, indices, 8);
        else if (size == 2) store_line(plan, items, in, values, indices, 2);
        else store_line(plan, items, in, values, indices, 1);
    }
}

typedef struct sort_job {
    const sort_plan *plan;
    char *data[OPERAND_COUNT];
    tl_keyed *items;
    int64_t share; /* lines for a task */
} sort_job;

static void sort_share(void *context, int64_t task, int thread) {
    const sort_job *job = context;
    const sort_plan *plan = job->plan;
    sort_worker worker = {plan, job->items + room_for(plan) * thread};
    tl_iterate_range(&plan->lines, job->data, task * job->share,
                     TL_MIN((task + 1) * job->share, plan->lines.count), sort_lines, &worker);
}

static tl_status run_sort(tl_call *call) {
    const sort_plan *plan = call->plan;
    if (plan->picked == 0 || plan->lines.count == 0) return TL_OK;
    sort_job job = {.plan = plan,
                    .data = {tl_arg_tensor(call, 0)->data, tl_result_tensor(call, 0)->data,
                             tl_result_tensor(call, call->result_count - 1)->data},
                    .share = tl_ceil_div(GRAIN, plan->length)};
    int64_t tasks = tl_ceil_div(plan->lines.count, job.share);
    int threads = (int)TL_MIN(tasks, tl_thread_count());
    job.items = tl_scratch(call, room_for(plan), sizeof(tl_keyed) * (size_t)threads);
    if (!job.items) return TL_ERR_MEMORY;
    tl_stoppable_tasks(tasks, threads, sort_share, &job);
    return TL_OK;
}

/* Reads what follows `dim`: descending, largest or keepdim. */
static tl_status read_arguments(tl_call *call, sort_plan *plan, int *dim, bool *keepdim) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int dim_arg = plan->kind == TOP ? 2 : call->arg_count - 2;
    TL_TRY(tl_arg_dim(call, dim_arg, input->rank, dim));
    plan->length = input->rank ? input->sizes[*dim] : 1;
    plan->descending = plan->kind <= TOP && tl_arg_bool(call, dim_arg + 1);
    *keepdim = plan->kind <= TOP || tl_arg_bool(call, dim_arg + 1);
    plan->picked = plan->kind <= ARGSORT ? plan->length : 1;
    if (plan->kind == TOP) plan->picked = tl_arg_int(call, 1);
    if (plan->kind == KTH) plan->first = tl_wrapping_sub(tl_arg_int(call, 1), 1);
    TL_REQUIRE(call, plan->kind <= TOP || plan->length > 0,
               "expected reduction dim %d to have non-zero size", *dim);
    TL_REQUIRE(call,
               plan->first >= 0 && plan->picked >= 0 && plan->picked <= plan->length - plan->first,
               "selected index k out of range");
    bool takes_bool =
        plan->kind <= ARGSORT || plan->kind == MODE || (plan->kind <= KTH && input->rank == 0);
    if (tl_dtype_is_complex(plan->dtype) || (plan->dtype == TL_BOOL && !takes_bool))
        return tl_raise_for_dtype(call, plan->dtype);
    return TL_OK;
}

/* Balances the number of peaks against the elements in the chosen blocks. */
static int64_t choose_block(const sort_plan *plan) {
    enum { SHORTEST = 32, PEAK_COST = 4 };
    if (plan->kind != TOP || !plan->descending || plan->dtype != TL_FLOAT32 ||
        plan->steps[INPUT] != sizeof(float))
        return 0;
    int64_t room = plan->length / TL_MAX(plan->picked, 1), block = SHORTEST;
    while (block < room / block * PEAK_COST / 2) block *= 2;
    return room >= 4 * block ? block : 0;
}

static tl_status plan_sort(tl_call *call) {
    TL_NEW_PLAN(call, sort_plan, plan);
    tl_layout layouts[OPERAND_COUNT], *input = &layouts[INPUT], *values = &layouts[VALUES];
    tl_layout_assign(input, tl_arg_layout(call, 0));
    plan->kind = (pick_kind)call->op->variant;
    plan->dtype = input->dtype;
    plan->first = 0;
    int dim, rank = input->rank;
    bool keepdim;
    TL_TRY(read_arguments(call, plan, &dim, &keepdim));
    if (rank == 0) {
        plan->picked = 1;
        tl_contiguous_layout(input, plan->dtype, 1, &plan->length);
    }
    TL_TRY(tl_layout_like(input, TL_PRESERVE_FORMAT, values, call->err));
    values->sizes[dim] = plan->picked;
    if (plan->kind > ARGSORT) tl_set_contiguous(values);
    if (plan->kind == ARGSORT) values->dtype = TL_INT64;
    tl_layout_assign(&layouts[INDICES], values);
    layouts[INDICES].dtype = TL_INT64;
    for (int k = 0; k < OPERAND_COUNT; k++)
        plan->steps[k] = tl_wrapping_mul(layouts[k].strides[dim], tl_dtype_size(layouts[k].dtype));
    plan->block = choose_block(plan);
    tl_iterator_init_lines(&plan->lines, (const tl_layout *[]){input, values, &layouts[INDICES]},
                           OPERAND_COUNT, dim);
    for (int i = 0; i < call->result_count; i++) {
        tl_layout *result = tl_plan_result(call, i);
        tl_layout_assign(result, &layouts[VALUES + i]);
        if (keepdim && rank > 0) continue;
        result->rank--;
        for (int d = dim; d < result->rank; d++) {
            result->sizes[d] = result->sizes[d + 1];
            result->strides[d] = result->strides[d + 1];
        }
    }
    return TL_OK;
}

static tl_status run_msort(tl_call *call) {
    return tl_return(call, tl_item(call, TL_DO(call, "sort", call->args[0], tl_int(0)), 0));
}

static tl_status run_whole_median(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    if (tl_numel(input) == 0) {
        tl_value nan = TL_DO(call, "fill_.Scalar", tl_blank(call, TL_FLOAT32, 0, NULL),
                             tl_float(__builtin_nan("")));
        return tl_return(call, tl_cast(call, nan, input->dtype));
    }
    tl_value all = TL_DO(call, "reshape", call->args[0], TL_INTS(call, -1));
    return tl_return(call, tl_item(call, TL_DO(call, call->op->data, all, tl_int(0)), 0));
}

#define PAIR " -> (Tensor values, Tensor indices)"
#define ROW(schema, kind)                                                                          \
    { TL_PLANNED("aten::" schema, TL_PURE, plan_sort, run_sort), .variant = (kind) }

static const tl_op rows[] = {
    ROW("sort(Tensor self, int dim=-1, bool descending=False)" PAIR, SORT),
    ROW("sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False)" PAIR, SORT),
    ROW("argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor", ARGSORT),
    ROW("argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor",
        ARGSORT),
    ROW("topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True)" PAIR, TOP),
    ROW("kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False)" PAIR, KTH),
    ROW("median.dim(Tensor self, int dim, bool keepdim=False)" PAIR, MEDIAN),
    ROW("nanmedian.dim(Tensor self, int dim, bool keepdim=False)" PAIR, NANMEDIAN),
    ROW("mode(Tensor self, int dim=-1, bool keepdim=False)" PAIR, MODE),
    {TL_DIRECT("aten::msort(Tensor self) -> Tensor", TL_PURE, run_msort)},
    {TL_DIRECT("aten::median(Tensor self) -> Tensor", TL_PURE, run_whole_median),
     .data = "median.dim"},
    {TL_DIRECT("aten::nanmedian(Tensor self) -> Tensor", TL_PURE, run_whole_median),
     .data = "nanmedian.dim"},
};
TL_OPERATORS(sort, rows);
