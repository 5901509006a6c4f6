/* Literals, names and attributes. */
#include "frontend/script/compiler.h"
#include "frontend/script/places.h"

void tl_locate(tl_compiler *compiler, const char *at) {
    compiler->reader->builder.source = tl_source_at(compiler->reader, compiler->file, at);
}

/* Such as `__torch__.Colour.RED.value`. It writes over `path`. */
static bool looks_into_enum_member(tl_reader *reader, const tl_syntax *syntax,
                                   char path[TL_MAX_PATH_LENGTH]) {
    const tl_type *type;
    return syntax->kind == TL_SYNTAX_ATTRIBUTE &&
           (tl_name_is(syntax->name, "name") || tl_name_is(syntax->name, "value")) &&
           tl_spell_path(syntax->subject, path) && tl_find_named_constant(reader, path, &type);
}

bool tl_spell_global(tl_reader *reader, const tl_syntax *syntax, char path[TL_MAX_PATH_LENGTH]) {
    const tl_syntax *root = syntax;
    int dots = 0;
    for (; root->kind == TL_SYNTAX_ATTRIBUTE; root = root->subject) dots++;
    if (root->kind != TL_SYNTAX_NAME || root->name->binding.owner) return false;
    if (dots > 1 && tl_name_is(root->name, "CONSTANTS")) return false;
    return !looks_into_enum_member(reader, syntax, path) && tl_spell_path(syntax, path);
}

static tl_operand constant(tl_reader *reader, tl_value value, const tl_type *type) {
    return tl_operand_of(tl_build_constant(&reader->builder, value, type));
}

static tl_operand compile_literal(tl_reader *reader, const tl_syntax *literal) {
    tl_value value = tl_evaluate_literal(reader, literal);
    tl_operand result = constant(reader, value, NULL);
    tl_release(value);
    return result;
}

/* A parent calls the hooks of a child as functions, by the name of its class and their own. */
static tl_definition *find_function(tl_reader *reader, char *path) {
    tl_definition *found = tl_find_definition(reader, path);
    char *dot = strrchr(path, '.');
    if (found || !dot) return found && found->kind == TL_DEFINES_FUNCTION ? found : NULL;
    *dot = '\0';
    tl_definition *class = tl_find_definition(reader, path);
    *dot = '.';
    return class ? tl_find_member_function(reader, class, dot + 1) : NULL;
}

static tl_operand compile_global(tl_compiler *compiler, char *path, const char *at) {
    tl_reader *reader = compiler->reader;
    const tl_type *type;
    const tl_value *value = tl_find_named_constant(reader, path, &type);
    if (value) {
        tl_locate(compiler, at);
        return constant(reader, *value, type);
    }
    tl_definition *function = find_function(reader, path);
    if (!function) tl_reject(reader, at, "%s is not defined", path);
    return (tl_operand){.type = tl_unknown_type, .function = function};
}

static tl_operand read_enum(tl_reader *reader, tl_operand member, const tl_definition *class,
                            const char *name) {
    if (!strcmp(name, "name")) return tl_apply_operator(reader, "prim::EnumName", &member, 1);
    const tl_type *type = class->value_type ? class->value_type : tl_simple_type(TL_TYPE_ANY);
    return tl_operand_of(TL_BUILD(&reader->builder, "prim::EnumValue", type, member.var));
}

tl_operand tl_compile_field(tl_compiler *compiler, tl_operand object, const char *name,
                            const char *at) {
    tl_reader *reader = compiler->reader;
    if (tl_is_unknown(object)) return object;
    tl_locate(compiler, at);
    tl_definition *class = tl_definition_of(object.type);
    if (class && class->kind == TL_DEFINES_NATIVE)
        return tl_call_unknown(reader, class->name, NULL, &(tl_actuals){1, 1, &object, NULL});
    const tl_field *field = class ? tl_find_field(reader, class, name) : NULL;
    if (field)
        return tl_operand_of(tl_build_field_read(&reader->builder, object.var, name, field->type));
    if (class && object.type->kind == TL_TYPE_ENUM &&
        (!strcmp(name, "name") || !strcmp(name, "value")))
        return read_enum(reader, object, class, name);
    const tl_value *value = class ? tl_find_class_constant(reader, class, name) : NULL;
    if (value) return constant(reader, *value, tl_type_of_value(reader, *value));
    tl_reject(reader, at, "%s has no attribute '%s'", class ? class->name : "this value", name);
    return tl_operand_of(NULL);
}

/* Apart, so that its buffer is not on the stack at every level of an expression. */
static __attribute__((noinline)) bool compile_path(tl_compiler *compiler, const tl_syntax *syntax,
                                                   tl_operand *result) {
    char path[TL_MAX_PATH_LENGTH];
    if (!tl_spell_global(compiler->reader, syntax, path)) return false;
    *result = compile_global(compiler, path, syntax->at);
    return true;
}

tl_operand tl_compile_operand(tl_compiler *compiler, const tl_syntax *syntax, const tl_type *hint) {
    tl_operand result = tl_operand_of(NULL);
    if (!tl_reading(compiler->reader)) return result;
    switch (syntax->kind) {
    case TL_SYNTAX_PLAIN:
    case TL_SYNTAX_COMPLEX:
    case TL_SYNTAX_STRING: return compile_literal(compiler->reader, syntax);
    case TL_SYNTAX_NAME:
        if (syntax->name->binding.owner) return tl_look_up(compiler, syntax->name);
        tl_reject(compiler->reader, syntax->at, "%s is not defined", syntax->name->text);
        return result;
    case TL_SYNTAX_ATTRIBUTE:
        if (compile_path(compiler, syntax, &result)) return result;
        return tl_compile_field(compiler, tl_compile_value(compiler, syntax->subject, NULL),
                                syntax->name->text, syntax->at);
    case TL_SYNTAX_CALL: return tl_compile_call(compiler, syntax, hint);
    case TL_SYNTAX_SUBSCRIPT: return tl_compile_subscript(compiler, syntax, hint);
    case TL_SYNTAX_TUPLE:
    case TL_SYNTAX_LIST:
    case TL_SYNTAX_DICT: return tl_compile_container(compiler, syntax, hint);
    default: tl_reject(compiler->reader, syntax->at, "expected an expression"); return result;
    }
}

tl_operand tl_compile_value(tl_compiler *compiler, const tl_syntax *syntax, const tl_type *hint) {
    tl_operand operand = tl_compile_operand(compiler, syntax, hint);
    if (!operand.var) tl_reject(compiler->reader, syntax->at, "expected a value");
    return operand;
}
