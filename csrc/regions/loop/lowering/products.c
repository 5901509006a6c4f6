/* Tiny products, in the order of the operator's plain loops, and dot products by its kernel. */
#include "ops/products/product.h"
#include "regions/loop/lowering/tensors.h"

/* A sum of outer products: result += a[..., d] * b[d, ...] for each d in turn. */

static void add_term(tl_lowering *state, const tl_symbol *result, const tl_symbol *const *factors,
                     tl_reg d) {
    tl_symbol column = *factors[0], row = *factors[1];
    tl_select_in(state, &column, column.rank - 1, d);
    tl_select_in(state, &row, 0, d);
    if (column.rank == 1 && row.rank == 1) column.sizes[column.rank++] = tl_int_of(state, 1);
    tl_dtype dtype = result->dtype;
    tl_mapping term = {TL_ADD_SCALED,
                       3,
                       {{result, TL_NO_REG, dtype, dtype},
                        {&row, TL_NO_REG, dtype, dtype},
                        {&column, TL_NO_REG, dtype, dtype}},
                       dtype,
                       dtype};
    tl_map_elements(state, result, &term);
}

/* Whether one factor is a single line, and the other may be contiguous along the inner dim. */
static bool may_be_dots(const tl_lowering *state, const tl_symbol *const *factors) {
    const tl_typed_program *program = state->program;
    for (int i = 0; i < 2; i++) {
        const tl_symbol *other = factors[1 - i];
        tl_reg stride = other->strides[i == 0 ? 0 : other->rank - 1];
        bool is_line = factors[i]->rank == 1 || tl_reg_is(program, factors[i]->sizes[i], 1);
        if (is_line && (!tl_is_constant_reg(program, stride) || tl_reg_is(program, stride, 1)))
            return true;
    }
    return false;
}

/* The result's layout, and how long the inner dim may be for the product to be tiny. */
static bool lay_out_product(tl_lowering *state, const tl_symbol *const *factors, tl_layout *result,
                            int64_t *most_terms) {
    tl_value args[2], product;
    for (int i = 0; i < 2; i++) {
        const tl_symbol *factor = factors[i];
        if (factor->kind != TL_SYMBOL_TENSOR || factor->rank < 1 || factor->rank > 2 ||
            (factor->rank == 2 && !tl_is_constant_reg(state->program, factor->sizes[i])))
            return false;
        tl_layout layout;
        tl_static_layout(state, factor, &layout);
        layout.sizes[i == 0 ? layout.rank - 1 : 0] = TL_SAMPLE_SIZE;
        args[i] = tl_tensor_value(tl_stand_in(state, &layout));
    }
    if (!tl_dry_run(state, args, &product) || tl_numel(&product.tensor->layout) == 0) return false;
    tl_layout_assign(result, &product.tensor->layout);
    *most_terms = TL_TINY_PRODUCT / tl_numel(result);
    if (result->dtype == TL_FLOAT32 && may_be_dots(state, factors))
        *most_terms = TL_MIN(*most_terms, TL_SHORTEST_DOT - 1);
    return result->dtype == TL_INT64 || tl_dtype_is_float(result->dtype);
}

static bool lower_tiny_product(tl_lowering *state) {
    enum { MOST_UNROLLED_TERMS = 16, MOST_UNROLLED_WORK = 64 };
    const tl_symbol *factors[] = {state->args[0], state->args[1]};
    tl_layout layout;
    int64_t most_terms;
    if (!lay_out_product(state, factors, &layout, &most_terms) ||
        factors[1]->usual_sizes[0] > most_terms || most_terms == 0)
        return false;
    tl_reg terms = factors[1]->sizes[0];
    tl_check(state, TL_IF_EQ, factors[0]->sizes[factors[0]->rank - 1], terms);
    tl_check(state, TL_IF_LE, terms, tl_int_of(state, most_terms));
    tl_symbol *sum = tl_new_scratch(state, &layout, (tl_extent){0});
    tl_fill(state, sum, tl_number_reg(state->program, tl_reg_type_for(layout.dtype), 0));
    int64_t known = tl_int_in(state->program, terms);
    if (tl_is_constant_reg(state->program, terms) && known <= MOST_UNROLLED_TERMS &&
        known * tl_numel(&layout) <= MOST_UNROLLED_WORK) {
        for (int64_t d = 0; d < known; d++) add_term(state, sum, factors, tl_int_of(state, d));
    } else {
        tl_counter counter = tl_begin_count(state, tl_int_of(state, 0), terms, 1);
        add_term(state, sum, factors, counter.index);
        tl_end_count(state, counter);
        state->extra_work += TL_TINY_PRODUCT;
    }
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_copy_all(state, result, sum);
    return tl_yield_symbol(state, result);
}

/* (a, b, length): gives the bits of a float. */
static int64_t dot_floats(void *left, void *right, int64_t length) {
    const float *a = left, *b = right;
    tl_cell sum = {.i = 0};
    if (length >= TL_SHORTEST_DOT) tl_vector_products()->by_columns(&sum.f32, a, b, length, 1, 0);
    else
        for (int64_t i = 0; i < length; i++) sum.f32 += a[i] * b[i];
    return sum.mask[0];
}

static bool is_plain_vector(const tl_lowering *state, const tl_symbol *tensor) {
    return tensor->kind == TL_SYMBOL_TENSOR && tensor->dtype == TL_FLOAT32 && tensor->rank == 1 &&
           tl_reg_is(state->program, tensor->strides[0], 1);
}

static bool lower_dot(tl_lowering *state) {
    tl_typed_program *program = state->program;
    const tl_symbol *a = state->args[0], *b = state->args[1];
    tl_layout layout;
    int64_t most_terms;
    if (!is_plain_vector(state, a) || !is_plain_vector(state, b) ||
        b->usual_sizes[0] < TL_SHORTEST_DOT || b->usual_sizes[0] > TL_SMALL_DOTS ||
        !lay_out_product(state, (const tl_symbol *[]){a, b}, &layout, &most_terms))
        return false;
    tl_check(state, TL_IF_EQ, a->sizes[0], b->sizes[0]);
    tl_check(state, TL_IF_LE, b->sizes[0], tl_int_of(state, TL_SMALL_DOTS));
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_reg left = tl_put_address(program, a->place), right = tl_put_address(program, b->place);
    tl_put_store(program, result->place, TL_INT32, 1,
                 tl_put_call(program, dot_floats, left, right, b->sizes[0]));
    state->extra_work += b->usual_sizes[0];
    return tl_yield_symbol(state, result);
}

static bool lower_outer_product(tl_lowering *state) {
    tl_symbol column = *state->args[0];
    const tl_symbol *row = state->args[1];
    tl_dtype dtype = column.dtype;
    tl_layout a, b, layout;
    if (row->kind != TL_SYMBOL_TENSOR || row->dtype != dtype || !tl_dtype_is_float(dtype) ||
        column.rank != 1 || row->rank != 1 || !tl_static_layout(state, &column, &a) ||
        !tl_static_layout(state, row, &b) || a.sizes[0] < 2 || b.sizes[0] < 2)
        return false;
    tl_contiguous_layout(&layout, dtype, 2, (int64_t[]){a.sizes[0], b.sizes[0]});
    if (!tl_admit_size(state, &layout, &(tl_extent){0}, tl_has_lanes(dtype))) return false;
    column.sizes[column.rank++] = tl_int_of(state, 1);
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0});
    tl_map_elements(
        state, result,
        &(tl_mapping){TL_MUL,
                      2,
                      {{&column, TL_NO_REG, dtype, dtype}, {row, TL_NO_REG, dtype, dtype}},
                      dtype,
                      dtype});
    return tl_yield_symbol(state, result);
}

bool tl_lower_product(tl_lowering *state) {
    /* A region may round its products otherwise. */
    if (state->trial || state->node->input_count != 2 || !tl_is_typed_tensor(state->args[0]))
        return false;
    if (TL_CALLS(state->node, "aten::outer")) return lower_outer_product(state);
    if (!tl_is_plain(state->node, TL_ROLE_PRODUCT) &&
        !TL_CALLS(state->node, "aten::dot", "aten::mv"))
        return false;
    return lower_dot(state) || (state->makes_machine_code && lower_tiny_product(state));
}
