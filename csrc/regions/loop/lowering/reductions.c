/* Reductions of a whole short tensor. Where the order of the arithmetic shows in the result, these
 * call the operator's own kernel or keep its order. */
#include <math.h>

#include "kernels/rows.h"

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

/* A few floats are combined here, as kernels/rows.h says that its kernels combine them. */

enum { MOST_FOLDED = 2 * TL_TYPED_LANES };

static int most_folded(const tl_lowering *state, request wanted) {
    int lanes = state->makes_machine_code ? TL_TYPED_LANES : TL_FEWEST_ROW_LANES;
    return wanted.gives_position ? 0 : wanted.kind >= LARGEST ? lanes : 2 * lanes;
}

static tl_reg fold_halves(tl_lowering *state, tl_typed_opcode opcode, const tl_reg *elements,
                          int count) {
    tl_reg lanes[MOST_FOLDED] = {0};
    for (int i = 0; i < count; i++) lanes[i] = elements[i];
    for (int distance = MOST_FOLDED / 2; distance > 0; distance /= 2)
        for (int i = 0; i < distance && i + distance < count; i++)
            lanes[i] = tl_put_binary(state->program, opcode, lanes[i], lanes[i + distance]);
    return lanes[0];
}

static tl_reg fold_extreme(tl_lowering *state, reduction kind, const tl_reg *elements, int count) {
    tl_typed_program *program = state->program;
    tl_reg best = tl_put_variable(
        program,
        fold_halves(state, kind == LARGEST ? TL_TYPED_LARGER : TL_TYPED_SMALLER, elements, count));
    for (int i = 0; i < count; i++)
        tl_replace_if_nan(state, best, elements[i],
                          tl_number_reg(program, TL_REG_FLOAT32, kind == LARGEST ? NAN : -NAN));
    return best;
}

static tl_reg fold_floats(tl_lowering *state, reduction kind, tl_place place, int count) {
    tl_typed_program *program = state->program;
    tl_reg elements[MOST_FOLDED] = {0};
    for (int i = 0; i < count; i++, place.offset += sizeof(float))
        elements[i] = tl_put_load(program, place, TL_FLOAT32, 1);
    if (kind >= LARGEST) return fold_extreme(state, kind, elements, count);
    tl_reg sum = count == 3 ? BINARY(ADD, BINARY(ADD, elements[0], elements[1]), elements[2])
                            : fold_halves(state, TL_TYPED_ADD, elements, count);
    sum = BINARY(ADD, sum, tl_number_reg(program, TL_REG_FLOAT32, 0)); /* a sum is never -0 */
    /* Dividing in float64 first would round alike. */
    return kind == SUM ? sum : BINARY(DIV, sum, tl_number_reg(program, TL_REG_FLOAT32, count));
}

static tl_reg reduce_floats(tl_lowering *state, request wanted, tl_place elements, tl_reg count,
                            tl_reg *position) {
    static tl_typed_callee *const kernels[][2] = {
        [SUM] = {sum_floats},
        [MEAN] = {average_floats},
        [LARGEST] = {largest_float, find_largest_float},
        [SMALLEST] = {smallest_float, find_smallest_float}};
    tl_typed_program *program = state->program;
    int64_t known = tl_is_constant_reg(program, count) ? tl_int_in(program, count) : 0;
    if (known > 0 && known <= most_folded(state, wanted))
        return fold_floats(state, wanted.kind, elements, (int)known);
    tl_place value = {.slot = tl_new_slot(program, sizeof(float))};
    tl_reg address = tl_put_address(program, elements);
    *position = tl_put_call(program, kernels[wanted.kind][wanted.gives_position], address,
                            tl_put_address(program, value), count);
    return tl_put_load(program, value, TL_FLOAT32, 1);
}

/* Eight bools at a time, which must be bytes of 0 or 1, as a copy has them. */
static tl_reg count_true(tl_lowering *state, tl_place place, int64_t count) {
    tl_reg bytes = tl_int_of(state, 0);
    for (int64_t width = sizeof(int64_t); count > 0; count -= width, place.offset += width) {
        while (width > count) width /= 2;
        tl_dtype word = width == 8   ? TL_INT64
                        : width == 4 ? TL_INT32
                        : width == 2 ? TL_INT16
                                     : TL_UINT8;
        bytes = BINARY(ADD, bytes, tl_put_load(state->program, place, word, 1));
    }
    return BINARY(SHIFT_RIGHT, BINARY(MUL, bytes, tl_int_of(state, 0x0101010101010101)),
                  tl_int_of(state, 56));
}

static tl_reg reduce_one_by_one(tl_lowering *state, reduction kind, const tl_symbol *input,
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
    return total;
}

/* `input` is contiguous. */
static tl_reg reduce_integers(tl_lowering *state, reduction kind, const tl_symbol *input,
                              tl_reg count, tl_reg *position) {
    tl_typed_program *program = state->program;
    tl_reg total;
    if (input->dtype == TL_BOOL && tl_is_constant_reg(program, count) &&
        tl_int_in(program, count) <= INT8_MAX) {
        tl_symbol *copy = tl_new_scratch(
            state, &(tl_layout){TL_BOOL, 1, {tl_int_in(program, count)}, {1}}, (tl_extent){0});
        tl_symbol line = tl_flat_view(state, input);
        tl_copy_all(state, copy, &line);
        total = count_true(state, copy->place, tl_int_in(program, count));
    } else {
        total = reduce_one_by_one(state, kind, input, count, position);
    }
    if (kind == ANY) return tl_put_compare(program, TL_IF_NE, total, tl_int_of(state, 0));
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

/* `b` is NULL for zero. */
static void add_to(tl_lowering *state, const tl_symbol *sum, const tl_symbol *a,
                   const tl_symbol *b) {
    tl_reg zero = tl_number_reg(state->program, TL_REG_FLOAT32, 0);
    tl_map_elements(
        state, sum,
        &(tl_mapping){TL_ADD,
                      2,
                      {{a, TL_NO_REG, TL_FLOAT32, TL_FLOAT32}, {b, zero, TL_FLOAT32, TL_FLOAT32}},
                      TL_FLOAT32,
                      TL_FLOAT32});
}

static const tl_symbol *new_sum(tl_lowering *state, const tl_layout *layout, const tl_symbol *a,
                                const tl_symbol *b) {
    const tl_symbol *sum = tl_new_scratch(state, layout, (tl_extent){0});
    add_to(state, sum, a, b);
    return sum;
}

/* A sum over a short dim adds up the even and the odd slices, as the kernel for columns does. Up to
 * four, as for a point's coordinates, that is every kernel's order. */
static bool add_slices(tl_lowering *state) {
    enum { MOST_SLICES = 12 };
    const tl_symbol *input = state->args[0];
    tl_layout layout;
    tl_value dims;
    if (!TL_CALLS(state->node, "aten::sum.dim_IntList") || input->dtype != TL_FLOAT32 ||
        input->rank < 2 || !tl_stand_in_for(state, state->args[1], &dims) ||
        dims.tag != TL_TAG_LIST || dims.list->count != 1 || !tl_find_result(state, NULL, &layout) ||
        layout.dtype != TL_FLOAT32)
        return false;
    int dim = (int)tl_floor_mod(dims.list->items[0].i, input->rank);
    int64_t count = tl_int_in(state->program, input->sizes[dim]);
    tl_layout given;
    tl_static_layout(state, input, &given);
    bool has_columns = tl_is_contiguous(&given) && tl_size_product(&given, dim + 1, given.rank) > 1;
    if (count < 2 || count > (has_columns ? MOST_SLICES : TL_FEWEST_ROW_LANES)) return false;
    tl_symbol *result = tl_new_output(state, 0, &layout, (tl_extent){0}), whole = *result, sums[2];
    if (whole.rank == input->rank) tl_select_in(state, &whole, dim, tl_int_of(state, 0));
    tl_static_layout(state, &whole, &layout);
    for (int i = 0; i < count; i++) {
        tl_symbol slice = *input;
        tl_select_in(state, &slice, dim, tl_int_of(state, i));
        int side = count == 3 ? i / 2 : i % 2;
        bool is_first = count == 3 ? i != 1 : i < 2;
        sums[side] = is_first ? slice : *new_sum(state, &layout, &sums[side], &slice);
    }
    add_to(state, &whole, new_sum(state, &layout, &sums[0], &sums[1]),
           NULL); /* a sum is never -0 */
    return tl_yield_symbol(state, result);
}

bool tl_lower_reduction(tl_lowering *state) {
    if (state->trial || state->node->input_count == 0 || !tl_is_typed_tensor(state->args[0]))
        return false;
    if (add_slices(state)) return true;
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
    if ((!is_float && !extent.size &&
         usual > (input->dtype == TL_BOOL ? INT8_MAX : MOST_INTEGERS)) ||
        !tl_admit_size(state, &layout, &extent, is_float))
        return false;
    tl_reg count = tl_count_elements(state, input), position = TL_NO_REG;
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
