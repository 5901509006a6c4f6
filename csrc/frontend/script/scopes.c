/* Variables. A name holds its own binding, and a scope keeps what its assignments have hidden. */
#include "base/alloc.h"
#include "frontend/script/compiler.h"

tl_bindings_mark tl_begin_bindings(tl_compiler *compiler) {
    tl_bindings_mark scope = {compiler->scope, compiler->shadowed_count};
    compiler->scope = ++compiler->reader->scope_count;
    return scope;
}

tl_assigned *tl_end_bindings(tl_compiler *compiler, tl_bindings_mark scope, size_t *count) {
    size_t total = compiler->shadowed_count - scope.first_shadowed;
    tl_assigned *last = count ? TL_READER_NEW(compiler->reader, tl_assigned, total) : NULL;
    for (size_t i = 0; i < total; i++) {
        const tl_assigned *before = &compiler->shadowed[scope.first_shadowed + i];
        if (last) last[i] = (tl_assigned){before->name, before->name->binding};
        before->name->binding = before->binding;
    }
    compiler->shadowed_count = scope.first_shadowed;
    compiler->scope = scope.outer;
    if (count) *count = last ? total : 0;
    return last;
}

/* PyTorch calls the values that its author did not name _0, _1 and so on. */
static bool is_temporary(const tl_name *name) {
    return name->text[0] == '_' && !name->text[1 + strspn(name->text + 1, "0123456789")];
}

void tl_bind(tl_compiler *compiler, tl_name *name, tl_operand operand) {
    if (name->binding.scope != compiler->scope) {
        bool has_room = tl_grow(&compiler->shadowed, &compiler->shadowed_capacity,
                                compiler->shadowed_count + 1, sizeof(tl_assigned));
        if (!tl_built(&compiler->reader->builder, has_room ? name : NULL)) return;
        compiler->shadowed[compiler->shadowed_count++] = (tl_assigned){name, name->binding};
    }
    operand.is_bare_list = false;
    name->binding = (tl_binding){operand, compiler, compiler->scope};
    tl_var *var = operand.var;
    if (var && !var->name && !var->is_constant && !is_temporary(name))
        var->name = tl_keep_name(compiler->reader, name);
}

tl_operand tl_look_up(tl_compiler *compiler, const tl_name *name) {
    if (name->binding.owner == compiler || name->binding.operand.function)
        return name->binding.operand;
    /* It is a variable of the function that tl_infer_fields interrupted. */
    if (!compiler->outer) return tl_operand_of(NULL);
    tl_builder *builder = &compiler->reader->builder;
    tl_operand outer = tl_look_up(compiler->outer, name);
    if (!outer.var) return tl_operand_of(NULL);
    size_t count = (size_t)compiler->graph->body->parameter_count;
    bool has_room =
        tl_grow(&compiler->captured, &compiler->captured_capacity, count + 1, sizeof(tl_var *));
    if (!tl_built(builder, has_room ? outer.var : NULL)) return tl_operand_of(NULL);
    compiler->captured[count] = outer.var;
    return tl_operand_of(
        tl_built(builder, tl_add_parameter(compiler->graph, compiler->graph->body, outer.type)));
}
