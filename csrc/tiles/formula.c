#include "tiles/formula.h"

#include "kernels/half_arithmetic.h"
#include "values/promotion.h"

/* Steps that call a tl_function for each element. */

#define OPERAND(k) (((const element *)(const void *)slots[op->in[k]])[i])
#define SCALAR_STEP(name, type, ...)                                                               \
    static bool call_##name(const tl_tile_op *op, char *const *slots, int64_t count) {             \
        typedef type element;                                                                      \
        const tl_function *function = op->data;                                                    \
        element *out = (void *)slots[op->out];                                                     \
        for (int64_t i = 0; i < count; i++) out[i] = function->name(__VA_ARGS__);                  \
        return true;                                                                               \
    }
/* A tile op repeats its first input in the places that it does not use. */
#define ALL_OPERANDS                                                                               \
    (const element[]) { OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3), OPERAND(4) }
SCALAR_STEP(integer2, int64_t, OPERAND(0), OPERAND(1))
SCALAR_STEP(real1, double, OPERAND(0))
SCALAR_STEP(real2, double, OPERAND(0), OPERAND(1))
SCALAR_STEP(real_n, double, ALL_OPERANDS)
SCALAR_STEP(complex1, tl_complex128, OPERAND(0))
SCALAR_STEP(complex2, tl_complex128, OPERAND(0), OPERAND(1))
SCALAR_STEP(complex_n, tl_complex128, ALL_OPERANDS)

static tl_tile_op_fn *scalar_kernel(const tl_function *function, tl_dtype dtype) {
    if (dtype == TL_INT64) return function->integer2 ? call_integer2 : NULL;
    if (dtype == TL_FLOAT64) {
        if (function->real1) return call_real1;
        if (function->real2) return call_real2;
        return function->real_n ? call_real_n : NULL;
    }
    if (dtype != TL_COMPLEX128) return NULL;
    if (function->complex1) return call_complex1;
    if (function->complex2) return call_complex2;
    return function->complex_n ? call_complex_n : NULL;
}

/* The next dtype to try when a function has no kernel for this one. */
static tl_dtype wider(tl_dtype dtype) {
    if (dtype == TL_BOOL) return TL_UINT8;
    if (dtype < TL_INT32) return TL_INT32;
    if (dtype == TL_INT32 || tl_dtype_is_wide_unsigned(dtype)) return TL_INT64;
    if (tl_dtype_is_half(dtype)) return TL_FLOAT32;
    return dtype == TL_INT64 || dtype == TL_FLOAT32 ? TL_FLOAT64 : TL_COMPLEX128;
}

/* For tensors that are rounded to the half type, and any numbers after them. */
static bool choose_half_kernel(tl_formula *formula) {
    tl_operand *operands = formula->operands;
    tl_dtype dtype = formula->common;
    int tiles = 0;
    while (tiles < formula->arity && tl_is_tensor(operands[tiles].value) &&
           operands[tiles].through == dtype)
        tiles++;
    if (tiles == 0 || tiles > TL_MOST_HALF_TILES || formula->result_dtype != dtype) return false;
    for (int i = tiles; i < formula->arity; i++)
        if (tl_is_tensor(operands[i].value)) return false;
    const tl_half_arithmetic_kernels *kernels = tl_half_arithmetic();
    formula->run =
        (dtype == TL_FLOAT16 ? kernels->of_float16
                             : kernels->of_bfloat16)[tiles - 1][formula->function->primitive];
    if (!formula->run) return false;
    formula->is_primitive = true;
    formula->computed = dtype;
    for (int i = 0; i < formula->arity; i++) operands[i].dtype = i < tiles ? dtype : TL_FLOAT32;
    return true;
}

static tl_status choose_kernel(tl_formula *formula) {
    const tl_function *function = formula->function;
    if (function && tl_dtype_is_half(formula->common) && choose_half_kernel(formula)) return TL_OK;
    bool is_logical = function && function->primitive >= TL_LOGICAL_AND;
    tl_dtype dtype = is_logical ? TL_UINT8 : formula->common;
    if (tl_dtype_is_complex(formula->result_dtype)) dtype = formula->result_dtype;
    formula->run = NULL;
    formula->is_primitive = false;
    while (function) {
        formula->run = tl_find_primitive(function->primitive, dtype);
        formula->is_primitive = formula->run != NULL;
        if (!formula->run) formula->run = scalar_kernel(function, dtype);
        if (formula->run) break;
        if (dtype == TL_COMPLEX128)
            return tl_refuse(formula, "%s tensors are not supported here",
                             tl_dtype_name(formula->common));
        dtype = wider(dtype);
    }
    bool gives_bool = formula->is_primitive && tl_primitive_gives_bool(function->primitive);
    formula->computed = gives_bool ? TL_BOOL : dtype;
    tl_dtype taken = function && function->primitive == TL_FROM_PARTS ? formula->common : dtype;
    for (int i = 0; i < formula->arity; i++) {
        tl_operand *operand = &formula->operands[i];
        operand->dtype =
            formula->is_primitive && (is_logical || operand->is_condition) ? TL_BOOL : taken;
    }
    return TL_OK;
}

static uint32_t dtype_flag(tl_dtype dtype) {
    if (dtype == TL_FLOAT32 || dtype == TL_FLOAT64) return TL_ON_FULL_FLOATS;
    if (tl_dtype_is_wide_unsigned(dtype)) return TL_ON_WIDE_UNSIGNED | TL_KEEPS_INTEGERS;
    if (tl_dtype_is_integer(dtype)) return TL_ON_INTEGERS;
    if (dtype == TL_BOOL) return TL_ON_BOOL;
    return tl_dtype_is_half(dtype) ? TL_ON_HALVES : TL_ON_COMPLEX;
}

static tl_dtype result_dtype(uint32_t flags, tl_dtype common) {
    if (flags & TL_GIVES_BOOL) return TL_BOOL;
    return flags & TL_GIVES_REAL ? tl_dtype_real(common) : common;
}

void tl_add_constant(tl_formula *formula, tl_value number) {
    formula->operands[formula->arity++] =
        (tl_operand){.value = number, .arg = -1, .through = tl_dtype_computed(formula->common)};
}

void tl_set_common_dtype(tl_formula *formula, tl_dtype dtype) {
    formula->common = dtype;
    formula->result_dtype = result_dtype(formula->flags, dtype);
    for (int i = 0; i < formula->arity; i++) formula->operands[i].through = dtype;
}

void tl_swap_operands(tl_formula *formula, int a, int b) {
    tl_operand first = formula->operands[a];
    formula->operands[a] = formula->operands[b];
    formula->operands[b] = first;
}

static tl_status find_common_dtype(const char *roles, tl_formula *formula) {
    tl_value promoted[TL_MAX_ARITY];
    int count = 0;
    bool all_float32 = true; /* the usual case needs no look at ranks and categories */
    for (int i = 0; roles[i]; i++) {
        if (roles[i] != 'x' && roles[i] != 'k' && roles[i] != 'b') continue;
        tl_value value = promoted[count++] = formula->args[i];
        if (tl_is_tensor(value)) all_float32 &= value.tensor->layout.dtype == TL_FLOAT32;
        else all_float32 &= count > 1 && value.tag != TL_TAG_COMPLEX;
    }
    tl_dtype common = all_float32 ? TL_FLOAT32 : tl_result_dtype(promoted, count);
    TL_TRY(tl_check_promoted(common, formula->err));
    for (int i = 0; i < count && (formula->flags & TL_SAME_DTYPES); i++)
        TL_REQUIRE(formula, promoted[i].tensor->layout.dtype == promoted[0].tensor->layout.dtype,
                   "expected tensors of one dtype, got %s and %s",
                   tl_dtype_name(promoted[0].tensor->layout.dtype),
                   tl_dtype_name(promoted[i].tensor->layout.dtype));
    if ((formula->flags & TL_TO_FLOAT) && !tl_dtype_is_inexact(common)) common = TL_FLOAT32;
    formula->common = common;
    formula->result_dtype = result_dtype(formula->flags, common);
    return TL_OK;
}

static void collect_operands(const char *roles, tl_formula *formula) {
    int arity = 0;
    for (int i = 0; roles[i]; i++) {
        char role = roles[i];
        if (role == '-' || tl_is_none(formula->args[i])) continue;
        formula->operands[arity++] = (tl_operand){
            .value = formula->args[i],
            .arg = i,
            .through = role == 'c'   ? TL_BOOL
                       : role == 'p' ? tl_dtype_computed(formula->common)
                                     : formula->common,
            .must_fit = role != 'x',
            .shapes_result = role == 'x' || role == 'k' || role == 'c',
            .is_condition = role == 'c',
        };
    }
    formula->arity = arity;
    if ((formula->flags & TL_PRECISE_FACTOR) && tl_dtype_is_half(formula->common)) {
        tl_operand *factor = &formula->operands[1];
        if (!tl_is_tensor(factor->value) || tl_numel(&factor->value.tensor->layout) == 1)
            factor->through = TL_FLOAT32;
    }
}

static tl_status lay_out_result(const tl_formula *formula, tl_layout *result) {
    static const tl_layout number = {.dtype = TL_FLOAT64, .rank = 0};
    const tl_layout *layouts[TL_MAX_ARITY] = {&number};
    tl_layout converted[TL_MAX_ARITY];
    int count = 0;
    for (int i = 0; i < formula->arity; i++) {
        const tl_operand *operand = &formula->operands[i];
        if (!operand->shapes_result) continue;
        const tl_layout *own =
            tl_is_tensor(operand->value) ? &operand->value.tensor->layout : &number;
        /* PyTorch converts an operand first, so it is the dense copy that has a say. */
        if (own->rank > 0 && own->dtype != (operand->is_condition ? TL_BOOL : formula->common)) {
            TL_TRY(tl_layout_like(own, TL_PRESERVE_FORMAT, &converted[count], formula->err));
            own = &converted[count];
        }
        layouts[count++] = own;
    }
    tl_layout_assign(result, layouts[0]);
    for (int i = 1; i < count; i++)
        if (layouts[i]->rank > 0 && !tl_same_shape(result, layouts[i]))
            TL_TRY(tl_broadcast_shape(result, layouts[i], formula->err));
    if ((formula->flags & TL_LIKE_SELF) && tl_same_shape(result, layouts[0]))
        TL_TRY(tl_layout_like(layouts[0], TL_PRESERVE_FORMAT, result, formula->err));
    else if (formula->flags & TL_CONTIGUOUS) tl_set_contiguous(result);
    else tl_set_elementwise_strides(result, layouts, count);
    if (formula->flags & TL_COMPOSITE) {
        tl_layout part;
        tl_layout_assign(&part, result);
        tl_set_elementwise_strides(result, (const tl_layout *[]){&part}, 1);
    }
    result->dtype = formula->result_dtype;
    return TL_OK;
}

tl_status tl_derive_formula(const tl_elementwise_rule *rule, const tl_value *args,
                            uint64_t late_args, tl_formula *formula, tl_layout *result,
                            tl_error *err) {
    formula->args = args;
    formula->late_args = late_args;
    formula->err = err;
    formula->flags = rule->flags;
    formula->function = &rule->function;
    TL_TRY(find_common_dtype(rule->roles, formula));
    collect_operands(rule->roles, formula);
    if (rule->refine) TL_TRY(rule->refine(formula));
    if (!(formula->flags & dtype_flag(formula->common)))
        return tl_raise_for_dtype(formula, formula->common);
    if ((formula->flags & TL_KEEPS_INTEGERS) && !tl_dtype_is_inexact(formula->common))
        formula->function = NULL;
    TL_TRY(lay_out_result(formula, result));
    if (formula->flags & TL_MIRRORED) tl_swap_operands(formula, 0, 1);
    if (!formula->function) formula->arity = 1;
    return choose_kernel(formula);
}
