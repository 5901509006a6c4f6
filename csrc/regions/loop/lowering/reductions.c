/* Reductions of a whole short tensor, and tiny products. Where the order of the arithmetic shows in
 * the result, these call the operator's own kernel or keep its order. */
#include "kernels/rows.h"
#include "ops/products/product.h"
#include "regions/loop/lowering/tensors.h"

#define BINARY(opcode, a, b) tl_put_binary(state->program, TL_TYPED_##opcode, (a), (b))

typedef enum reduction { SUM, MEAN, ANY, ALL, LARGEST, SMALLEST, NO_REDUCTION } reduction;

typedef struct request {
    reduction kind;
    bool gives_value, gives_position;
} request;

static request request_of(const tl_node *node) {
    if (TL_CALLS(node, "aten::sum", "aten::sum.dim_IntList")) return (request){SUM, true, false};
    if (TL_CALLS(node, "aten::mean", "aten::mean.dim")) return (request){MEAN, true, false};
    if (TL_CALLS(node, "aten::any", "aten::any.dim")) return (request){ANY, true, false};
    if (TL_CALLS(node, "aten::all", "aten::all.dim")) return (request){ALL, true, false};
    bool gives_value = !TL_CALLS(node, "aten::argmax", "aten::argmin");
    bool gives_position = !gives_value || node->output_count == 2;
    if (TL_CALLS(node, "aten::max", "aten::amax", "aten::max.dim", "aten::argmax"))
        return (request){LARGEST, gives_value, gives_position};
    if (TL_CALLS(node, "aten::min", "aten::amin", "aten::min.dim", "aten::argmin"))
        return (request){SMALLEST, gives_value, gives_position};
    return (request){NO_REDUCTION, false, false};
}

/* Whether the other arguments ask for no more than a 0-d result of the usual dtype. */
static bool reduces_all(tl_lowering *state) {
    for (int i = 1; i < state->node->input_count; i++) {
        tl_value value;
        if (!tl_stand_in_for(state, state->args[i], &value)) return false;
        if (value.tag == TL_TAG_LIST && value.list->count == 1) value = value.list->items[0];
        bool is_dim = i == 1 && state->node->input_count > 2 && value.tag == TL_TAG_INT;
        bool is_only_dim = is_dim && state->args[0]->rank == 1 && (value.i == 0 || value.i == -1);
        if (!tl_is_none(value) && !is_only_dim && !(value.tag == TL_TAG_BOOL && !value.i))
            return false;
    }
    return true;
}

/* Each takes (elements, result, count), and gives a position. */

static int64_t sum_floats(void *elements, void *sum, int64_t count) {
    *(float *)sum = count ? (float)tl_rows()->sum(elements, count) : 0;
    return 0;
}

static int64_t average_floats(void *elements, void *mean, int64_t count) {
    *(float *)mean = (float)(tl_rows()->sum(elements, count) / (double)count);
    return 0;
}

#define SEARCH(name, smallest)                                                                     \
    static int64_t name##_float(void *elements, void *value, int64_t count) {                      \
        *(float *)value = tl_rows()->extreme(elements, count, smallest);                           \
        return 0;                                                                                  \
    }                                                                                              \
    static int64_t find_##name##_float(void *elements, void *value, int64_t count) {               \
        int64_t position = tl_rows()->find_extreme(elements, count, smallest);                     \
        *(float *)value = ((float *)elements)[position];                                           \
        return position;                                                                           \
    }
SEARCH(largest, false)
SEARCH(smallest, true)

static tl_reg reduce_floats(tl_lowering *state, request wanted, tl_place elements, tl_reg count,
                            tl_reg *position) {
    static tl_typed_callee *const kernels[][2] = {
        [SUM] = {sum_floats},
        [MEAN] = {average_floats},
        [LARGEST] = {largest_float, find_largest_float},
        [SMALLEST] = {smallest_float, find_smallest_float}};
    tl_typed_program *program = state->program;
    tl_place value = {.slot = tl_new_slot(program, sizeof(float))};
    tl_reg address = tl_put_address(program, elements);
    *position = tl_put_call(program, kernels[wanted.kind][wanted.gives_position], address,
                            tl_put_address(program, value), count);
    return tl_put_load(program, value, TL_FLOAT32, 1);
}

static tl_reg reduce_integers(tl_lowering *state, reduction kind, const tl_symbol *input,
                              tl_reg count, tl_reg *position) {
    tl_typed_program *program = state->program;
    tl_reg zero = tl_int_of(state, 0);
    tl_reg total = tl_put_variable(
        program, kind >= LARGEST ? tl_put_load(program, input->place, input->dtype, 1) : zero);
    *position = tl_put_variable(program, zero);
    tl_counter counter = tl_begin_count(state, zero, count, 1);
    tl_place place =
        tl_step_from(state, input->place, counter.index, tl_int_of(state, 1), input->dtype);
    tl_reg element = tl_put_load(program, place, input->dtype, 1);
    if (kind >= LARGEST) {
        tl_reg is_no_better =
            tl_put_compare(program, kind == LARGEST ? TL_IF_LE : TL_IF_NOT_LT, element, total);
        tl_put_move(program, *position,
                    tl_put_select(program, is_no_better, *position, counter.index));
        tl_put_move(program, total, tl_put_select(program, is_no_better, total, element));
    } else {
        tl_put_move(program, total, BINARY(ADD, total, element));
    }
    tl_end_count(state, counter);
    if (kind == ANY) return tl_put_compare(program, TL_IF_NE, total, zero);
    return kind == ALL ? tl_put_compare(program, TL_IF_EQ, total, count) : total;
}

static void define_scalar(tl_lowering *state, int output, tl_dtype dtype, tl_reg value) {
    tl_symbol *result = tl_new_output(state, output, &(tl_layout){.dtype = dtype}, (tl_extent){0});
    tl_fill(state, result, value);
    tl_define(state, state->node->outputs[output], result);
}

static bool suits_dtype(request wanted, tl_dtype dtype) {
    if (wanted.kind == ANY || wanted.kind == ALL) return dtype == TL_BOOL;
    if (dtype == TL_BOOL) return wanted.kind == SUM;
    return dtype == TL_FLOAT32 || (dtype != TL_FLOAT64 && wanted.kind != MEAN);
}

static bool lower_reduction(tl_lowering *state) {
    /* A longer strided line is summed in pieces. */
    enum { MOST_COPIED = 512, MOST_INTEGERS = 64 };
    request wanted = request_of(state->node);
    const tl_symbol *input = state->args[0];
    tl_layout layout;
    tl_extent extent;
    if (wanted.kind == NO_REDUCTION || !suits_dtype(wanted, input->dtype) || !reduces_all(state) ||
        !tl_sample_layouts(state, &input, 1, false, &layout, &extent) ||
        (layout.rank > 1 && !tl_is_contiguous(&layout)))
        return false;
    bool is_float = input->dtype == TL_FLOAT32,
         is_strided = layout.rank == 1 && layout.strides[0] != 1;
    int64_t usual = extent.size ? extent.usual : tl_numel(&layout);
    if (is_strided && (layout.strides[0] <= 0 || usual > MOST_COPIED)) return false;
    tl_set_contiguous(&layout);
    if ((!is_float && !extent.size && usual > MOST_INTEGERS) ||
        !tl_admit_size(state, &layout, &extent, is_float))
        return false;
    tl_reg count = tl_count_elements(state, input), position;
    if (wanted.kind == MEAN || wanted.kind >= LARGEST)
        tl_check(state, TL_IF_NE, count, tl_int_of(state, 0));
    if (is_strided) {
        tl_check(state, TL_IF_LE, count, tl_int_of(state, MOST_COPIED));
        tl_check(state, TL_IF_NOT_LE, input->strides[0], tl_int_of(state, 0));
    }
    input = tl_as_contiguous(state, input, extent);
    tl_reg value = is_float ? reduce_floats(state, wanted, input->place, count, &position)
                            : reduce_integers(state, wanted.kind, input, count, &position);
    state->extra_work += usual;
    if (wanted.gives_value)
        define_scalar(state, 0, wanted.kind == SUM && !is_float ? TL_INT64 : input->dtype, value);
    if (wanted.gives_position) define_scalar(state, wanted.gives_value, TL_INT64, position);
    return true;
}

/* Products, as a sum of outer products: result += a[..., d] * b[d, ...] for each d in turn. */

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
    return result->dtype == TL_INT64 || tl_dtype_is_float(result->dtype);
}

static bool lower_product(tl_lowering *state) {
    enum { MOST_UNROLLED_TERMS = 16, MOST_UNROLLED_WORK = 64 };
    const tl_node *node = state->node;
    if (!tl_is_plain(node, TL_ROLE_PRODUCT) && !TL_CALLS(node, "aten::dot", "aten::mv"))
        return false;
    const tl_symbol *factors[] = {state->args[0], state->args[1]};
    tl_layout layout;
    int64_t most_terms;
    if (node->input_count != 2 || !lay_out_product(state, factors, &layout, &most_terms) ||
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

bool tl_lower_reduction(tl_lowering *state) {
    /* A region may round its products otherwise. */
    if (state->trial || state->node->input_count == 0 || !tl_is_typed_tensor(state->args[0]))
        return false;
    if (TL_CALLS(state->node, "aten::outer")) return lower_outer_product(state);
    return lower_reduction(state) || (state->makes_machine_code && lower_product(state));
}
