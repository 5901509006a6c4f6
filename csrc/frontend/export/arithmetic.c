/* Python's functions on numbers, which compute sizes in a graph and conditions in its guards. */
#include "frontend/export/importer.h"

typedef enum result_rule { WIDER, ALWAYS_BOOL, ALWAYS_INT, ALWAYS_FLOAT } result_rule;

typedef struct function_family {
    const char *names; /* without a leading "sym_" */
    const char *row;   /* without its overload; NULL for "aten::" and the name */
    int operand_count;
    result_rule result;
} function_family;

static const function_family families[] = {
    {"add sub mul floordiv", NULL, 2, WIDER},
    {"mod", "aten::remainder", 2, WIDER},
    {"max", "prim::max", 2, WIDER},
    {"min", "prim::min", 2, WIDER},
    {"truediv", "aten::div", 2, ALWAYS_FLOAT},
    {"pow", NULL, 2, ALWAYS_FLOAT},
    {"eq ne lt le gt ge", NULL, 2, ALWAYS_BOOL},
    {"lshift", "aten::__lshift__", 2, ALWAYS_INT},
    {"rshift", "aten::__rshift__", 2, ALWAYS_INT},
    {"and_", "aten::__and__", 2, WIDER},
    {"or_", "aten::__or__", 2, WIDER},
    {"xor", "aten::__xor__", 2, WIDER},
    {"neg", NULL, 1, WIDER},
    {"abs", "prim::abs", 1, WIDER},
    {"floor ceil", NULL, 1, ALWAYS_INT},
    {"sqrt exp log sin cos tan sinh cosh tanh asin acos atan", NULL, 1, ALWAYS_FLOAT},
    {"isnan isinf isfinite", NULL, 1, ALWAYS_BOOL},
};

static bool is_float(const tl_var *var) { return var->type->kind == TL_TYPE_FLOAT; }
static bool is_bool(const tl_var *var) { return var->type->kind == TL_TYPE_BOOL; }

static tl_var *as_float(tl_importer *in, tl_var *number) {
    if (!number || is_float(number)) return number;
    return TL_BUILD(&in->builder, "Float.Scalar", TL_FLOAT_TYPE, number);
}

static tl_var *as_int(tl_importer *in, tl_var *number) {
    if (!number || number->type->kind == TL_TYPE_INT) return number;
    return TL_BUILD(&in->builder, is_bool(number) ? "Int.bool" : "Int.float", TL_INT_TYPE, number);
}

static tl_var *as_bool(tl_importer *in, tl_var *number) {
    if (is_bool(number)) return number;
    return TL_BUILD(&in->builder, is_float(number) ? "Bool.float" : "Bool.int", TL_BOOL_TYPE,
                    number);
}

/* Both operands become floats if either is one, as in Python for every size that a double holds. */
static tl_var *call_family(tl_importer *in, const function_family *family, const char *name,
                           tl_var *const *operands) {
    tl_var *a = operands[0], *b = operands[family->operand_count - 1];
    const char *row = family->row ? family->row : tl_import_text(in, "aten::%s", name);
    bool are_floats = is_float(a) || is_float(b) || tl_text_after(name, "is");
    bool are_bools = is_bool(a) && is_bool(b) && tl_is_listed(name, "and_ or_ xor");
    row = tl_import_text(in, "%s.%s", row, are_floats ? "float" : are_bools ? "bool" : "int");
    if (!tl_find_operator(row)) return NULL;
    tl_var *inputs[2];
    for (int i = 0; i < family->operand_count; i++)
        inputs[i] = are_floats  ? as_float(in, operands[i])
                    : are_bools ? operands[i]
                                : as_int(in, operands[i]);
    const tl_type *const types[] = {[WIDER] = are_floats  ? TL_FLOAT_TYPE
                                              : are_bools ? TL_BOOL_TYPE
                                                          : TL_INT_TYPE,
                                    [ALWAYS_BOOL] = TL_BOOL_TYPE,
                                    [ALWAYS_INT] = TL_INT_TYPE,
                                    [ALWAYS_FLOAT] = TL_FLOAT_TYPE};
    return tl_build_call(&in->builder, row, types[family->result], inputs, family->operand_count);
}

static tl_var *choose(tl_importer *in, tl_var *const *operands) {
    tl_builder *builder = &in->builder;
    tl_node *choice = tl_build_control(builder, TL_NODE_IF, TL_VARS(as_bool(in, operands[0])));
    bool are_floats = is_float(operands[1]) || is_float(operands[2]);
    for (int way = 0; way < 2; way++) {
        tl_enter_block(builder, choice, way);
        tl_leave_block(builder,
                       TL_VARS(are_floats ? as_float(in, operands[1 + way]) : operands[1 + way]));
    }
    return tl_build_output(builder, choice, are_floats ? TL_FLOAT_TYPE : operands[1]->type);
}

static tl_var *call_on_one(tl_importer *in, const char *name, tl_var *x) {
    tl_builder *builder = &in->builder;
    if (tl_text_is(name, "pos")) return x;
    if (tl_text_is(name, "float")) return as_float(in, x);
    if (tl_text_is(name, "bool")) return as_bool(in, x);
    if (tl_is_listed(name, "int trunc cast_symbool_to_symint_guardless")) return as_int(in, x);
    if (tl_is_listed(name, "not not_"))
        return TL_BUILD(builder, "__not__", TL_BOOL_TYPE, as_bool(in, x));
    if (tl_text_is(name, "log2"))
        return TL_BUILD(builder, "tl::log2", TL_FLOAT_TYPE, as_float(in, x));
    if (!tl_text_is(name, "round")) return NULL;
    return as_int(in, is_float(x) ? TL_BUILD(builder, "round.float", TL_FLOAT_TYPE, x) : x);
}

tl_var *tl_import_arithmetic(tl_importer *in, const char *function, tl_var *const *operands,
                             int count) {
    if (count == 2 && tl_text_is(function, "round") && operands[1] &&
        tl_is_constant_of(operands[1], TL_TAG_NONE))
        count = 1;
    for (int i = 0; i < count; i++)
        if (!operands[i] || operands[i]->type->kind < TL_TYPE_BOOL ||
            operands[i]->type->kind > TL_TYPE_FLOAT)
            return NULL;
    const char *name = tl_text_after(function + (*function == '_'), "sym_");
    if (!name) name = function;
    if (tl_is_listed(name, "sum max min") && count > 0 && (count != 2 || *name == 's')) {
        tl_var *result = operands[0];
        for (int i = 1; i < count; i++)
            result =
                tl_import_arithmetic(in, *name == 's' ? "add" : name, TL_VARS(result, operands[i]));
        return result;
    }
    if (tl_text_is(name, "IsNonOverlappingAndDenseIndicator"))
        return TL_BUILD(&in->builder, "tl::is_dense", TL_INT_TYPE,
                        tl_import_list(in, TL_INT_TYPE, (tl_vars){count, (tl_var **)operands}));
    if (count == 3 && tl_text_is(name, "ite")) return choose(in, operands);
    bool is_whole_power = count == 2 && tl_text_is(name, "pow") && !is_float(operands[0]) &&
                          !is_float(operands[1]) &&
                          !(operands[1]->is_constant && operands[1]->constant.i < 0);
    if (is_whole_power)
        return tl_build_call(&in->builder, "tl::whole_power", TL_INT_TYPE, operands, count);
    for (size_t i = 0; i < TL_COUNT_OF(families); i++)
        if (count == families[i].operand_count && tl_is_listed(name, families[i].names))
            return call_family(in, &families[i], name, operands);
    return count == 1 ? call_on_one(in, name, operands[0]) : NULL;
}
