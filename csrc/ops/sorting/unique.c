/* The distinct elements of a tensor, or its distinct slices along a dim. NaNs all differ. */
#include "ops/shorthands.h"
#include "ops/sorting/keys.h"

/* The rows of a contiguous matrix. */
typedef struct row_table {
    tl_dtype dtype;
    const char *data;
    int64_t count, width;
} row_table;

static uint64_t key_at(const row_table *table, int64_t row, int64_t column) {
    return tl_key_of(table->dtype,
                     table->data + (row * table->width + column) * tl_dtype_size(table->dtype));
}

/* Each item holds the key of its row's first column. */
static bool rows_equal(const row_table *table, tl_keyed a, tl_keyed b) {
    bool equal = a.key == b.key && !tl_key_is_nan(table->dtype, a.key);
    for (int64_t column = 1; equal && column < table->width; column++) {
        uint64_t key = key_at(table, a.index, column);
        equal = key == key_at(table, b.index, column) && !tl_key_is_nan(table->dtype, key);
    }
    return equal;
}

typedef struct grouping {
    tl_value leaders; /* the first row of each group */
    tl_value inverse, counts;
} grouping;

/* Groups equal neighbours, after sorting the rows unless they are to be `consecutive`. */
static tl_status group_rows(tl_call *call, const row_table *table, bool consecutive,
                            grouping *groups) {
    int64_t count = table->count, group_count = 0;
    groups->inverse = tl_blank(call, TL_INT64, 1, &count);
    TL_TRY(call->status);
    size_t mark = tl_mark(call);
    tl_keyed *items = tl_scratch(call, count, (consecutive ? 1 : 2) * sizeof(tl_keyed));
    if (!items) return TL_ERR_MEMORY;
    for (int64_t i = 0; i < count; i++) items[i].index = i;
    for (int64_t column = consecutive ? 0 : table->width - 1; column >= 0; column--) {
        for (int64_t i = 0; i < count; i++) items[i].key = key_at(table, items[i].index, column);
        if (!consecutive) tl_sort_keys(items, items + count, count);
    }
    int64_t *inverse = (int64_t *)groups->inverse.tensor->data;
    for (int64_t i = 0; i < count; i++) {
        group_count += i == 0 || !rows_equal(table, items[i - 1], items[i]);
        inverse[items[i].index] = group_count - 1;
    }
    tl_release_to_mark(call, mark);
    groups->leaders = tl_blank(call, TL_INT64, 1, &group_count);
    groups->counts = TL_DO(call, "zero_", tl_blank(call, TL_INT64, 1, &group_count));
    TL_TRY(call->status);
    for (int64_t row = count - 1; row >= 0; row--) {
        ((int64_t *)groups->leaders.tensor->data)[inverse[row]] = row;
        ((int64_t *)groups->counts.tensor->data)[inverse[row]]++;
    }
    return TL_OK;
}

/* Where a row's schema has its arguments; 0 for one that it lacks. */
typedef struct unique_form {
    bool consecutive;
    int dim, wants_inverse, wants_counts;
} unique_form;

static tl_value nothing(tl_call *call) { return tl_blank(call, TL_INT64, 1, (int64_t[]){0}); }

/* The inverse and the counts are None if they are not wanted. */
typedef struct distinct {
    tl_value values, inverse, counts;
} distinct;

typedef struct run_arrays {
    char *values;
    int64_t *inverse, *counts; /* may be NULL */
} run_arrays;

/* Every element is stored, and kept only if it starts a run, so no branch is mispredicted.
 * There is at least one. */
static inline __attribute__((always_inline)) int64_t find_runs(tl_dtype dtype, const char *from,
                                                               int64_t count, run_arrays to) {
    const int64_t size = tl_dtype_size(dtype);
    int64_t runs = 1, length = 1;
    uint64_t previous = tl_key_of(dtype, from);
    memcpy(to.values, from, (size_t)size);
    if (to.counts) to.counts[0] = 1;
    if (to.inverse) to.inverse[0] = 0;
#pragma GCC unroll 2
    for (int64_t i = 1; i < count; i++) {
        uint64_t key = tl_key_of(dtype, from + i * size);
        bool starts = (key != previous) | tl_key_is_nan(dtype, key);
        previous = key;
        memcpy(to.values + runs * size, from + i * size, (size_t)size);
        runs += starts;
        length = (length & ((int64_t)starts - 1)) + 1;
        if (to.counts) to.counts[runs - 1] = length;
        if (to.inverse) to.inverse[i] = runs - 1;
    }
    return runs;
}

/* The first `count` elements, in less memory if that saves much. */
static tl_value shortened(tl_call *call, tl_value vector, int64_t count) {
    if (tl_is_none(vector)) return vector;
    tl_value front = tl_slice_along(call, vector, 0, 0, count);
    return count < vector.tensor->layout.sizes[0] / 2 ? tl_contiguous_clone(call, front) : front;
}

static int64_t *integers_of(tl_value vector) {
    return tl_is_none(vector) ? NULL : (int64_t *)vector.tensor->data;
}

static tl_status collapse_runs(tl_call *call, const tl_tensor *flat, bool wants_inverse,
                               bool wants_counts, distinct *found) {
    int64_t count = flat->layout.sizes[0], runs;
    found->values = tl_blank(call, flat->layout.dtype, 1, &count);
    found->inverse = wants_inverse ? tl_blank(call, TL_INT64, 1, &count) : tl_none();
    found->counts = wants_counts ? tl_blank(call, TL_INT64, 1, &count) : tl_none();
    TL_TRY(call->status);
    if (count == 0) return TL_OK;
    run_arrays to = {found->values.tensor->data, integers_of(found->inverse),
                     integers_of(found->counts)};
    TL_WITH_KNOWN_DTYPE(flat->layout.dtype, {
        if (wants_inverse) runs = find_runs(known, flat->data, count, to);
        else if (to.counts)
            runs =
                find_runs(known, flat->data, count, (run_arrays){to.values, .counts = to.counts});
        else runs = find_runs(known, flat->data, count, (run_arrays){.values = to.values});
    })
    found->values = shortened(call, found->values, runs);
    found->counts = shortened(call, found->counts, runs);
    return call->status;
}

/* Whether the elements are integers that a short table, starting at `*least`, can count. */
static bool suits_counting(tl_call *call, tl_value flat, int64_t *least) {
    enum { FEWEST = 1024 };
    tl_dtype dtype = flat.tensor->layout.dtype;
    int64_t count = flat.tensor->layout.sizes[0], span;
    if (count < FEWEST || tl_dtype_is_float(dtype) || tl_dtype_is_wide_unsigned(dtype))
        return false;
    *least = 0;
    if (dtype == TL_BOOL || dtype == TL_UINT8) return true;
    *least = TL_DO(call, "item", TL_DO(call, "min", flat)).i;
    int64_t greatest = TL_DO(call, "item", TL_DO(call, "max", flat)).i;
    if (*least >= 0 && greatest < count / 2) *least = 0;
    bool fits = call->status == TL_OK && !__builtin_sub_overflow(greatest, *least, &span);
    return fits && span < count / 2;
}

static tl_status count_elements(tl_call *call, tl_value flat, int64_t least, bool wants_inverse,
                                distinct *found) {
    tl_value bins = least ? tl_minus(call, tl_cast(call, flat, TL_INT64), tl_int(least)) : flat;
    if (flat.tensor->layout.dtype == TL_BOOL) bins = tl_cast(call, bins, TL_UINT8);
    tl_value totals = TL_DO(call, "bincount", bins);
    tl_value is_used = TL_DO(call, "ne.Scalar", totals, tl_int(0));
    tl_value used = TL_DO(call, "flatten.using_ints", TL_DO(call, "nonzero", is_used));
    found->values = tl_cast(call, tl_plus(call, used, tl_int(least)), flat.tensor->layout.dtype);
    found->counts = TL_DO(call, "index_select", totals, tl_int(0), used);
    if (wants_inverse)
        found->inverse = TL_DO(call, "index_select",
                               tl_minus(call, TL_DO(call, "cumsum", is_used, tl_int(0)), tl_int(1)),
                               tl_int(0), tl_cast(call, bins, TL_INT64));
    return call->status;
}

static tl_status sort_elements(tl_call *call, tl_value flat, bool wants_inverse, bool wants_counts,
                               distinct *found) {
    tl_value sorted = TL_DO(call, "sort", flat), values = tl_item(call, sorted, 0);
    TL_TRY(call->status);
    TL_TRY(collapse_runs(call, values.tensor, wants_inverse, wants_counts, found));
    if (wants_inverse)
        found->inverse = TL_DO(call, "scatter_.src", TL_DO(call, "empty_like", found->inverse),
                               tl_int(0), tl_item(call, sorted, 1), found->inverse);
    return call->status;
}

static tl_status unique_elements(tl_call *call, const unique_form *form) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_value flat = TL_DO(call, "view", TL_DO(call, "contiguous", call->args[0]),
                          TL_INTS(call, tl_numel(input)));
    TL_TRY(call->status);
    bool wants_inverse = tl_arg_bool(call, form->wants_inverse);
    bool wants_counts = form->wants_counts && tl_arg_bool(call, form->wants_counts);
    distinct found;
    int64_t least;
    if (form->consecutive)
        TL_TRY(collapse_runs(call, flat.tensor, wants_inverse, wants_counts, &found));
    else if (suits_counting(call, flat, &least))
        TL_TRY(count_elements(call, flat, least, wants_inverse, &found));
    else TL_TRY(sort_elements(call, flat, wants_inverse, wants_counts, &found));
    tl_value results[] = {
        found.values,
        wants_inverse ? tl_reshaped(call, found.inverse, input->sizes, input->rank) : nothing(call),
        wants_counts ? found.counts : nothing(call)};
    return tl_return_items(call, tl_make_tuple(call, results, call->result_count));
}

static tl_status unique_slices(tl_call *call, const unique_form *form) {
    const tl_layout *input = tl_arg_layout(call, 0);
    int dim, empty_dims = 0;
    TL_REQUIRE(call, input->rank > 0, "a dimension was specified, but the tensor has none");
    TL_TRY(tl_arg_dim(call, form->dim, input->rank, &dim));
    for (int d = 0; d < input->rank; d++) empty_dims += input->sizes[d] == 0;
    TL_REQUIRE(call, empty_dims == (input->sizes[dim] == 0),
               "there are 0 sized dimensions other than the selected one");
    if (empty_dims)
        return tl_return_items(call, TL_TUPLE(call, tl_contiguous_clone(call, call->args[0]),
                                              nothing(call), nothing(call)));
    tl_value slices = TL_DO(call, "contiguous",
                            TL_DO(call, "movedim.int", call->args[0], tl_int(dim), tl_int(0)));
    TL_TRY(call->status);
    row_table table = {input->dtype, slices.tensor->data, input->sizes[dim],
                       tl_numel(input) / input->sizes[dim]};
    grouping groups;
    TL_TRY(group_rows(call, &table, form->consecutive, &groups));
    tl_value kept = TL_DO(call, "index_select", slices, tl_int(0), groups.leaders);
    return tl_return_items(call,
                           TL_TUPLE(call, TL_DO(call, "movedim.int", kept, tl_int(0), tl_int(dim)),
                                    groups.inverse, groups.counts));
}

static tl_status run_unique(tl_call *call) {
    const unique_form *form = call->op->data;
    const tl_layout *input = tl_arg_layout(call, 0);
    if (tl_dtype_is_complex(input->dtype)) return tl_raise_for_dtype(call, input->dtype);
    bool whole = !form->dim || !tl_has_arg(call, form->dim) ||
                 (form->dim == 3 && tl_arg_int(call, form->dim) == 0 && input->rank == 1);
    return whole ? unique_elements(call, form) : unique_slices(call, form);
}

#define ROW(schema, ...)                                                                           \
    {                                                                                              \
        TL_DIRECT("aten::" schema, TL_DATA_DEPENDENT, run_unique), .data = &(const unique_form) {  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define FLAGS "bool return_inverse=False, bool return_counts=False"
#define TRIPLE " -> (Tensor, Tensor, Tensor)"

static const tl_op rows[] = {
    ROW("_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)",
        .wants_inverse = 2),
    ROW("_unique2(Tensor self, bool sorted=True, " FLAGS ")" TRIPLE, .wants_inverse = 2,
        .wants_counts = 3),
    ROW("unique_dim(Tensor self, int dim, bool sorted=True, " FLAGS ")" TRIPLE, .dim = 1),
    ROW("unique_consecutive(Tensor self, " FLAGS ", int? dim=None)" TRIPLE, .consecutive = true,
        .dim = 3, .wants_inverse = 1, .wants_counts = 2),
    ROW("unique_dim_consecutive(Tensor self, int dim, " FLAGS ")" TRIPLE, .consecutive = true,
        .dim = 1),
};
TL_OPERATORS(unique, rows);
