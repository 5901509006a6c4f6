/* The derivatives of views, copies and rearrangements, and the operators that they need. */
#include "dispatch/exec.h"
#include "ops/derivative.h"
#include "values/copy.h"

/* clang-format off */
#define SAME "self: grad"
#define RESHAPED "self: reshape(grad, shape(self))"
#define JOINED(joiner) "self: " joiner "(grad, dim)"
/* `part` is the view that the second argument was written to. */
#define SCATTERED(name, arguments) \
    "self: " name "_scatter(grad, new_zeros(grad, shape(src)), " arguments ");" \
    "src: " name "(grad, " arguments ")"

const tl_derivative tl_shape_derivatives[] = {
    /* views.c, view_forms.c, reshape.c and split.c */
    {"detach detach_copy data prim::data", TL_NO_GRADIENT},
    {"requires_grad_ detach_ tl::requires_grad_ tl::detach_", TL_SETS_REQUIREMENT},
    {"alias alias_copy lift_fresh lift_fresh_copy resolve_conj resolve_neg conj _conj real", SAME},
    {"as_strided as_strided_ t_ transpose_ swapdims_ swapaxes_ squeeze_ unsqueeze_", TL_BY_STRIDES},
    {"view.dtype view_copy.dtype", TL_NO_GRADIENT},
    {"view view_copy _unsafe_view _reshape_alias reshape flatten unflatten ravel squeeze "
     "squeeze_copy atleast_1d atleast_2d atleast_3d _reshape_from_tensor tl::keep_dims",
     RESHAPED},
    {"view_as reshape_as", RESHAPED "; other: none"},
    {"unsqueeze unsqueeze_copy", "self: squeeze(grad, dim)"},
    {"expand expand_copy broadcast_to", "self: sum_to_size(grad, shape(self))"},
    {"expand_as", "self: sum_to_size(grad, shape(self)); other: none"},
    {"sum_to_size", "self: expand(grad, shape(self))"},
    {"t t_copy numpy_T mT mH adjoint matrix_H transpose transpose_copy swapdims swapaxes",
     "self: again(grad)"},
    {"permute permute_copy", "self: permute(grad, tl::inverse_order(dims))"},
    {"movedim moveaxis", "self: movedim(grad, destination, source)"},
    {"select select_copy", "self: tl::add_to_item(sum, shape(self), grad, dim, index)"},
    {"slice slice_copy", "self: tl::add_to_slice(sum, shape(self), grad, dim, start, end, step)"},
    {"diagonal diagonal_copy linalg_diagonal",
     "self: diagonal_scatter(new_zeros(grad, shape(self)), grad, offset, dim1, dim2)"},
    {"narrow narrow_copy",
     "self: tl::add_to_range(sum, shape(self), grad, dim, is_tensor(start) ? Int(start)"
     " : start, length)"},
    {"broadcast_tensors meshgrid atleast_1d.Sequence atleast_2d.Sequence atleast_3d.Sequence",
     TL_BY_PARTS},
    {"unfold unfold_copy", TL_MOVES_ELEMENTS},
    {"split split_copy unsafe_split split_with_sizes split_with_sizes_copy "
     "unsafe_split_with_sizes chunk unsafe_chunk tensor_split",
     JOINED("cat")},
    {"unbind unbind_copy", JOINED("stack")},
    {"vsplit", "self: cat(grad, 0)"},
    {"hsplit", "self: cat(grad, rank(self) == 1 ? 0 : 1)"},
    {"dsplit", "self: cat(grad, 2)"},
    {"select_scatter", SCATTERED("select", "dim, index")},
    {"slice_scatter", SCATTERED("slice", "dim, start, end, step")},
    {"diagonal_scatter", SCATTERED("diagonal", "offset, dim1, dim2")},

    /* copies.c, creation.c and dropout.c, and random/ */
    {"clone contiguous to _to_copy as_tensor cpu cuda pin_memory _pin_memory to_dense type_as "
     "_cast_Half _cast_Float _cast_Double _cast_Byte _cast_Char _cast_Short _cast_Int _cast_Long",
     SAME "; other: none"},
    {"copy",
     "self: zeros_like(grad); src: tl::fit_source(grad, shape(src));"
     "other: tl::fit_source(grad, shape(other))"},
    {"tl::clone_dim_order", SAME},
    {"tl::write_back", "self: zeros_like(grad); source: grad"},
    {"fill zero", "self: zeros_like(grad); value: sum(grad)"},
    {"empty_like zeros_like ones_like full_like new_empty new_zeros new_ones new_full "
     "new_empty_strided rand_like randn_like randint_like _no_grad_zero_ _no_grad_fill_ "
     "_no_grad_normal_ _no_grad_uniform_ _no_grad_embedding_renorm_ tl::positions "
     "tl::view_positions",
     TL_NO_GRADIENT},
    {"normal bernoulli uniform exponential cauchy log_normal geometric random",
     "self: zeros_like(grad); mean: new_zeros(grad, shape(mean));"
     "std: new_zeros(grad, shape(std)); p: new_zeros(grad, shape(p))"},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout", TL_BY_PARTS},

    /* join.c, pad.c, rearrange.c and triangles.c, and the shifts of spectral/fft.c */
    {"cat concat concatenate", "tensors: tl::split_as(grad, shape(tensors), dim)"},
    {"stack", "tensors: unbind(grad, dim)"},
    {"hstack vstack row_stack dstack column_stack cartesian_prod diag_embed diag diagflat",
     TL_BY_PARTS},
    {"block_diag repeat tile pixel_shuffle pixel_unshuffle channel_shuffle "
     "native_channel_shuffle rot90 roll _pad_circular reflection_pad1d reflection_pad2d "
     "reflection_pad3d replication_pad1d replication_pad2d replication_pad3d",
     TL_MOVES_ELEMENTS},
    {"constant_pad_nd", "self: constant_pad_nd(grad, tl::negated(pad))"},
    {"pad",
     "self: mode == 'constant' ? constant_pad_nd(grad, tl::negated(pad))"
     " : tl::move_back(grad, again(tl::positions(shape(self))), shape(self))"},
    {"fft_fftshift", "self: fft_ifftshift(grad, dim)"},
    {"fft_ifftshift", "self: fft_fftshift(grad, dim)"},
    {"flip flipud fliplr tril triu", "self: again(grad)"},
    {"fill_diagonal_", "self: tl::without_diagonal(grad, wrap)"},

    {"tl::add_to_item tl::add_to_slice tl::add_to_range tl::move_back tl::split_as "
     "tl::fit_source tl::without_diagonal",
     TL_BY_PARTS},
    {0},
};
/* clang-format on */

/* Adding to a part of a gradient. */

tl_value tl_writable_sum(tl_call *call) {
    tl_value sum = call->args[0], grad = call->args[2];
    if (tl_is_none(sum)) return TL_DO(call, "new_zeros", grad, call->args[1]);
    bool is_ours = call->site->dying_args & 1 && !call->exec->dry && sum.tensor != grad.tensor &&
                   tl_owns_its_memory(sum.tensor);
    return is_ours ? sum : TL_DO(call, "clone", sum);
}

static tl_status run_add_to_part(tl_call *call) {
    tl_value sum = tl_writable_sum(call), view[5] = {sum};
    for (int i = 3; i < call->arg_count; i++) view[i - 2] = call->args[i];
    TL_DO(call, "add_.Tensor", tl_do(call, call->op->data, view, call->arg_count - 2),
          call->args[2]);
    return tl_return(call, sum);
}

/* Following elements by their positions, which count from 1 in row-major order. */

static tl_status run_positions(tl_call *call) {
    tl_layout layout;
    tl_tensor *positions;
    TL_TRY(tl_arg_shape(call, 0, TL_FLOAT64, &layout));
    TL_TRY(tl_new_result(call, 0, &layout, &positions));
    for (int64_t i = 0, count = tl_numel(&layout); i < count; i++)
        ((double *)positions->data)[i] = (double)(i + 1);
    return TL_OK;
}

static tl_status run_list_positions(tl_call *call) {
    const tl_list *shapes = tl_arg_list(call, 0);
    TL_TRY(tl_list_new(shapes->count, call->results, call->err));
    for (int64_t i = 0, before = 0; call->status == TL_OK && i < shapes->count; i++) {
        tl_value positions = TL_DO(call, "add.Scalar",
                                   TL_DO(call, "tl::positions", shapes->items[i]), tl_int(before));
        call->results[0].list->items[i] = tl_retain(positions);
        before += tl_numel(&positions.tensor->layout);
    }
    return call->status;
}

/* `count` sums, each of the elements of `grad` that came from its position. */
static tl_value gather_back(tl_call *call, int64_t count) {
    tl_value grad = TL_DO(call, "ravel", call->args[0]);
    tl_value positions = tl_cast(call, TL_DO(call, "ravel", call->args[1]), TL_INT64);
    tl_value sums = TL_DO(call, "new_zeros", grad, TL_INTS(call, count + 1));
    sums = TL_DO(call, "index_add_", sums, tl_int(0), positions, grad);
    return TL_DO(call, "slice.Tensor", sums, tl_int(0), tl_int(1));
}

static tl_status run_move_back(tl_call *call) {
    tl_layout layout;
    TL_TRY(tl_arg_shape(call, 2, TL_FLOAT64, &layout));
    return tl_return(call,
                     TL_DO(call, "view", gather_back(call, tl_numel(&layout)), call->args[2]));
}

/* A tensor of this shape that takes no memory. */
static const tl_layout *checked_shape(tl_call *call, tl_value sizes) {
    tl_value one = tl_make_tensor(call, &(tl_layout){.dtype = TL_BOOL});
    return &TL_DO(call, "expand", one, sizes).tensor->layout;
}

static tl_status run_move_back_to_list(tl_call *call) {
    const tl_list *shapes = tl_arg_list(call, 2);
    int64_t total = 0;
    for (int64_t i = 0; i < shapes->count; i++)
        total = tl_wrapping_add(total, tl_numel(checked_shape(call, shapes->items[i])));
    TL_REQUIRE(call, total < INT64_MAX, "the shapes are too large");
    tl_value sums = gather_back(call, total);
    TL_TRY(tl_list_new(shapes->count, call->results, call->err));
    for (int64_t i = 0, start = 0; call->status == TL_OK && i < shapes->count; i++) {
        int64_t count = tl_numel(checked_shape(call, shapes->items[i]));
        tl_value part = TL_DO(call, "narrow", sums, tl_int(0), tl_int(start), tl_int(count));
        call->results[0].list->items[i] = tl_retain(TL_DO(call, "view", part, shapes->items[i]));
        start += count;
    }
    return call->status;
}

/* The geometry is the view's offset from its base, the base's rank, and the sizes and the strides
 * of the base and then of the view. */
static tl_status read_geometry(tl_call *call, int64_t *offset, tl_layout layouts[2]) {
    const tl_list *geometry = tl_arg_list(call, 0);
    const tl_value *next = geometry->items + 2;
    int64_t both = geometry->count / 2 - 1, base_rank = both >= 0 ? geometry->items[1].i : -1;
    TL_REQUIRE(call,
               base_rank >= 0 && base_rank <= both && base_rank <= TL_MAX_RANK &&
                   both - base_rank <= TL_MAX_RANK,
               "this is no geometry of a view");
    *offset = geometry->items[0].i;
    for (int which = 0; which < 2; which++) {
        tl_layout *layout = &layouts[which];
        layout->dtype = TL_INT64;
        layout->rank = (int32_t)(which ? both - base_rank : base_rank);
        for (int d = 0; d < layout->rank; d++) layout->sizes[d] = next++->i;
        for (int d = 0; d < layout->rank; d++) layout->strides[d] = next++->i;
        TL_TRY(tl_check_sizes(layout, call->err));
    }
    return TL_OK;
}

/* The position in its base of each element of a view. */
static tl_status run_view_positions(tl_call *call) {
    int64_t offset, low, high;
    tl_layout layouts[2];
    TL_TRY(read_geometry(call, &offset, layouts));
    TL_REQUIRE(call,
               tl_byte_extent(&layouts[0], &low, &high) && high < INT64_MAX / 4 &&
                   low > INT64_MIN / 4,
               "the view's base is too large");
    int64_t size = sizeof(int64_t);
    tl_value memory = TL_DO(call, "zeros", TL_INTS(call, (high - low) / size), tl_int(TL_INT64));
    tl_value numbers =
        TL_DO(call, "tl::positions", tl_make_ints(call, layouts[0].sizes, layouts[0].rank));
    if (call->status != TL_OK) return call->status;
    tl_tensor *base, *view;
    TL_TRY(tl_tensor_over(memory.tensor->storage, -low, &layouts[0], &base, call->err));
    tl_keep(call, tl_tensor_value(base));
    if (call->status != TL_OK) return call->status;
    int64_t start = tl_numel(&layouts[1]) ? tl_wrapping_sub(tl_wrapping_mul(offset, size), low) : 0;
    tl_status status = tl_check_no_internal_overlap(base, call->err);
    if (status != TL_OK && tl_arg_bool(call, 1)) return status;
    if (status == TL_OK)
        status = tl_tensor_over(memory.tensor->storage, start, &layouts[1], &view, call->err);
    if (status == TL_ERR_MEMORY) return status;
    if (status != TL_OK)
        return tl_refuse(
            call,
            "a view that reaches outside its base, or whose base is expanded, cannot be differentiated by its strides");
    tl_copy_tensor(base, numbers.tensor);
    call->results[0] = tl_tensor_value(view);
    return tl_arg_bool(call, 1) ? tl_check_no_internal_overlap(view, call->err) : TL_OK;
}

/* Small helpers. */

static tl_status run_split_as(tl_call *call) {
    const tl_list *shapes = tl_arg_list(call, 1);
    tl_value grad = call->args[0];
    int dim, rank = grad.tensor->layout.rank;
    /* cat skips a 1-d empty tensor, whatever the dim. */
    if (rank == 1) dim = 0;
    else TL_TRY(tl_arg_dim(call, 2, rank, &dim));
    TL_TRY(tl_list_new(shapes->count, call->results, call->err));
    for (int64_t i = 0, start = 0; call->status == TL_OK && i < shapes->count; i++) {
        const tl_list *shape = shapes->items[i].list;
        bool is_skipped = shape->count != rank || rank == 0;
        int64_t end = tl_wrapping_add(start, is_skipped ? 0 : shape->items[dim].i);
        call->results[0].list->items[i] =
            tl_retain(is_skipped ? TL_DO(call, "new_zeros", grad, shapes->items[i])
                                 : TL_DO(call, "slice.Tensor", grad, tl_int(dim), tl_int(start),
                                         tl_int(end)));
        start = end;
    }
    return call->status;
}

/* sum_to_size for a source that may have had more dims than its destination, all of length 1. */
static tl_status run_fit_source(tl_call *call) {
    tl_ints sizes;
    TL_TRY(tl_arg_ints(call, 1, &sizes));
    int extra = TL_MAX(sizes.count - tl_arg_layout(call, 0)->rank, 0);
    tl_value sum = TL_DO(call, "sum_to_size", call->args[0],
                         tl_make_ints(call, sizes.at + extra, sizes.count - extra));
    return tl_return(call, extra ? TL_DO(call, "reshape", sum, call->args[1]) : sum);
}

static tl_status run_without_diagonal(tl_call *call) {
    return tl_return(call, TL_DO(call, "fill_diagonal_", TL_DO(call, "clone", call->args[0]),
                                 tl_int(0), call->args[1]));
}

static tl_status run_inverse_order(tl_call *call) {
    tl_ints order;
    int64_t inverse[TL_COUNT_OF(order.at)] = {0};
    TL_TRY(tl_arg_ints(call, 0, &order));
    for (int i = 0, dim; i < order.count; i++) {
        TL_TRY(tl_wrap_dim(order.at[i], order.count, &dim, call->err));
        inverse[dim] = i;
    }
    return tl_int_list_new(inverse, order.count, call->results, call->err);
}

static tl_status run_negated(tl_call *call) {
    tl_ints ints;
    TL_TRY(tl_arg_ints(call, 0, &ints));
    for (int i = 0; i < ints.count; i++) ints.at[i] = tl_wrapping_sub(0, ints.at[i]);
    return tl_int_list_new(ints.at, ints.count, call->results, call->err);
}

#define ADD_TO(name, arguments)                                                                    \
    "tl::add_to_" name "(Tensor? sum, int[] sizes, Tensor grad, int dim, " arguments ") -> Tensor"

static const tl_op rows[] = {
    {TL_DIRECT(ADD_TO("item", "int index"), TL_PURE, run_add_to_part), .data = "select.int"},
    {TL_DIRECT(ADD_TO("slice", "int? start, int? end, int step"), TL_PURE, run_add_to_part),
     .data = "slice.Tensor"},
    {TL_DIRECT(ADD_TO("range", "int start, int length"), TL_PURE, run_add_to_part),
     .data = "narrow"},
    {TL_DIRECT("tl::positions(int[] sizes) -> Tensor", TL_DATA_DEPENDENT, run_positions)},
    {TL_DIRECT("tl::positions.list(int[][] sizes) -> Tensor[]", TL_DATA_DEPENDENT,
               run_list_positions)},
    {TL_DIRECT("tl::view_positions(int[] geometry, bool was_written=False) -> Tensor",
               TL_DATA_DEPENDENT | TL_MAY_OVERLAP, run_view_positions)},
    {TL_DIRECT("tl::move_back(Tensor grad, Tensor positions, int[] sizes) -> Tensor", TL_PURE,
               run_move_back)},
    {TL_DIRECT("tl::move_back.list(Tensor grad, Tensor positions, int[][] sizes) -> Tensor[]",
               TL_PURE, run_move_back_to_list)},
    {TL_DIRECT("tl::split_as(Tensor(a) grad, int[][] sizes, int dim) -> Tensor(a)[]", TL_PURE,
               run_split_as)},
    {TL_DIRECT("tl::fit_source(Tensor(a) grad, int[] sizes) -> Tensor(a)", TL_PURE,
               run_fit_source)},
    {TL_DIRECT("tl::without_diagonal(Tensor self, bool wrap) -> Tensor", TL_PURE,
               run_without_diagonal)},
    {TL_DIRECT("tl::inverse_order(int[] dims) -> int[]", TL_PURE, run_inverse_order)},
    {TL_DIRECT("tl::negated(int[] ints) -> int[]", TL_PURE, run_negated)},
};
TL_OPERATORS(shape_derivatives, rows);
