/* Cutting a tensor into a list of views. */
#include "dispatch/compose.h"
#include "ops/shape/geometry.h"

static tl_status split_dim(tl_call *call, int i, int *dim, int64_t *size) {
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, self->rank > 0, "a 0-d tensor cannot be split");
    TL_TRY(tl_arg_dim(call, i, self->rank, dim));
    *size = self->sizes[*dim];
    return TL_OK;
}

static tl_status new_parts(tl_call *call, int64_t count) {
    return tl_list_new(count, call->results, call->err);
}

static tl_status set_part(tl_call *call, int64_t i, int dim, int64_t start, int64_t length) {
    tl_tensor *part;
    TL_TRY(tl_tensor_alias(tl_arg_tensor(call, 0), &part, call->err));
    call->results[0].list->items[i] = tl_tensor_value(part);
    tl_narrow(part, dim, start, length);
    return TL_OK;
}

/* The last part takes what is left. */
static tl_status equal_parts(tl_call *call, int dim, int64_t count, int64_t length) {
    int64_t size = tl_arg_layout(call, 0)->sizes[dim];
    TL_TRY(new_parts(call, count));
    for (int64_t i = 0; i < count; i++)
        TL_TRY(set_part(call, i, dim, i * length, TL_MIN(length, size - i * length)));
    return TL_OK;
}

static tl_status split(tl_call *call) {
    int dim;
    int64_t size, length = tl_arg_int(call, 1);
    TL_TRY(split_dim(call, 2, &dim, &size));
    TL_REQUIRE(call, length > 0 || (length == 0 && size == 0),
               "cannot split a dim of size %lld into parts of %lld", (long long)size,
               (long long)length);
    return equal_parts(call, dim, size ? tl_ceil_div(size, length) : 1, length);
}

static tl_status chunk(tl_call *call) {
    int dim;
    int64_t size, chunks = tl_arg_int(call, 1);
    TL_TRY(split_dim(call, 2, &dim, &size));
    TL_REQUIRE(call, chunks > 0, "the number of chunks must be positive");
    int64_t length = tl_ceil_div(size, chunks);
    return equal_parts(call, dim, size ? tl_ceil_div(size, length) : chunks, length);
}

static tl_status split_with_sizes(tl_call *call) {
    int dim;
    int64_t size, start = 0;
    TL_TRY(split_dim(call, 2, &dim, &size));
    const tl_list *lengths = tl_arg_list(call, 1);
    TL_TRY(new_parts(call, lengths->count));
    int64_t i = 0;
    for (; i < lengths->count; i++) {
        int64_t length = lengths->items[i].i;
        if (length < 0 || length > size - start) break;
        TL_TRY(set_part(call, i, dim, start, length));
        start += length;
    }
    TL_REQUIRE(call, i == lengths->count && start == size,
               "the sizes must not be negative, and must add up to %lld", (long long)size);
    return TL_OK;
}

static tl_status split_into_sections(tl_call *call, int dim, int64_t size, int64_t sections) {
    TL_REQUIRE(call, sections > 0, "the number of sections must be positive");
    TL_TRY(new_parts(call, sections));
    for (int64_t i = 0, start = 0; i < sections; i++) {
        int64_t length = size / sections + (i < size % sections);
        TL_TRY(set_part(call, i, dim, start, length));
        start += length;
    }
    return TL_OK;
}

static tl_status split_at(tl_call *call, int dim, int64_t size, const tl_list *cuts) {
    TL_TRY(new_parts(call, cuts->count + 1));
    for (int64_t i = 0, start = 0; i <= cuts->count; i++) {
        int64_t end = i < cuts->count ? cuts->items[i].i : size;
        end = end < 0 ? TL_MAX(end + size, 0) : TL_MIN(end, size);
        TL_TRY(set_part(call, i, dim, start, TL_MAX(end - start, 0)));
        start = end;
    }
    return TL_OK;
}

static tl_status tensor_split(tl_call *call) {
    int dim;
    int64_t size;
    TL_TRY(split_dim(call, 2, &dim, &size));
    tl_value how = call->args[1];
    if (tl_is_tensor(how)) {
        int rank = how.tensor->layout.rank;
        TL_REQUIRE(call, how.tensor->layout.dtype == TL_INT64 && rank <= 1,
                   "expected a 0-d or 1-d int64 tensor of indices or sections");
        const tl_tensor *dense;
        TL_TRY(tl_contiguous_as(call, how.tensor, TL_INT64, &dense));
        const int64_t *ints = (const int64_t *)dense->data;
        how = rank ? tl_make_ints(call, ints, dense->layout.sizes[0]) : tl_int(*ints);
        TL_TRY(call->status);
    }
    if (how.tag == TL_TAG_INT) return split_into_sections(call, dim, size, how.i);
    return split_at(call, dim, size, how.list);
}

enum { VERTICAL, HORIZONTAL, DEPTHWISE };

static tl_status directed_split(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int dim = call->op->variant, least_rank = dim == HORIZONTAL ? 1 : dim == VERTICAL ? 2 : 3;
    TL_REQUIRE(call, self->rank >= least_rank, "expected at least %d dims", least_rank);
    if (self->rank == 1) dim = 0;
    int64_t size = self->sizes[dim];
    if (call->args[1].tag == TL_TAG_LIST) return split_at(call, dim, size, tl_arg_list(call, 1));
    int64_t sections = tl_arg_int(call, 1);
    TL_REQUIRE(call, sections > 0 && size % sections == 0,
               "a dim of size %lld does not divide into %lld sections", (long long)size,
               (long long)sections);
    return split_into_sections(call, dim, size, sections);
}

static tl_status unbind(tl_call *call) {
    int dim;
    int64_t size;
    TL_TRY(split_dim(call, 1, &dim, &size));
    TL_TRY(equal_parts(call, dim, size, 1));
    for (int64_t i = 0; i < size; i++)
        tl_remove_dim(&call->results[0].list->items[i].tensor->layout, dim);
    return TL_OK;
}

enum { VIEWS = TL_METADATA_ONLY, UNMARKED_VIEWS = VIEWS | TL_MAY_ALIAS };

static const tl_op rows[] = {
    {TL_DIRECT(
         "aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
         VIEWS, split),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
               UNMARKED_VIEWS, split),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    {TL_DIRECT(
         "aten::split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
         VIEWS, split_with_sizes),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    {TL_DIRECT(
         "aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
         VIEWS, split_with_sizes),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    {TL_DIRECT(
        "aten::unsafe_split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
        UNMARKED_VIEWS, split_with_sizes)},
    {TL_DIRECT("aten::chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]", VIEWS,
               chunk),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::unsafe_chunk(Tensor self, int chunks, int dim=0) -> Tensor[]", UNMARKED_VIEWS,
               chunk),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE)},
    {TL_DIRECT(
        "aten::tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]",
        VIEWS, tensor_split)},
    {TL_DIRECT(
        "aten::tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]",
        VIEWS, tensor_split)},
    {TL_DIRECT(
        "aten::tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor tensor_indices_or_sections, int dim=0) -> Tensor(a)[]",
        TL_DATA_DEPENDENT, tensor_split)},
    {TL_DIRECT("aten::vsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", VIEWS,
               directed_split),
     .variant = VERTICAL},
    {TL_DIRECT("aten::vsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", VIEWS,
               directed_split),
     .variant = VERTICAL},
    {TL_DIRECT("aten::hsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", VIEWS,
               directed_split),
     .variant = HORIZONTAL},
    {TL_DIRECT("aten::hsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", VIEWS,
               directed_split),
     .variant = HORIZONTAL},
    {TL_DIRECT("aten::dsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", VIEWS,
               directed_split),
     .variant = DEPTHWISE},
    {TL_DIRECT("aten::dsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", VIEWS,
               directed_split),
     .variant = DEPTHWISE},
    {TL_DIRECT("aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", VIEWS, unbind),
     TL_FACTS(TL_ONE_DIM_LESS, TL_SAME_DTYPE)},
};
TL_OPERATORS(split, rows);
