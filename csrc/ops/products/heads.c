#include "ops/products/heads.h"

#include "base/threads.h"
#include "values/copy.h"

enum {
    MULTIPLY_ADDS_PER_THREAD = 1 << 15,
    TASKS_PER_THREAD = 4,
    QUERIES_THAT_REPAY_PACKING = TL_QUERY_BLOCK + 1,
};

tl_status tl_arrange_heads(tl_attention_layouts *layouts, const tl_layout *mask, bool grouped,
                           tl_layout *result, tl_error *err) {
    tl_layout *query = &layouts->query;
    tl_layout *key = &layouts->key;
    tl_layout *value = &layouts->value;
    tl_layout *all[] = {query, key, value};
    int64_t heads[3] = {0};
    for (int i = 0; i < 3; i++) {
        if (all[i]->rank < 2 + grouped)
            return tl_fail(err, TL_ERR_RUNTIME, "query, key and value need %d dims at least",
                           2 + grouped);
        if (!grouped) continue;
        heads[i] = all[i]->sizes[all[i]->rank - 3];
        if (heads[i] != heads[0] && (heads[i] == 0 || heads[0] % heads[i] != 0))
            return tl_fail(err, TL_ERR_RUNTIME,
                           "the heads of key and value must divide those of the query");
        all[i]->sizes[all[i]->rank - 3] = heads[0];
    }
    TL_TRY(tl_broadcast_batches(all, 3, err));
    int last = query->rank - 1;
    for (int i = 1; i < 3 && grouped; i++) all[i]->sizes[last - 2] = heads[i];
    if (query->sizes[last] != key->sizes[last] || key->sizes[last - 1] != value->sizes[last - 1])
        return tl_fail(err, TL_ERR_RUNTIME, "query %s, key %s and value %s do not fit one another",
                       tl_shape_text(query).text, tl_shape_text(key).text,
                       tl_shape_text(value).text);

    tl_layout_assign(result, query);
    result->sizes[last] = key->sizes[last - 1];
    TL_TRY(tl_check_sizes(result, err));
    if (mask) TL_TRY(tl_broadcast_to(mask, result, &layouts->mask, err));
    result->sizes[last] = value->sizes[last];
    tl_set_contiguous(result);
    return tl_check_sizes(result, err);
}

/* Makes heads that are broadcast along the last batch dims one head, which serves a group. */
static const tl_layout *without_repeats(const tl_layout *layout, tl_layout *room) {
    tl_layout_assign(room, layout);
    for (int d = layout->rank - 3; d >= 0 && (layout->strides[d] == 0 || layout->sizes[d] == 1);
         d--)
        room->sizes[d] = TL_MIN(layout->sizes[d], 1);
    return room;
}

static void plan_mask(tl_factor *mask, const tl_layout *layout, tl_mask_kind kind) {
    if (kind != TL_MASK_NONE)
        tl_plan_operand(mask, layout, kind == TL_MASK_ADDED ? TL_FLOAT32 : TL_BOOL,
                        TL_CONTIGUOUS_ROWS);
}

void tl_plan_heads(tl_heads *heads, const tl_attention_layouts *layouts, tl_attention_rules rules) {
    tl_layout room;
    heads->rules = rules;
    tl_plan_operand(&heads->query, &layouts->query, TL_FLOAT32, TL_CONTIGUOUS_ROWS);
    tl_plan_operand(&heads->key, without_repeats(&layouts->key, &room), TL_FLOAT32, TL_ANY_STRIDES);
    tl_plan_operand(&heads->value, without_repeats(&layouts->value, &room), TL_FLOAT32,
                    TL_ANY_STRIDES);
    plan_mask(&heads->mask, &layouts->mask, rules.mask);
    plan_mask(&heads->prior_mask, &layouts->prior_mask, rules.prior_mask);
}

typedef struct attention_job {
    const tl_heads *plan;
    tl_attention_data data;
    const tl_tensor *result;
    int64_t head_count, queries;
    /* The heads of one query each that are taken as the queries of one head, or else 1. They share
     * their keys and values, which are then read once. */
    int64_t stacked;
    int64_t parts, queries_per_part; /* of one head */
    float *room;
    int64_t room_per_thread, packed_key_count, packed_value_count;
} attention_job;

static int64_t heads_in(const tl_layout *layout) {
    return tl_size_product(layout, 0, layout->rank - 2);
}
static int64_t rows_in(const tl_layout *layout) { return layout->sizes[layout->rank - 2]; }
static int64_t columns_in(const tl_layout *layout) { return layout->sizes[layout->rank - 1]; }

/* In bytes, to the matrix that serves this head of the job. */
static int64_t offset_of(const attention_job *job, const tl_layout *layout, int64_t head) {
    if (head == 0) return 0;
    int64_t group = job->head_count * job->stacked / heads_in(layout);
    return tl_batch_offset(layout, layout->rank - 2, head * job->stacked / group) *
           tl_dtype_size(layout->dtype);
}

static tl_matrix matrix_of(const attention_job *job, const tl_layout *layout, const char *data,
                           int64_t head) {
    return (tl_matrix){(const float *)(data + offset_of(job, layout, head)),
                       layout->strides[layout->rank - 2], layout->strides[layout->rank - 1]};
}

/* From one query's row to the next one's. */
static int64_t query_stride(const attention_job *job, const tl_layout *layout) {
    return layout->strides[layout->rank - (job->stacked > 1 ? 3 : 2)];
}

static void attend_part(void *context, int64_t task, int thread) {
    const attention_job *job = context;
    const tl_heads *plan = job->plan;
    const tl_layout *query = &plan->query.layout, *result = &job->result->layout;
    int64_t index = task / job->parts;
    tl_matrix key = matrix_of(job, &plan->key.layout, job->data.key, index);
    tl_head head = {.rules = plan->rules,
                    .keys = rows_in(&plan->key.layout),
                    .depth = columns_in(query),
                    .width = columns_in(result),
                    .query = (const float *)(job->data.query + offset_of(job, query, index)),
                    .query_stride = query_stride(job, query),
                    .key = {key.data, key.column_stride, key.row_stride},
                    .value = matrix_of(job, &plan->value.layout, job->data.value, index),
                    .result = (float *)(job->result->data + offset_of(job, result, index)),
                    .result_stride = query_stride(job, result)};
    int64_t first = task % job->parts * job->queries_per_part;
    int64_t end = TL_MIN(first + job->queries_per_part, job->queries);
    if (plan->rules.prior_mask != TL_MASK_NONE) {
        head.prior_mask = job->data.prior_mask + offset_of(job, &plan->prior_mask.layout, index);
        head.prior_mask_stride = query_stride(job, &plan->prior_mask.layout);
    }
    if (plan->rules.mask != TL_MASK_NONE) {
        head.mask = job->data.mask + offset_of(job, &plan->mask.layout, index);
        head.mask_stride = query_stride(job, &plan->mask.layout);
        head.keys = tl_attentions()->keys_that_count(&head, first, end - first);
    }
    float *room = job->room + thread * job->room_per_thread;
    if (job->packed_value_count > 0) {
        tl_gemms()->pack(room, &head.key, head.depth, head.keys);
        head.packed_key = room;
        room += job->packed_key_count;
        tl_gemms()->pack(room, &head.value, head.keys, head.width);
        head.packed_value = room;
        room += job->packed_value_count;
    }
    bool is_long = end - first > 4 * TL_QUERY_BLOCK;
    for (; first < end && !(is_long && tl_should_stop()); first += TL_QUERY_BLOCK)
        tl_attentions()->attend(&head, first, TL_MIN(end - first, TL_QUERY_BLOCK), room);
}

static bool splits_into(const tl_layout *layout, int64_t heads) {
    return layout->rank > 2 && layout->sizes[layout->rank - 3] % heads == 0;
}

static int64_t heads_to_stack(const tl_heads *plan, const tl_layout *result) {
    int64_t shared = heads_in(&plan->key.layout), group = heads_in(result) / shared;
    bool can_stack =
        group > 1 && rows_in(result) == 1 && !plan->rules.causal &&
        heads_in(&plan->value.layout) == shared && splits_into(result, group) &&
        splits_into(&plan->query.layout, group) &&
        (plan->rules.mask == TL_MASK_NONE || splits_into(&plan->mask.layout, group)) &&
        (plan->rules.prior_mask == TL_MASK_NONE || splits_into(&plan->prior_mask.layout, group));
    return can_stack ? group : 1;
}

static tl_status run_job(tl_call *call, attention_job *job) {
    const tl_layout *key = &job->plan->key.layout;
    const tl_layout *result = &job->result->layout;
    int64_t keys = rows_in(key), depth = columns_in(key), width = columns_in(result);
    job->stacked = heads_to_stack(job->plan, result);
    job->head_count = heads_in(result) / job->stacked;
    job->queries = rows_in(result) * job->stacked;

    double work = (double)job->head_count * (double)job->queries * (double)keys *
                  ((double)depth + (double)width);
    int threads = 1;
    job->queries_per_part = job->queries;
    if (work >= 2 * MULTIPLY_ADDS_PER_THREAD) {
        threads = (int)TL_MIN(work / MULTIPLY_ADDS_PER_THREAD, tl_thread_count());
        int64_t parts = tl_ceil_div((int64_t)(threads - 1) * TASKS_PER_THREAD + 1, job->head_count);
        job->queries_per_part = tl_round_up(tl_ceil_div(job->queries, parts), TL_QUERY_BLOCK);
    }
    job->parts = tl_ceil_div(job->queries, job->queries_per_part);

    /* Broadcast keys can be far more than memory holds. */
    if (((double)keys + TL_QUERY_BLOCK) * ((double)depth + (double)width + TL_QUERY_BLOCK) > 0x1p50)
        return tl_fail_memory(call->err);
    if (TL_MIN(job->queries, job->queries_per_part) >= QUERIES_THAT_REPAY_PACKING) {
        job->packed_key_count = tl_packed_count(depth, keys);
        job->packed_value_count = tl_packed_count(keys, width);
    }
    job->room_per_thread = tl_round_up(job->packed_key_count + job->packed_value_count +
                                           TL_MIN(job->queries, TL_QUERY_BLOCK) * (keys + depth),
                                       16);
    job->room = tl_scratch(call, threads * job->room_per_thread, sizeof(float));
    if (!job->room) return TL_ERR_MEMORY;
    tl_stoppable_tasks(job->head_count * job->parts, threads, attend_part, job);
    return TL_OK;
}

tl_status tl_run_heads(tl_call *call, const tl_heads *heads, tl_attention_data data,
                       tl_tensor *result) {
    int last = result->layout.rank - 1;
    if (tl_numel(&result->layout) == 0) return TL_OK;
    if (rows_in(&heads->key.layout) == 0) {
        tl_fill_tensor(result, tl_int(0));
        return TL_OK;
    }
    TL_TRY(tl_prepare_operand(call, &heads->query, &data.query));
    TL_TRY(tl_prepare_operand(call, &heads->key, &data.key));
    TL_TRY(tl_prepare_operand(call, &heads->value, &data.value));
    if (heads->rules.mask != TL_MASK_NONE)
        TL_TRY(tl_prepare_operand(call, &heads->mask, &data.mask));
    if (heads->rules.prior_mask != TL_MASK_NONE)
        TL_TRY(tl_prepare_operand(call, &heads->prior_mask, &data.prior_mask));
    if (result->layout.dtype != TL_FLOAT32 || result->layout.strides[last] != 1)
        TL_TRY(tl_contiguous_result(call, result, TL_FLOAT32, &result));
    return run_job(call, &(attention_job){.plan = heads, .data = data, .result = result});
}
