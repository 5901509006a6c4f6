/* A constant that is split in fixed proportions has fixed parts, since their sizes must add up.
 * nn.MultiheadAttention takes its weight as `w.split([E, E * 2])`, with E from the input; only once
 * that is folded can the parts be packed, or narrowed. */
#include "passes/simplify/simplify.h"
#include "values/tensor.h"

enum { MOST_PARTS = 8, LARGEST_FACTOR = 1 << 10 };

/* `size` as a constant times the variable that this returns. */
static tl_var *unit_of(tl_var *size, int64_t *factor) {
    const tl_node *product = tl_defined_by(size, "aten::mul.int");
    *factor = 1;
    for (int i = 0; product && i < 2; i++) {
        if (!tl_is_constant_of(tl_input(product, i), TL_TAG_INT)) continue;
        *factor = tl_input(product, i)->constant.i;
        return tl_input(product, 1 - i);
    }
    return size;
}

static bool insert_check(tl_pass_context *context, tl_node *split, tl_var *unit, int64_t value) {
    static const char text[] = "the sizes of the parts of a split must add up to the whole";
    tl_value message;
    if (tl_string_new(text, sizeof text - 1, &message, context->err) != TL_OK)
        return tl_allocated(context, NULL);
    const tl_type *truth = tl_simple_type(TL_TYPE_BOOL);
    tl_var *holds =
        TL_NEW_CALL(context, split, "aten::eq.int", truth, unit, tl_new_int(context, value));
    tl_var *none = TL_NEW_CALL(context, split, "aten::_assert_scalar", truth, holds,
                               tl_new_constant(context, message, NULL));
    tl_release(message);
    if (none) tl_remove_output(none->producer, 0);
    return none != NULL;
}

static bool fix_sizes(tl_simplifier *s, tl_node *node) {
    if (node->input_count != 3 || !tl_is_constant_of(tl_input(node, 0), TL_TAG_TENSOR) ||
        !TL_CALLS(node, "aten::split.sizes", "aten::split_with_sizes"))
        return false;
    tl_node *sizes = tl_defined_by(tl_input(node, 1), "prim::ListConstruct");
    const tl_layout *whole = &tl_input(node, 0)->constant.tensor->layout;
    if (!sizes || sizes->outputs[0]->use_count != 1 || sizes->input_count == 0 ||
        sizes->input_count > MOST_PARTS || whole->rank == 0 ||
        !tl_is_constant_int(tl_input(node, 2), 0))
        return false;
    int64_t factors[MOST_PARTS], total = 0;
    tl_var *unit = unit_of(tl_input(sizes, 0), &factors[0]);
    for (int i = 0; i < sizes->input_count; i++) {
        if (unit_of(tl_input(sizes, i), &factors[i]) != unit || factors[i] < 1 ||
            factors[i] > LARGEST_FACTOR)
            return false;
        total += factors[i];
    }
    int64_t value = whole->sizes[0] / total;
    if (unit->is_constant || whole->sizes[0] % total != 0 ||
        !insert_check(s->context, node, unit, value))
        return false;
    for (int i = 0; i < sizes->input_count; i++) {
        tl_var *size = tl_new_int(s->context, factors[i] * value);
        if (size) tl_set_input(sizes, i, size);
    }
    s->context->change_count++;
    return false;
}

const tl_simplification tl_fold_split_sizes = {"split_sizes", .call = fix_sizes};
