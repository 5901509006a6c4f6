/* Views that pick elements or reorder dims. */
#include "dispatch/compose.h"
#include "ops/shape/copies.h"
#include "ops/shape/geometry.h"

/* Declares `view`, the result: so far a second descriptor of the first argument. */
#define NEW_VIEW(call, view)                                                                       \
    tl_tensor *view;                                                                               \
    TL_TRY(tl_view_result((call), 0, tl_arg_tensor((call), 0), &view))

static int64_t scaled_stride(int64_t stride, int64_t step) {
    int64_t scaled;
    bool fits = tl_checked_mul(stride, step, &scaled) && scaled <= TL_LARGEST_STRIDE &&
                scaled >= -TL_LARGEST_STRIDE;
    return fits ? scaled : stride;
}

static inline tl_status existing_dim(tl_call *call, int i, int *dim) {
    int rank = tl_arg_layout(call, 0)->rank;
    int64_t given = tl_arg_int(call, i);
    *dim = (int)given;
    if (TL_LIKELY(given >= 0 && given < rank)) return TL_OK;
    TL_REQUIRE(call, rank > 0, "a 0-d tensor cannot be indexed");
    return tl_wrap_dim(given, rank, dim, call->err);
}

static tl_status same_tensor(tl_call *call) { return tl_return(call, call->args[0]); }

static tl_status alias(tl_call *call) {
    NEW_VIEW(call, view);
    return TL_OK;
}

static tl_status select_index(tl_call *call) {
    int dim;
    TL_TRY(existing_dim(call, 1, &dim));
    int64_t size = tl_arg_layout(call, 0)->sizes[dim], index = tl_arg_int(call, 2);
    TL_REQUIRE(call, index >= -size && index < size,
               "index %lld is out of range for dim %d of size %lld", (long long)index, dim,
               (long long)size);
    NEW_VIEW(call, view);
    tl_narrow(view, dim, index < 0 ? index + size : index, 1);
    tl_remove_dim(&view->layout, dim);
    return TL_OK;
}

static int64_t clamp_bound(int64_t bound, int64_t low, int64_t size) {
    if (bound < 0) bound += size;
    return TL_MIN(TL_MAX(bound, low), size);
}

static tl_status slice(tl_call *call) {
    int dim;
    TL_TRY(existing_dim(call, 1, &dim));
    int64_t size = tl_arg_layout(call, 0)->sizes[dim], step = tl_arg_int(call, 4);
    TL_REQUIRE(call, step > 0, "a slice's step must be positive");
    int64_t start = clamp_bound(tl_arg_int_or(call, 2, 0), 0, size);
    int64_t end = clamp_bound(tl_arg_int_or(call, 3, size), start, size);
    NEW_VIEW(call, view);
    tl_narrow(view, dim, start, end - start);
    if (step != 1) {
        view->layout.sizes[dim] = tl_ceil_div(end - start, step);
        view->layout.strides[dim] = scaled_stride(view->layout.strides[dim], step);
    }
    return TL_OK;
}

static tl_status narrow(tl_call *call) {
    int dim;
    TL_TRY(existing_dim(call, 1, &dim));
    int64_t size = tl_arg_layout(call, 0)->sizes[dim];
    int64_t start = tl_arg_int(call, 2), length = tl_arg_int(call, 3);
    if (tl_is_tensor(call->args[2])) {
        tl_value number = TL_DO(call, "IntImplicit", call->args[2]);
        TL_TRY(call->status);
        start = number.i;
    }
    int64_t first = start < 0 ? start + size : start;
    TL_REQUIRE(call, first >= 0 && length >= 0 && first <= size - length,
               "start %lld and length %lld do not fit dim %d of size %lld", (long long)start,
               (long long)length, dim, (long long)size);
    NEW_VIEW(call, view);
    tl_narrow(view, dim, first, length);
    return TL_OK;
}

static tl_status return_permuted(tl_call *call, const int *order) {
    const tl_layout *self = tl_arg_layout(call, 0);
    NEW_VIEW(call, view);
    for (int d = 0; d < self->rank; d++) {
        view->layout.sizes[d] = self->sizes[order[d]];
        view->layout.strides[d] = self->strides[order[d]];
    }
    return TL_OK;
}

/* Wraps the dims of an int or an int list, and collects them in `set`. None may repeat. */
static tl_status distinct_dims(tl_call *call, int i, int *dims, int *count, uint32_t *set) {
    bool is_list = call->args[i].tag == TL_TAG_LIST;
    const tl_value *items = is_list ? tl_arg_list(call, i)->items : &call->args[i];
    int64_t given = is_list ? tl_arg_list(call, i)->count : 1;
    *set = 0;
    for (*count = 0; *count < given; ++*count) {
        int dim;
        TL_TRY(tl_wrap_dim(items[*count].i, tl_arg_layout(call, 0)->rank, &dim, call->err));
        TL_REQUIRE(call, !(*set >> dim & 1), "dim %d is repeated", dim);
        *set |= 1U << dim;
        dims[*count] = dim;
    }
    return TL_OK;
}

static tl_status permute(tl_call *call) {
    int order[TL_MAX_RANK], count, rank = tl_arg_layout(call, 0)->rank;
    uint32_t set;
    TL_TRY(distinct_dims(call, 1, order, &count, &set));
    TL_REQUIRE(call, count == rank, "%d dims were given for a %d-d tensor", count, rank);
    return return_permuted(call, order);
}

static tl_status movedim(tl_call *call) {
    int from[TL_MAX_RANK], to[TL_MAX_RANK], order[TL_MAX_RANK], count, to_count;
    uint32_t moved, placed;
    TL_TRY(distinct_dims(call, 1, from, &count, &moved));
    TL_TRY(distinct_dims(call, 2, to, &to_count, &placed));
    TL_REQUIRE(call, count == to_count, "source and destination must have the same length");
    for (int i = 0; i < count; i++) order[to[i]] = from[i];
    for (int d = 0, next = 0; d < tl_arg_layout(call, 0)->rank; d++) {
        if (placed >> d & 1) continue;
        while (moved >> next & 1) next++;
        order[d] = next++;
    }
    return return_permuted(call, order);
}

static tl_status return_swapped(tl_call *call, int a, int b) {
    const tl_layout *self = tl_arg_layout(call, 0);
    NEW_VIEW(call, view);
    if (a == b) return TL_OK;
    view->layout.sizes[a] = self->sizes[b];
    view->layout.sizes[b] = self->sizes[a];
    view->layout.strides[a] = self->strides[b];
    view->layout.strides[b] = self->strides[a];
    return TL_OK;
}

static tl_status transpose(tl_call *call) {
    int a, b, rank = tl_arg_layout(call, 0)->rank;
    TL_TRY(tl_arg_dim(call, 1, rank, &a));
    TL_TRY(tl_arg_dim(call, 2, rank, &b));
    return return_swapped(call, a, b);
}

static tl_status reverse_dims(tl_call *call) {
    int order[TL_MAX_RANK], rank = tl_arg_layout(call, 0)->rank;
    for (int d = 0; d < rank; d++) order[d] = rank - 1 - d;
    return return_permuted(call, order);
}

static tl_status transpose_2d(tl_call *call) {
    int rank = tl_arg_layout(call, 0)->rank;
    TL_REQUIRE(call, rank <= 2, "expected at most 2 dims, but got %d", rank);
    return return_swapped(call, 0, rank == 2);
}

static tl_status transpose_matrices(tl_call *call) {
    int rank = tl_arg_layout(call, 0)->rank;
    TL_REQUIRE(call, rank != 1, "expected a matrix or a batch of them, but got a 1-d tensor");
    return rank ? return_swapped(call, rank - 2, rank - 1) : same_tensor(call);
}

enum { BATCHED, ONE_MATRIX };

/* There is no conjugate bit, so a complex tensor's conjugate is a copy. A payload says that a later
 * write could show it. */
static tl_status check_copy_will_do(const tl_call *call) {
    if (!call->payload || !tl_dtype_is_complex(tl_arg_layout(call, 0)->dtype)) return TL_OK;
    return tl_refuse(call,
                     "a complex tensor or its conjugate is written afterwards, and tvmlite has no "
                     "conjugate views; use conj_physical(), which copies");
}

static tl_status adjoint(tl_call *call) {
    TL_TRY(check_copy_will_do(call));
    int rank = tl_arg_layout(call, 0)->rank;
    TL_REQUIRE(call, call->op->variant == BATCHED || rank <= 2,
               "expected a matrix, but got a %d-d tensor", rank);
    return tl_return(call, TL_DO(call, "conj", TL_DO(call, "mT", call->args[0])));
}

/* The copy has the strides that the view would have had. */
static tl_status conjugate(tl_call *call) {
    TL_TRY(check_copy_will_do(call));
    const tl_layout *self = tl_arg_layout(call, 0);
    if (!tl_dtype_is_complex(self->dtype)) return same_tensor(call);
    tl_value computed = TL_DO(call, "conj_physical", call->args[0]);
    bool keep = call->status != TL_OK || tl_same_layout(&computed.tensor->layout, self);
    for (int d = 0; d < self->rank; d++) keep |= self->strides[d] < 0;
    return keep ? tl_return(call, computed) : tl_copy_result(call, computed.tensor, self);
}

static tl_status squeeze(tl_call *call) {
    int dims[TL_MAX_RANK], count;
    uint32_t set = UINT32_MAX;
    if (call->arg_count > 1) TL_TRY(distinct_dims(call, 1, dims, &count, &set));
    NEW_VIEW(call, view);
    for (int d = view->layout.rank - 1; d >= 0; d--)
        if (set >> d & 1 && view->layout.sizes[d] == 1) tl_remove_dim(&view->layout, d);
    return TL_OK;
}

static tl_status unsqueeze(tl_call *call) {
    int dim;
    TL_TRY(tl_arg_dim(call, 1, tl_arg_layout(call, 0)->rank + 1, &dim));
    NEW_VIEW(call, view);
    return tl_unsqueeze(&view->layout, dim, call->err);
}

static tl_status diagonal(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int64_t offset = tl_arg_int(call, 1);
    int rows, columns;
    TL_TRY(tl_arg_dim(call, 2, self->rank, &rows));
    TL_TRY(tl_arg_dim(call, 3, self->rank, &columns));
    TL_REQUIRE(call, rows != columns, "the two dims of a diagonal must differ");
    int64_t length = offset >= 0 ? TL_MIN(self->sizes[rows], self->sizes[columns] - offset)
                                 : TL_MIN(self->sizes[rows] + offset, self->sizes[columns]);
    NEW_VIEW(call, view);
    if (length > 0) tl_narrow(view, offset >= 0 ? columns : rows, tl_wrapping_abs(offset), length);
    tl_remove_dim(&view->layout, TL_MAX(rows, columns));
    tl_remove_dim(&view->layout, TL_MIN(rows, columns));
    tl_insert_dim(&view->layout, view->layout.rank, TL_MAX(length, 0),
                  tl_wrapping_add(self->strides[rows], self->strides[columns]));
    return TL_OK;
}

static tl_status unfold(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    int dim;
    TL_TRY(tl_arg_dim(call, 1, self->rank, &dim));
    int64_t size = tl_size_or_one(self, dim);
    int64_t window = tl_arg_int(call, 2), step = tl_arg_int(call, 3);
    TL_REQUIRE(call, window >= 0 && window <= size,
               "a window of %lld does not fit dim %d of size %lld", (long long)window, dim,
               (long long)size);
    TL_REQUIRE(call, step > 0, "step must be positive");
    TL_TRY(tl_check_rank(self->rank + 1, call->err));
    NEW_VIEW(call, view);
    tl_insert_dim(&view->layout, self->rank, window, self->rank ? self->strides[dim] : 1);
    if (self->rank) {
        view->layout.sizes[dim] = tl_wrapping_add((size - window) / step, 1);
        view->layout.strides[dim] = scaled_stride(self->strides[dim], step);
    }
    return tl_check_sizes(&view->layout, call->err);
}

static tl_status as_strided(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_layout layout;
    tl_ints strides;
    TL_TRY(tl_arg_shape(call, 1, self->layout.dtype, &layout));
    TL_TRY(tl_arg_ints(call, 2, &strides));
    TL_REQUIRE(call, strides.count == layout.rank, "size and stride must have the same length");
    for (int d = 0; d < layout.rank; d++) {
        TL_REQUIRE(call, strides.at[d] >= 0 && strides.at[d] <= TL_LARGEST_STRIDE,
                   "stride %lld is out of range", (long long)strides.at[d]);
        layout.strides[d] = strides.at[d];
    }
    int64_t offset = self->data - self->storage->data;
    TL_REQUIRE(call,
               !tl_has_arg(call, 3) ||
                   (tl_arg_int(call, 3) >= 0 &&
                    tl_checked_mul(tl_arg_int(call, 3), tl_dtype_size(layout.dtype), &offset)),
               "storage offset %lld is out of range", (long long)tl_arg_int(call, 3));
    tl_tensor *view;
    TL_TRY(tl_tensor_over(self->storage, offset, &layout, &view, call->err));
    call->results[0] = tl_tensor_value(view);
    return TL_OK;
}

static tl_status view_dtype(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_dtype dtype;
    TL_TRY(tl_arg_dtype(call, 1, TL_FLOAT32, &dtype));
    int64_t old_size = tl_dtype_size(self->layout.dtype), new_size = tl_dtype_size(dtype);
    NEW_VIEW(call, view);
    tl_layout *layout = &view->layout;
    layout->dtype = dtype;
    if (old_size != new_size) {
        int last = layout->rank - 1;
        TL_REQUIRE(call, last >= 0 && layout->strides[last] == 1,
                   "to change the element size, the last dim must have stride 1");
        for (int d = 0; d <= last; d++) {
            int64_t *entry = d == last ? &layout->sizes[d] : &layout->strides[d], bytes;
            TL_REQUIRE(call, tl_checked_mul(*entry, old_size, &bytes) && bytes % new_size == 0,
                       "dim %d does not divide into %s elements", d, tl_dtype_name(dtype));
            *entry = bytes / new_size;
        }
        TL_REQUIRE(call, new_size < old_size || (self->data - self->storage->data) % new_size == 0,
                   "the storage offset does not divide into %s elements", tl_dtype_name(dtype));
    }
    if ((uintptr_t)view->data % (uintptr_t)tl_dtype_size(tl_dtype_real(dtype)))
        return tl_refuse(call, "the array is not aligned for %s", tl_dtype_name(dtype));
    return tl_check_sizes(layout, call->err);
}

enum { REAL_PART, IMAGINARY_PART, BOTH_PARTS };

static tl_status complex_parts(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    int part = call->op->variant;
    if (!tl_dtype_is_complex(dtype))
        return part == REAL_PART ? same_tensor(call) : tl_raise_for_dtype(call, dtype);
    NEW_VIEW(call, view);
    tl_layout *layout = &view->layout;
    layout->dtype = tl_dtype_real(dtype);
    for (int d = 0; d < layout->rank; d++)
        layout->strides[d] = tl_wrapping_mul(layout->strides[d], 2);
    if (part == IMAGINARY_PART && view->data) view->data += tl_dtype_size(layout->dtype);
    if (part != BOTH_PARTS) return TL_OK;
    TL_TRY(tl_check_rank(layout->rank + 1, call->err));
    tl_insert_dim(layout, layout->rank, 2, 1);
    return tl_check_sizes(layout, call->err);
}

static tl_status view_as_complex(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_dtype dtype = self->layout.dtype;
    if (dtype == TL_FLOAT16) return tl_refuse(call, "complex32 is not supported");
    if (dtype != TL_FLOAT32 && dtype != TL_FLOAT64) return tl_raise_for_dtype(call, dtype);
    int last = self->layout.rank - 1;
    TL_REQUIRE(call, last >= 0 && self->layout.sizes[last] == 2 && self->layout.strides[last] == 1,
               "the last dim must have size 2 and stride 1");
    TL_REQUIRE(call, tl_storage_offset(self) % 2 == 0, "the storage offset must be even");
    NEW_VIEW(call, view);
    view->layout.dtype = dtype == TL_FLOAT32 ? TL_COMPLEX64 : TL_COMPLEX128;
    view->layout.rank = last;
    for (int d = 0; d < last; d++) {
        TL_REQUIRE(call, self->layout.strides[d] % 2 == 0 || self->layout.sizes[d] == 1,
                   "the stride of dim %d must be even", d);
        view->layout.strides[d] /= 2;
    }
    return TL_OK;
}

enum {
    VIEW = TL_METADATA_ONLY,
    SAFE_VIEW = VIEW | TL_NEVER_RAISES,
    LAYOUT_VIEW = VIEW | TL_SEES_LAYOUT,
};

static const tl_op rows[] = {
    {TL_DIRECT("aten::alias(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, alias),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_WHOLE_VIEW)},
    {TL_DIRECT("aten::detach(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, alias),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_WHOLE_VIEW)},
    {TL_DIRECT("prim::data(Tensor(a) a) -> Tensor(a)", SAFE_VIEW, alias),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_WHOLE_VIEW)},
    {TL_DIRECT("aten::data(Tensor self) -> Tensor", SAFE_VIEW | TL_MAY_ALIAS, alias),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_WHOLE_VIEW)},
    {TL_DIRECT("aten::detach_(Tensor(a!) self) -> Tensor(a!)", SAFE_VIEW, same_tensor),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_SAME_TENSOR,
              .traits = TL_WRITES_NOTHING)},
    {TL_DIRECT("aten::requires_grad_(Tensor(a!) self, bool requires_grad=True) -> Tensor(a!)",
               SAFE_VIEW, same_tensor),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .traits = TL_WRITES_NOTHING)},
    {TL_DIRECT("aten::lift_fresh(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, same_tensor),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE, .role = TL_ROLE_SAME_TENSOR)},
    {TL_DIRECT("aten::resolve_conj(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, same_tensor)},
    {TL_DIRECT("aten::resolve_neg(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, same_tensor)},
    {TL_DIRECT("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)", VIEW,
               select_index),
     TL_FACTS(TL_ONE_DIM_LESS, TL_SAME_DTYPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT(
         "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)",
         VIEW, slice),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)",
               VIEW, narrow),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT(
         "aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
         TL_DATA_DEPENDENT, narrow),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", VIEW, permute),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .role = TL_ROLE_PERMUTE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)", VIEW,
               movedim)},
    {TL_DIRECT(
        "aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)", VIEW,
        movedim)},
    {TL_DIRECT("aten::moveaxis.int(Tensor(a) self, int source, int destination) -> Tensor(a)", VIEW,
               movedim)},
    {TL_DIRECT(
        "aten::moveaxis.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
        VIEW, movedim)},
    {TL_DIRECT("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", VIEW,
               transpose),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .role = TL_ROLE_TRANSPOSE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)", VIEW,
               transpose),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .role = TL_ROLE_TRANSPOSE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::swapdims(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", VIEW, transpose),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .role = TL_ROLE_TRANSPOSE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::t(Tensor(a) self) -> Tensor(a)", VIEW, transpose_2d),
     TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::numpy_T(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, reverse_dims)},
    {TL_DIRECT("aten::numpy_T.a(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, reverse_dims)},
    {TL_DIRECT("aten::mT(Tensor(a) self) -> Tensor(a)", VIEW, transpose_matrices)},
    {TL_DIRECT("aten::mT.a(Tensor(a) self) -> Tensor(a)", VIEW, transpose_matrices)},
    {TL_DIRECT("aten::mH(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, adjoint),
     .variant = BATCHED},
    {TL_DIRECT("aten::mH.a(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, adjoint),
     .variant = BATCHED},
    {TL_DIRECT("aten::adjoint(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, adjoint),
     .variant = BATCHED},
    {TL_DIRECT("aten::matrix_H(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, adjoint),
     .variant = ONE_MATRIX},
    {TL_DIRECT("aten::matrix_H.a(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, adjoint),
     .variant = ONE_MATRIX},
    {TL_DIRECT("aten::conj(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, conjugate)},
    {TL_DIRECT("aten::_conj(Tensor(a) self) -> Tensor(a)", TL_CONJUGATES, conjugate)},
    {TL_DIRECT("aten::squeeze(Tensor(a) self) -> Tensor(a)", SAFE_VIEW, squeeze),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", VIEW, squeeze),
     TL_FACTS(TL_PERHAPS_SQUEEZED, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", VIEW, squeeze),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", VIEW, unsqueeze),
     TL_FACTS(TL_ONE_MORE_DIM, TL_SAME_DTYPE, .role = TL_ROLE_UNSQUEEZE, .traits = TL_NEW_VIEW)},
    {TL_DIRECT("aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
               VIEW, diagonal)},
    {TL_DIRECT(
        "aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
        VIEW, diagonal)},
    {TL_DIRECT("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)", VIEW,
               unfold)},
    {TL_DIRECT(
        "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)",
        LAYOUT_VIEW, as_strided)},
    {TL_DIRECT("aten::view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", LAYOUT_VIEW,
               view_dtype)},
    {TL_DIRECT("aten::real(Tensor(a) self) -> Tensor(a)", VIEW, complex_parts),
     .variant = REAL_PART},
    {TL_DIRECT("aten::imag(Tensor(a) self) -> Tensor(a)", VIEW, complex_parts),
     .variant = IMAGINARY_PART},
    {TL_DIRECT("aten::view_as_real(Tensor(a) self) -> Tensor(a)", VIEW, complex_parts),
     .variant = BOTH_PARTS},
    {TL_DIRECT("aten::view_as_complex(Tensor(a) self) -> Tensor(a)", LAYOUT_VIEW, view_as_complex)},
};
TL_OPERATORS(views, rows);
