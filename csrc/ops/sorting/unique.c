/* The distinct elements of a tensor, or its distinct slices along a dim. NaNs all differ. */
#include "ops/shorthands.h"
#include "ops/sorting/keys.h"

/* The rows of a contiguous matrix. Single elements are rows of width 1. */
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

/* The first of each run of equal elements, when nothing else is asked for. */
static tl_value without_repeats(tl_call *call, tl_value flat, int64_t count) {
    tl_value starts = tl_blank(call, TL_BOOL, 1, &count);
    TL_DO(call, "fill_.Scalar", tl_slice_along(call, starts, 0, 0, 1), tl_bool(true));
    TL_DO(call, "copy_", tl_slice_along(call, starts, 0, 1, count),
          TL_DO(call, "ne.Tensor", tl_slice_along(call, flat, 0, 1, count),
                tl_slice_along(call, flat, 0, 0, count - 1)));
    return TL_DO(call, "masked_select", flat, starts);
}

static tl_status unique_elements(tl_call *call, const unique_form *form) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_value flat = TL_DO(call, "view", TL_DO(call, "contiguous", call->args[0]),
                          TL_INTS(call, tl_numel(input)));
    TL_TRY(call->status);
    if (form->consecutive && !tl_arg_bool(call, form->wants_inverse) &&
        !tl_arg_bool(call, form->wants_counts) && !tl_dtype_is_wide_unsigned(input->dtype))
        return tl_return_items(call, TL_TUPLE(call, without_repeats(call, flat, tl_numel(input)),
                                              nothing(call), nothing(call)));
    grouping groups;
    TL_TRY(group_rows(call, &(row_table){input->dtype, flat.tensor->data, tl_numel(input), 1},
                      form->consecutive, &groups));
    tl_value results[] = {TL_DO(call, "index_select", flat, tl_int(0), groups.leaders),
                          tl_arg_bool(call, form->wants_inverse)
                              ? tl_reshaped(call, groups.inverse, input->sizes, input->rank)
                              : nothing(call),
                          form->wants_counts && tl_arg_bool(call, form->wants_counts)
                              ? groups.counts
                              : nothing(call)};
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
    tl_value distinct = TL_DO(call, "index_select", slices, tl_int(0), groups.leaders);
    return tl_return_items(
        call, TL_TUPLE(call, TL_DO(call, "movedim.int", distinct, tl_int(0), tl_int(dim)),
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
