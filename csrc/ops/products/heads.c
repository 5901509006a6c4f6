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

void tl_plan_heads(tl_heads *heads, const tl_attention_layouts *layouts, tl_attention_rules rules) {
    heads->rules = rules;
    tl_plan_operand(&heads->query, &layouts->query, TL_FLOAT32, TL_CONTIGUOUS_ROWS);
    tl_plan_operand(&heads->key, &layouts->key, TL_FLOAT32, TL_ANY_STRIDES);
    tl_plan_operand(&heads->value, &layouts->value, TL_FLOAT32, TL_ANY_STRIDES);
    if (rules.mask != TL_MASK_NONE)
        tl_plan_operand(&heads->mask, &layouts->mask,
                        rules.mask == TL_MASK_ADDED ? TL_FLOAT32 : TL_BOOL, TL_CONTIGUOUS_ROWS);
}

typedef struct attention_job {
    const tl_heads *plan;
    tl_attention_data data;
    const tl_tensor *result;
    int64_t head_count, queries;
    int64_t parts, queries_per_part; /* of one head */
    float *room;
    int64_t room_per_thread, packed_key_count, packed_value_count;
} attention_job;

/* The matrix that serves this head of the queries. */
static const char *matrix_for(const attention_job *job, const tl_layout *layout, const char *data,
                              int64_t head) {
    int rank = layout->rank - 2;
    if (head == 0) return data;
    int64_t group = job->result->layout.sizes[rank - 1] / layout->sizes[rank - 1];
    return data + tl_batch_offset(layout, rank, head / group) * tl_dtype_size(layout->dtype);
}

static void attend_part(void *context, int64_t task, int thread) {
    const attention_job *job = context;
    const tl_heads *plan = job->plan;
    const tl_layout *key = &plan->key.layout;
    const tl_layout *value = &plan->value.layout;
    const tl_layout *result = &job->result->layout;
    int rows = key->rank - 2;
    int64_t index = task / job->parts;
    tl_head head = {.rules = plan->rules,
                    .keys = key->sizes[rows],
                    .depth = key->sizes[rows + 1],
                    .width = value->sizes[rows + 1],
                    .query =
                        (const float *)matrix_for(job, &plan->query.layout, job->data.query, index),
                    .query_stride = plan->query.layout.strides[rows],
                    .key = {(const float *)matrix_for(job, key, job->data.key, index),
                            key->strides[rows + 1], key->strides[rows]},
                    .value = {(const float *)matrix_for(job, value, job->data.value, index),
                              value->strides[rows], value->strides[rows + 1]},
                    .result = (float *)job->result->data + tl_batch_offset(result, rows, index),
                    .result_stride = result->strides[rows]};
    if (plan->rules.mask != TL_MASK_NONE) {
        head.mask = matrix_for(job, &plan->mask.layout, job->data.mask, index);
        head.mask_stride = plan->mask.layout.strides[rows];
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
    int64_t first = task % job->parts * job->queries_per_part;
    int64_t end = TL_MIN(first + job->queries_per_part, job->queries);
    bool is_long = end - first > 4 * TL_QUERY_BLOCK;
    for (; first < end && !(is_long && tl_should_stop()); first += TL_QUERY_BLOCK)
        tl_attentions()->attend(&head, first, TL_MIN(end - first, TL_QUERY_BLOCK), room);
}

static tl_status run_job(tl_call *call, attention_job *job) {
    const tl_layout *key = &job->plan->key.layout;
    const tl_layout *result = &job->result->layout;
    int rows = key->rank - 2;
    int64_t keys = key->sizes[rows];
    int64_t depth = key->sizes[rows + 1];
    int64_t width = result->sizes[rows + 1];
    job->head_count = tl_size_product(result, 0, rows);
    job->queries = result->sizes[rows];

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
    if (heads->key.layout.sizes[last - 1] == 0) {
        tl_fill_tensor(result, tl_int(0));
        return TL_OK;
    }
    TL_TRY(tl_prepare_operand(call, &heads->query, &data.query));
    TL_TRY(tl_prepare_operand(call, &heads->key, &data.key));
    TL_TRY(tl_prepare_operand(call, &heads->value, &data.value));
    if (heads->rules.mask != TL_MASK_NONE)
        TL_TRY(tl_prepare_operand(call, &heads->mask, &data.mask));
    if (result->layout.dtype != TL_FLOAT32 || result->layout.strides[last] != 1)
        TL_TRY(tl_contiguous_result(call, result, TL_FLOAT32, &result));
    return run_job(call, &(attention_job){.plan = heads, .data = data, .result = result});
}
