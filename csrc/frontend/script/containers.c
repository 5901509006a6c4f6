/* Making lists, tuples and dicts, and taking them apart. */
#include "frontend/script/compiler.h"

tl_var **tl_vars_of(tl_reader *reader, const tl_operand *operands, int count) {
    tl_var **vars = TL_READER_NEW(reader, tl_var *, count);
    for (int i = 0; vars && i < count; i++) vars[i] = operands[i].var;
    return vars;
}

tl_operand tl_construct(tl_reader *reader, const tl_type *type, const tl_operand *items,
                        int count) {
    tl_var **vars = tl_vars_of(reader, items, count);
    if (!vars) return tl_operand_of(NULL);
    const char *name = type->kind == TL_TYPE_LIST    ? "prim::ListConstruct"
                       : type->kind == TL_TYPE_TUPLE ? "prim::TupleConstruct"
                                                     : "prim::DictConstruct";
    return tl_operand_of(tl_build_call(&reader->builder, name, type, vars, count));
}

tl_operand tl_construct_tuple(tl_reader *reader, const tl_operand *items, int count) {
    const tl_type **types = TL_READER_NEW(reader, const tl_type *, count);
    for (int i = 0; types && i < count; i++) types[i] = items[i].type;
    return tl_construct(reader, tl_container_type(reader, TL_TYPE_TUPLE, types, count), items,
                        count);
}

tl_operand *tl_unpack(tl_reader *reader, tl_operand sequence, int count, const char *at) {
    const tl_type *type = sequence.type;
    bool is_tuple = type->kind == TL_TYPE_TUPLE;
    if (is_tuple ? type->count != count : type->kind != TL_TYPE_LIST && !tl_is_unknown(sequence))
        tl_reject(reader, at, "this cannot be unpacked into %d values", count);
    tl_operand *items = TL_READER_NEW(reader, tl_operand, count);
    if (!items) return NULL;
    const tl_node *maker = is_tuple ? tl_defined_by(sequence.var, "prim::TupleConstruct") : NULL;
    bool is_at_hand = maker && maker->input_count == count;
    tl_node *node = NULL;
    tl_callee unpack = tl_callee_named(is_tuple ? "prim::TupleUnpack" : "prim::ListUnpack");
    if (!is_at_hand && !tl_is_unknown(sequence))
        node = tl_build_node(&reader->builder, unpack, &sequence.var, 1);
    for (int i = 0; i < count; i++) {
        items[i] = sequence;
        if (tl_is_unknown(sequence)) continue;
        items[i].type = type->items[is_tuple ? i : 0];
        items[i].var = is_at_hand ? tl_input(maker, i)
                                  : tl_build_output(&reader->builder, node, items[i].type);
    }
    return tl_reading(reader) ? items : NULL;
}

/* The items of a list are of one type, and those of a dict of two in turn. */
static const tl_type *type_of_items(tl_reader *reader, tl_type_kind kind, const tl_operand *items,
                                    int count) {
    int period = kind == TL_TYPE_DICT ? 2 : 1;
    const tl_type *types[] = {tl_unknown_type, tl_unknown_type};
    for (int i = 0; i < count; i++)
        types[i % period] = tl_join_types(reader, types[i % period], items[i].type);
    if (count == 0) {
        types[0] = tl_simple_type(TL_TYPE_STRING);
        types[period - 1] = tl_simple_type(TL_TYPE_TENSOR);
    }
    return tl_container_type(reader, kind, types, period);
}

tl_operand tl_compile_container(tl_compiler *compiler, const tl_syntax *syntax,
                                const tl_type *hint) {
    tl_reader *reader = compiler->reader;
    tl_type_kind kind = syntax->kind == TL_SYNTAX_LIST    ? TL_TYPE_LIST
                        : syntax->kind == TL_SYNTAX_TUPLE ? TL_TYPE_TUPLE
                                                          : TL_TYPE_DICT;
    const tl_type *type = tl_alternative_of_kind(hint, kind);
    if (type && kind == TL_TYPE_TUPLE && type->count != syntax->count) type = NULL;
    tl_operand *items = TL_READER_NEW(reader, tl_operand, syntax->count);
    if (!items) return tl_operand_of(NULL);
    int count = 0;
    TL_EACH_SYNTAX(item, syntax->items) {
        const tl_type *wanted = type ? type->items[count % type->count] : NULL;
        items[count] = tl_compile_value(compiler, item, wanted);
        if (wanted && kind != TL_TYPE_TUPLE && !tl_is_subtype(items[count].type, wanted))
            tl_reject_type(reader, item->at, items[count].type, wanted);
        count++;
    }
    for (int i = 0; i < count; i++)
        if (tl_is_unknown(items[i])) return items[i];
    tl_locate(compiler, syntax->at);
    if (kind == TL_TYPE_TUPLE) return tl_construct_tuple(reader, items, count);
    tl_operand result =
        tl_construct(reader, type ? type : type_of_items(reader, kind, items, count), items, count);
    result.is_bare_list = kind == TL_TYPE_LIST && count == 0 && !type;
    return result;
}

static tl_operand tuple_item(tl_reader *reader, tl_operand tuple, tl_operand index,
                             const char *at) {
    const tl_type *type = tl_unknown_type;
    int count = tuple.type->count;
    index = tl_convert_operand(reader, index, tl_simple_type(TL_TYPE_INT), at);
    if (index.var && tl_is_constant_of(index.var, TL_TAG_INT)) {
        int64_t i = index.var->constant.i;
        if (i >= -count && i < count) type = tuple.type->items[i < 0 ? i + count : i];
        else tl_reject(reader, at, "a tuple's index is out of range");
    } else {
        for (int i = 0; i < count; i++) type = tl_join_types(reader, type, tuple.type->items[i]);
    }
    return tl_operand_of(
        TL_BUILD(&reader->builder, "prim::TupleIndex", type, tuple.var, index.var));
}

static int slice_bound(tl_reader *reader, const tl_syntax *bound, int count) {
    if (bound->kind != TL_SYNTAX_PLAIN || bound->plain.tag != TL_TAG_INT) {
        tl_reject(reader, bound->at, "expected an int");
        return 0;
    }
    int64_t i = bound->plain.i;
    return (int)(i < 0 ? TL_MAX(i + count, 0) : TL_MIN(i, count));
}

static tl_operand tuple_slice(tl_reader *reader, tl_operand tuple, const tl_syntax *slice) {
    if (tl_is_unknown(tuple)) return tuple;
    if (tuple.type->kind != TL_TYPE_TUPLE) tl_reject(reader, slice->at, "expected a tuple");
    int count = tuple.type->count;
    int start = slice_bound(reader, slice->subject, count);
    int end = slice_bound(reader, slice->other, count);
    const tl_operand *items = tl_unpack(reader, tuple, count, slice->at);
    return items ? tl_construct_tuple(reader, items + start, TL_MAX(end - start, 0))
                 : tl_operand_of(NULL);
}

tl_operand tl_compile_subscript(tl_compiler *compiler, const tl_syntax *syntax,
                                const tl_type *hint) {
    tl_reader *reader = compiler->reader;
    if (syntax->count != 1) {
        tl_reject(reader, syntax->at, "expected one index");
        return tl_operand_of(NULL);
    }
    tl_operand container = tl_compile_value(compiler, syntax->subject, NULL);
    if (syntax->items->kind == TL_SYNTAX_SLICE) {
        tl_locate(compiler, syntax->at);
        return tuple_slice(reader, container, syntax->items);
    }
    tl_operand index = tl_compile_value(compiler, syntax->items, NULL);
    tl_locate(compiler, syntax->at);
    if (container.type->kind == TL_TYPE_TUPLE)
        return tuple_item(reader, container, index, syntax->at);
    if (container.type->kind == TL_TYPE_OBJECT && hint && hint->kind == TL_TYPE_OBJECT)
        return tl_operand_of(tl_build_script_node(&reader->builder, TL_PICK_MODULE, hint,
                                                  TL_VARS(container.var, index.var)));
    return tl_apply_operator(reader, "aten::__getitem__", (tl_operand[]){container, index}, 2);
}
