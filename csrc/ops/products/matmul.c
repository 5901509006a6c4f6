/* The matrix products, and the outer and inner products. */
#include "dispatch/compose.h"
#include "ops/products/product.h"
#include "values/promotion.h"

/* A variant holds the ranks that the two factors must have; 0 stands for any. */
#define RANKS(first, second) ((first)*4 + (second))

static void insert_unit_dim(tl_layout *layout, int at) {
    for (int d = layout->rank++; d > at; d--) {
        layout->sizes[d] = layout->sizes[d - 1];
        layout->strides[d] = layout->strides[d - 1];
    }
    layout->sizes[at] = 1;
    layout->strides[at] = 1;
}

/* Two factors as batches of matrices. */
typedef struct factors {
    tl_layout a, b;
    bool a_is_vector, b_is_vector;
} factors;

/* By matmul's rules; declares the result. */
static tl_status arrange_factors(tl_call *call, factors *f) {
    tl_layout *a = &f->a;
    tl_layout *b = &f->b;
    TL_REQUIRE(call, a->rank > 0 && b->rank > 0, "both factors need a dim at least, got %d and %d",
               a->rank, b->rank);
    TL_REQUIRE(call, a->dtype == b->dtype, "the factors must have one dtype, got %s and %s",
               tl_dtype_name(a->dtype), tl_dtype_name(b->dtype));
    TL_REQUIRE(call, a->sizes[a->rank - 1] == b->sizes[TL_MAX(b->rank - 2, 0)],
               "shapes %s and %s cannot be multiplied", tl_shape_text(a).text,
               tl_shape_text(b).text);
    f->a_is_vector = a->rank == 1;
    f->b_is_vector = b->rank == 1;
    if (f->a_is_vector) insert_unit_dim(a, 0);
    if (f->b_is_vector) insert_unit_dim(b, 1);
    if (a->rank > 2 || b->rank > 2)
        TL_TRY(tl_broadcast_batches((tl_layout *[]){a, b}, 2, call->err));
    bool adds_nothing = tl_numel(a) == 0 || tl_numel(b) == 0;
    if (tl_dtype_is_wide_unsigned(a->dtype)) return tl_raise_for_dtype(call, a->dtype);
    if (a->dtype == TL_BOOL && (!adds_nothing || (f->a_is_vector && f->b_is_vector)))
        return tl_raise_for_dtype(call, a->dtype);

    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, a);
    result->rank -= f->a_is_vector ? 2 : 1;
    if (!f->b_is_vector) result->sizes[result->rank++] = b->sizes[b->rank - 1];
    tl_set_contiguous(result);
    return tl_check_sizes(result, call->err);
}

static tl_status read_factors(tl_call *call, int first, factors *f) {
    tl_layout_assign(&f->a, tl_arg_layout(call, first));
    tl_layout_assign(&f->b, tl_arg_layout(call, first + 1));
    int ranks = call->op->variant;
    if (ranks == 0) return arrange_factors(call, f);
    TL_REQUIRE(call, f->a.rank == ranks / 4 && f->b.rank == ranks % 4,
               "the factors must have %d and %d dims, got %d and %d", ranks / 4, ranks % 4,
               f->a.rank, f->b.rank);
    TL_REQUIRE(call, f->a.rank < 3 || f->a.sizes[0] == f->b.sizes[0],
               "the factors must have one batch size");
    return arrange_factors(call, f);
}

/* `addend`, which may be NULL, must broadcast to the result. */
static tl_status finish_plan(tl_call *call, factors *f, const tl_layout *addend, tl_value alpha,
                             tl_value beta) {
    tl_layout expanded;
    if (addend) {
        TL_TRY(tl_broadcast_to(addend, tl_plan_result(call, 0), &expanded, call->err));
        if (f->b_is_vector) insert_unit_dim(&expanded, expanded.rank);
        if (f->a_is_vector) insert_unit_dim(&expanded, expanded.rank - 1);
    }
    /* With a beta of 0, not even a NaN in the addend counts. */
    bool adds = addend && (tl_number_as_float(beta) != 0 || tl_number_imag(beta) != 0);
    TL_NEW_PLAN(call, tl_product, product);
    tl_plan_product(product, &f->a, &f->b, adds ? &expanded : NULL, alpha, beta);
    return TL_OK;
}

static tl_status plan_matmul(tl_call *call) {
    factors f;
    TL_TRY(read_factors(call, 0, &f));
    return finish_plan(call, &f, NULL, tl_int(1), tl_int(1));
}

static tl_status plan_addmm(tl_call *call) {
    factors f;
    TL_TRY(read_factors(call, 1, &f));
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, self->dtype == f.a.dtype, "self must be %s as the factors are, got %s",
               tl_dtype_name(f.a.dtype), tl_dtype_name(self->dtype));
    for (int i = 3; i <= 4; i++)
        TL_TRY(tl_check_number_fits(tl_dtype_computed(self->dtype), call->args[i], call->err));
    return finish_plan(call, &f, self, call->args[4], call->args[3]);
}

static tl_status plan_linear(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    factors f;
    tl_layout_assign(&f.a, input);
    tl_layout_assign(&f.b, tl_arg_layout(call, 1));
    TL_REQUIRE(call, f.b.rank <= 2, "the weight must have 1 or 2 dims, got %d", f.b.rank);
    if (f.b.rank == 2) tl_transpose_matrices(&f.b);
    TL_TRY(arrange_factors(call, &f));
    const tl_layout *bias = tl_has_arg(call, 2) ? tl_arg_layout(call, 2) : NULL;
    if (bias) {
        /* Where PyTorch uses addmm; elsewhere it adds in place, which casts. */
        bool is_addmm = input->rank == 2 ||
                        (bias->rank == 1 && tl_is_contiguous(bias) && tl_is_contiguous(input));
        TL_REQUIRE(call, !is_addmm || !f.b_is_vector, "with a bias the weight must be a matrix");
        TL_REQUIRE(call,
                   is_addmm ? bias->dtype == input->dtype : tl_can_cast(bias->dtype, input->dtype),
                   "the bias must be %s as the input is, got %s", tl_dtype_name(input->dtype),
                   tl_dtype_name(bias->dtype));
    }
    return finish_plan(call, &f, bias, tl_int(1), tl_int(1));
}

static tl_status run_on(tl_call *call, int first_factor, int addend) {
    const tl_product *product = call->plan;
    tl_tensor *result = tl_result_tensor(call, 0);
    if (result->layout.dtype != product->dtype)
        TL_TRY(tl_contiguous_result(call, result, product->dtype, &result));
    return tl_run_product(call, product, tl_arg_tensor(call, first_factor)->data,
                          tl_arg_tensor(call, first_factor + 1)->data,
                          product->has_addend ? tl_arg_tensor(call, addend)->data : NULL,
                          result->data);
}

static tl_status run_matmul(tl_call *call) { return run_on(call, 0, 2); }
static tl_status run_addmm(tl_call *call) { return run_on(call, 1, 0); }

/* Compositions. */

static tl_status run_vdot(tl_call *call) {
    tl_value self = call->args[0];
    if (tl_dtype_is_complex(self.tensor->layout.dtype)) self = TL_DO(call, "conj_physical", self);
    return tl_return(call, TL_DO(call, "dot", self, call->args[1]));
}

/* The sum over the batch is one product, with the batch folded into the inner dim. */
static tl_status run_addbmm(tl_call *call) {
    const tl_layout *first = tl_arg_layout(call, 1);
    const tl_layout *second = tl_arg_layout(call, 2);
    TL_REQUIRE(call, first->rank == 3 && second->rank == 3, "the factors must have 3 dims");
    TL_REQUIRE(call, first->sizes[0] == second->sizes[0] && first->sizes[2] == second->sizes[1],
               "shapes %s and %s cannot be multiplied", tl_shape_text(first).text,
               tl_shape_text(second).text);
    tl_value wide = TL_DO(call, "transpose.int", call->args[1], tl_int(0), tl_int(1));
    wide = TL_DO(call, "flatten.using_ints", wide, tl_int(1), tl_int(2));
    tl_value tall = TL_DO(call, "flatten.using_ints", call->args[2], tl_int(0), tl_int(1));
    return tl_return(call,
                     TL_DO(call, "addmm", call->args[0], wide, tall, call->args[3], call->args[4]));
}

static tl_status as_column(tl_call *call, int first, tl_value *column) {
    const tl_layout *vector = tl_arg_layout(call, first);
    TL_REQUIRE(call, vector->rank == 1 && tl_arg_layout(call, first + 1)->rank == 1,
               "an outer product needs two 1-d tensors");
    *column = TL_DO(call, "reshape", call->args[first], TL_INTS(call, vector->sizes[0], 1));
    return call->status;
}

static tl_status run_outer(tl_call *call) {
    tl_value column;
    TL_TRY(as_column(call, 0, &column));
    return tl_return(call, TL_DO(call, "mul.Tensor", column, call->args[1]));
}

static tl_status check_addr_factor(tl_call *call, tl_dtype dtype, tl_value factor) {
    TL_REQUIRE(call, factor.tag != TL_TAG_BOOL || dtype == TL_BOOL,
               "a boolean alpha or beta needs a boolean result");
    TL_REQUIRE(call, factor.tag <= TL_TAG_INT || tl_dtype_is_inexact(dtype),
               "an integral result needs integral alpha and beta");
    return tl_check_number_fits(dtype, factor, call->err);
}

static tl_value scaled(tl_call *call, tl_value tensor, tl_dtype dtype, tl_value factor) {
    if (dtype == TL_BOOL) factor = tl_bool(factor.i != 0);
    tensor = tl_cast(call, tensor, tl_dtype_computed(dtype));
    /* A complex 1 spreads an infinity to the other part. */
    if (tl_number_as_float(factor) == 1 && !tl_dtype_is_complex(dtype)) return tensor;
    return TL_DO(call, "mul.Scalar", tensor, factor);
}

static tl_status run_addr(tl_call *call) {
    tl_value column;
    TL_TRY(as_column(call, 1, &column));
    const tl_layout *row = tl_arg_layout(call, 2);
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_dtype dtype =
        tl_promote_dtypes(self->dtype, tl_promote_dtypes(column.tensor->layout.dtype, row->dtype));
    TL_TRY(tl_check_promoted(dtype, call->err));
    tl_value beta = call->args[3];
    TL_TRY(check_addr_factor(call, dtype, beta));
    TL_TRY(check_addr_factor(call, dtype, call->args[4]));
    tl_layout layout;
    tl_layout expanded;
    tl_contiguous_layout(&layout, dtype, 2,
                         (int64_t[]){column.tensor->layout.sizes[0], row->sizes[0]});
    TL_TRY(tl_broadcast_to(self, &layout, &expanded, call->err));
    tl_set_elementwise_strides(&layout,
                               (const tl_layout *[]){&expanded, &column.tensor->layout, row}, 3);

    tl_value sum, factor = tl_cast(call, call->args[2], tl_dtype_computed(dtype));
    column = scaled(call, column, dtype, call->args[4]);
    if (tl_number_as_float(beta) == 0 && tl_number_imag(beta) == 0) {
        sum = TL_DO(call, "mul.Tensor", column, factor);
    } else {
        tl_value addend = scaled(call, call->args[0], dtype, beta);
        sum = tl_dtype_is_float(dtype)
                  ? TL_DO(call, "addcmul", addend, column, factor)
                  : TL_DO(call, "add.Tensor", addend, TL_DO(call, "mul.Tensor", column, factor));
    }
    TL_TRY(call->status);
    if (tl_same_layout(&sum.tensor->layout, &layout)) return tl_return(call, sum);
    return tl_return(call, TL_DO(call, "copy_", tl_make_tensor(call, &layout), sum));
}

/* All dims but the last as one. */
static tl_value as_rows(tl_call *call, tl_value tensor) {
    const tl_layout *layout = &tensor.tensor->layout;
    int last = layout->rank - 1;
    return TL_DO(call, "reshape", tensor,
                 TL_INTS(call, tl_size_product(layout, 0, last), layout->sizes[last]));
}

static tl_status run_inner(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    const tl_layout *other = tl_arg_layout(call, 1);
    if (self->rank == 0 || other->rank == 0)
        return tl_return(call, TL_DO(call, "mul.Tensor", call->args[0], call->args[1]));
    int64_t sizes[2 * TL_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < self->rank - 1; d++) sizes[rank++] = self->sizes[d];
    for (int d = 0; d < other->rank - 1; d++) sizes[rank++] = other->sizes[d];
    tl_value flat = TL_DO(call, "linear", call->args[0], as_rows(call, call->args[1]));
    return tl_return(call, TL_DO(call, "view", flat, tl_make_ints(call, sizes, rank)));
}

static tl_status run_bilinear(tl_call *call) {
    const tl_layout *first = tl_arg_layout(call, 0);
    const tl_layout *second = tl_arg_layout(call, 1);
    const tl_layout *weight = tl_arg_layout(call, 2);
    int last = first->rank - 1;
    TL_REQUIRE(call, last >= 0 && second->rank == first->rank && weight->rank == 3,
               "the inputs need one rank and the weight 3 dims");
    for (int d = 0; d < last; d++)
        TL_REQUIRE(call, first->sizes[d] == second->sizes[d], "the inputs' batch dims differ");
    TL_REQUIRE(call,
               weight->sizes[1] == first->sizes[last] && weight->sizes[2] == second->sizes[last],
               "the weight does not fit the inputs' sizes");
    const tl_layout *bias = tl_has_arg(call, 3) ? tl_arg_layout(call, 3) : NULL;
    TL_REQUIRE(call,
               !bias || (bias->rank > 0 && bias->sizes[0] == weight->sizes[0] &&
                         bias->dtype == first->dtype),
               "the bias does not fit the weight");

    tl_layout shape = *first;
    shape.sizes[last] = weight->sizes[0];
    tl_value partial =
        TL_DO(call, "linear", as_rows(call, call->args[1]), as_rows(call, call->args[2]));
    partial =
        TL_DO(call, "view", partial,
              TL_INTS(call, tl_size_product(first, 0, last), weight->sizes[0], weight->sizes[1]));
    tl_value columns = TL_DO(call, "unsqueeze", as_rows(call, call->args[0]), tl_int(2));
    tl_value result = TL_DO(call, "view", TL_DO(call, "bmm", partial, columns),
                            tl_make_ints(call, shape.sizes, shape.rank));
    return tl_return(call, bias ? TL_DO(call, "add.Tensor", result, call->args[3]) : result);
}

#define FACTORS ", *, Scalar beta=1, Scalar alpha=1) -> Tensor"
#define PRODUCT(schema, ranks, ...)                                                                \
    { TL_PLANNED(schema, TL_PURE, plan_matmul, run_matmul), .variant = (ranks), __VA_ARGS__ }
#define SUM_OF_PRODUCT(schema, ranks, ...)                                                         \
    { TL_PLANNED(schema FACTORS, TL_PURE, plan_addmm, run_addmm), .variant = (ranks), __VA_ARGS__ }
#define GIVES_RANK(rank, ...)                                                                      \
    TL_FACTS(TL_FIXED_RANK, TL_SAME_DTYPE, .traits = TL_FORGETS_DIM_ORDER, .dims = rank,           \
             __VA_ARGS__)

static const tl_op rows[] = {
    PRODUCT("aten::matmul(Tensor self, Tensor other) -> Tensor", 0,
            TL_FACTS(TL_MULTIPLIED, TL_SAME_DTYPE, .role = TL_ROLE_PRODUCT, .weights = 1 << 1)),
    PRODUCT("aten::linalg_matmul(Tensor self, Tensor other) -> Tensor", 0,
            TL_FACTS(TL_MULTIPLIED, TL_SAME_DTYPE, .role = TL_ROLE_PRODUCT, .weights = 1 << 1)),
    PRODUCT("aten::dot(Tensor self, Tensor tensor) -> Tensor", RANKS(1, 1),
            GIVES_RANK(0, .role = TL_NO_ROLE)),
    PRODUCT("aten::mv(Tensor self, Tensor vec) -> Tensor", RANKS(2, 1),
            GIVES_RANK(1, .role = TL_NO_ROLE)),
    PRODUCT("aten::mm(Tensor self, Tensor mat2) -> Tensor", RANKS(2, 2),
            GIVES_RANK(2, .role = TL_ROLE_PRODUCT, .weights = 1 << 1)),
    PRODUCT("aten::bmm(Tensor self, Tensor mat2) -> Tensor", RANKS(3, 3),
            GIVES_RANK(3, .role = TL_ROLE_PRODUCT)),
    SUM_OF_PRODUCT("aten::addmv(Tensor self, Tensor mat, Tensor vec", RANKS(2, 1),
                   GIVES_RANK(1, .role = TL_NO_ROLE)),
    SUM_OF_PRODUCT("aten::addmm(Tensor self, Tensor mat1, Tensor mat2", RANKS(2, 2),
                   GIVES_RANK(2, .role = TL_ROLE_SUM_OF_PRODUCT, .weights = 1 << 2)),
    SUM_OF_PRODUCT("aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2", RANKS(3, 3),
                   GIVES_RANK(3, .role = TL_ROLE_SUM_OF_PRODUCT)),
    {TL_PLANNED("aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", TL_PURE,
                plan_linear, run_matmul),
     TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE, .role = TL_ROLE_LINEAR,
              .traits = TL_FORGETS_DIM_ORDER, .weights = 1 << 1)},
    {TL_DIRECT("aten::vdot(Tensor self, Tensor other) -> Tensor", TL_PURE, run_vdot)},
    {TL_DIRECT("aten::addbmm(Tensor self, Tensor batch1, Tensor batch2" FACTORS, TL_PURE,
               run_addbmm)},
    {TL_DIRECT("aten::addr(Tensor self, Tensor vec1, Tensor vec2" FACTORS, TL_PURE, run_addr)},
    {TL_DIRECT("aten::outer(Tensor self, Tensor vec2) -> Tensor", TL_PURE, run_outer)},
    {TL_DIRECT("aten::ger(Tensor self, Tensor vec2) -> Tensor", TL_PURE, run_outer)},
    {TL_DIRECT("aten::inner(Tensor self, Tensor other) -> Tensor", TL_PURE, run_inner)},
    {TL_DIRECT(
        "aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
        TL_PURE, run_bilinear)},
};
TL_OPERATORS(matmul, rows);
