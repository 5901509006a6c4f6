/* Statements, and the bodies of functions. An assigned variable becomes a result of the branches,
 * or is carried by the loop, that it was assigned in. */
#include "base/alloc.h"
#include "base/os/numbers.h"
#include "frontend/script/compiler.h"

/* Forks within forks. Each level passes on what those inside it read. */
enum { MAX_CLOSURE_DEPTH = 32 };
/* Each `__init__` that tl_infer_fields has open may have its own blocks on the stack. */
enum { MAX_INFERENCE_DEPTH = 8 };

/* Up to a `return`, which it gives. */
static const tl_syntax *compile_statements(tl_compiler *compiler, const tl_syntax *first);

static void compile_block(tl_compiler *compiler, const tl_syntax *first) {
    tl_definition *unfinished = compiler->unfinished;
    compiler->unfinished = NULL; /* a field begins outside every block */
    const tl_syntax *early = compile_statements(compiler, first);
    compiler->unfinished = unfinished;
    if (early) tl_reject(compiler->reader, early->at, "a function can return only at its end");
}

static tl_operand compile_as(tl_compiler *compiler, const tl_syntax *syntax, const tl_type *type) {
    tl_operand value = tl_compile_value(compiler, syntax, type);
    return tl_convert_operand(compiler->reader, value, type, syntax->at);
}

/* Assignments. */

static void assign_field(tl_compiler *compiler, const tl_syntax *target, const tl_syntax *source) {
    tl_reader *reader = compiler->reader;
    tl_operand object = tl_compile_value(compiler, target->subject, NULL);
    if (tl_is_unknown(object)) return;
    tl_definition *class = tl_definition_of(object.type);
    const tl_field *field = class ? tl_find_field(reader, class, target->name->text) : NULL;
    if (!field && (!class || class != compiler->unfinished)) {
        tl_reject(reader, target->at, "there is no field '%s' to assign", target->name->text);
        return;
    }
    const char *name = tl_keep_name(reader, target->name);
    tl_operand value = field ? compile_as(compiler, source, field->type)
                             : tl_compile_value(compiler, source, NULL);
    if (!field && tl_reading(reader)) tl_add_field(reader, class, name, value.type);
    tl_locate(compiler, target->at);
    tl_build_field_write(&reader->builder, object.var, name, value.var);
}

static void assign_name(tl_compiler *compiler, const tl_syntax *target, tl_operand value) {
    if (target->kind == TL_SYNTAX_NAME) tl_bind(compiler, target->name, value);
    else tl_reject(compiler->reader, target->at, "this cannot be assigned");
}

/* The whole right side comes first, so that `a, b = b, a` swaps. */
static void assign_names(tl_compiler *compiler, const tl_syntax *targets, const tl_syntax *source) {
    tl_operand sequence = tl_compile_value(compiler, source, NULL);
    tl_locate(compiler, targets->at);
    const tl_operand *item = tl_unpack(compiler->reader, sequence, targets->count, targets->at);
    if (!item) return;
    tl_node *maker = tl_defined_by(sequence.var, "prim::TupleConstruct");
    if (maker && source->kind == TL_SYNTAX_TUPLE && !tl_is_unknown(sequence)) tl_remove_node(maker);
    TL_EACH_SYNTAX(target, targets->items) assign_name(compiler, target, *item++);
}

static void compile_assignment(tl_compiler *compiler, const tl_syntax *assignment) {
    const tl_syntax *target = assignment->items, *source = assignment->subject;
    if (!source) {
        tl_reject(compiler->reader, assignment->at, "expected '='");
    } else if (target->kind == TL_SYNTAX_ATTRIBUTE) {
        assign_field(compiler, target, source);
    } else if (target->kind == TL_SYNTAX_TUPLE) {
        assign_names(compiler, target, source);
    } else if (assignment->other) {
        const tl_type *type = tl_annotated_type(compiler->reader, assignment->other);
        assign_name(compiler, target,
                    (tl_operand){compile_as(compiler, source, type).var, .type = type});
    } else {
        assign_name(compiler, target, tl_compile_operand(compiler, source, NULL));
    }
}

/* Branches and loops. */

static bool holds_value(const tl_compiler *compiler, const tl_binding *binding) {
    return binding->owner == compiler && binding->operand.var;
}

/* PyTorch prints an assignment for each variable that passes through each level of nesting. Code
 * that does not could make a graph far larger than its text. */
static void count_passage(tl_compiler *compiler, const char *at) {
    if (++compiler->file->passage_count > compiler->file->length)
        tl_reject(compiler->reader, at, "too many variables pass through nested blocks");
}

static void add_result(tl_builder *builder, tl_node *node, int block, tl_var *result) {
    tl_enter_block(builder, node, block);
    tl_leave_block(builder, &result, 1);
}

static void merge(tl_compiler *compiler, const tl_syntax *statement, tl_node *node, tl_name *name,
                  const tl_binding *if_true, const tl_binding *if_false) {
    if (!holds_value(compiler, if_true) || !holds_value(compiler, if_false)) return;
    tl_builder *builder = &compiler->reader->builder;
    count_passage(compiler, statement->at);
    add_result(builder, node, 0, if_true->operand.var);
    add_result(builder, node, 1, if_false->operand.var);
    const tl_type *type =
        tl_join_types(compiler->reader, if_true->operand.type, if_false->operand.type);
    tl_bind(compiler, name, tl_operand_of(tl_build_output(builder, node, type)));
}

static tl_assigned *compile_branch(tl_compiler *compiler, tl_node *node, int which,
                                   const tl_syntax *first, size_t *count) {
    tl_enter_block(&compiler->reader->builder, node, which);
    tl_bindings_mark scope = tl_begin_bindings(compiler);
    compile_block(compiler, first);
    tl_leave_block(&compiler->reader->builder, NULL, 0);
    return tl_end_bindings(compiler, scope, count);
}

static void compile_if(tl_compiler *compiler, const tl_syntax *statement) {
    const tl_syntax *test = statement->subject;
    /* The other branch need not even be well typed. */
    if (test->kind == TL_SYNTAX_PLAIN && test->plain.tag == TL_TAG_BOOL) {
        compile_block(compiler, test->plain.i ? statement->items : statement->other);
        return;
    }
    tl_var *condition = compile_as(compiler, test, tl_simple_type(TL_TYPE_BOOL)).var;
    tl_locate(compiler, statement->at);
    tl_node *node = tl_build_control(&compiler->reader->builder, TL_NODE_IF, &condition, 1);
    size_t true_count, false_count;
    const tl_assigned *if_true = compile_branch(compiler, node, 0, statement->items, &true_count);
    const tl_assigned *if_false = compile_branch(compiler, node, 1, statement->other, &false_count);
    for (size_t i = 0; i < false_count; i++) if_false[i].name->in_other = &if_false[i].binding;
    for (size_t i = 0; i < true_count; i++) {
        tl_name *name = if_true[i].name;
        merge(compiler, statement, node, name, &if_true[i].binding,
              name->in_other ? name->in_other : &name->binding);
        name->in_other = NULL;
    }
    for (size_t i = 0; i < false_count; i++) {
        tl_name *name = if_false[i].name;
        if (name->in_other) merge(compiler, statement, node, name, &name->binding, name->in_other);
        name->in_other = NULL;
    }
}

/* A variable from before the loop becomes a parameter of its body, and keeps its type. */
static void carry(tl_compiler *compiler, tl_node *loop, tl_name *name, const char *at) {
    tl_builder *builder = &compiler->reader->builder;
    if (!holds_value(compiler, &name->binding) || name->binding.scope == compiler->scope) return;
    count_passage(compiler, at);
    tl_operand before = name->binding.operand;
    if (!tl_built(builder, tl_add_input(compiler->graph, loop, before.var) ? loop : NULL)) return;
    tl_bind(compiler, name, tl_operand_of(tl_build_parameter(builder, before.type)));
}

static void carry_assigned(tl_compiler *compiler, tl_node *loop, const tl_syntax *first) {
    TL_EACH_SYNTAX(statement, first) {
        tl_syntax_kind kind = statement->kind;
        if (kind == TL_SYNTAX_ASSIGN) {
            const tl_syntax *targets = statement->items;
            TL_EACH_SYNTAX(target, targets->kind == TL_SYNTAX_TUPLE ? targets->items : targets)
            if (target->kind == TL_SYNTAX_NAME) carry(compiler, loop, target->name, target->at);
        } else if (kind >= TL_SYNTAX_IF && kind <= TL_SYNTAX_WITH) {
            if (statement->name) carry(compiler, loop, statement->name, statement->at);
            carry_assigned(compiler, loop, statement->items);
            carry_assigned(compiler, loop, statement->other);
        }
    }
}

static void compile_loop(tl_compiler *compiler, const tl_syntax *statement) {
    tl_reader *reader = compiler->reader;
    tl_builder *builder = &reader->builder;
    const tl_type *integer = tl_simple_type(TL_TYPE_INT), *boolean = tl_simple_type(TL_TYPE_BOOL);
    bool is_counted = statement->kind == TL_SYNTAX_FOR;
    tl_var *given = compile_as(compiler, statement->subject, is_counted ? integer : boolean).var;
    tl_var *most_trips = is_counted ? given : tl_build_int(builder, INT64_MAX);
    tl_var *condition = is_counted ? tl_build_bool(builder, true) : given;
    tl_locate(compiler, statement->at);
    tl_node *loop = tl_build_control(builder, TL_NODE_LOOP, TL_VARS(most_trips, condition));
    tl_enter_block(builder, loop, 0);
    tl_var *trip = tl_build_parameter(builder, integer);
    if (!trip) return;

    /* The carried variables are the first that the scope assigns, in the order of the parameters.
     */
    tl_bindings_mark scope = tl_begin_bindings(compiler);
    carry_assigned(compiler, loop, statement->items);
    if (is_counted) tl_bind(compiler, statement->name, tl_operand_of(trip));
    compile_block(compiler, statement->items);
    if (!is_counted) condition = compile_as(compiler, statement->subject, boolean).var;
    tl_build_results(builder, &condition, 1);
    size_t count;
    const tl_assigned *last = tl_end_bindings(compiler, scope, &count);
    for (int i = 0; i < loop->input_count - 2 && tl_reading(reader); i++) {
        const tl_type *type = loop->blocks[0]->parameters[i + 1]->type;
        tl_operand next = last[i].binding.operand;
        if (!next.var) tl_reject(reader, statement->at, "a loop cannot carry a function");
        tl_build_results(builder,
                         TL_VARS(tl_convert_operand(reader, next, type, statement->at).var));
        tl_bind(compiler, last[i].name, tl_operand_of(tl_build_output(builder, loop, type)));
    }
    tl_leave_block(builder, NULL, 0);
}

static void compile_with(tl_compiler *compiler, const tl_syntax *statement) {
    tl_reader *reader = compiler->reader;
    tl_operand manager = tl_compile_value(compiler, statement->subject, NULL), entered = manager;
    tl_definition *class = tl_definition_of(manager.type);
    tl_locate(compiler, statement->at);
    if (!tl_is_unknown(manager)) {
        const tl_definition *enter =
            class ? tl_find_member_function(reader, class, "__enter__") : NULL;
        if (!enter || !tl_find_member_function(reader, class, "__exit__")) {
            tl_reject(reader, statement->at, "`with` needs an object with __enter__ and __exit__");
            return;
        }
        entered = tl_operand_of(tl_build_script_node(
            &reader->builder, TL_ENTER_WITH, enter->function->result_type, &manager.var, 1));
    }
    if (statement->name) tl_bind(compiler, statement->name, entered);
    compile_block(compiler, statement->items);
    tl_locate(compiler, statement->at);
    if (!tl_is_unknown(manager))
        tl_build_script_node(&reader->builder, TL_EXIT_WITH, NULL, &manager.var, 1);
}

/* Functions. */

/* Compiles `def` into the function's graph. With no annotation, its result decides its type. */
static void compile_body(tl_compiler *compiler, const tl_syntax *def, tl_function *function) {
    tl_builder *builder = &compiler->reader->builder;
    tl_builder outer = *builder;
    if (!tl_reading(compiler->reader)) return;
    compiler->graph = function->graph;
    *builder = tl_builder_for(outer.script, function->graph, outer.err);
    tl_bindings_mark scope = tl_begin_bindings(compiler);
    const tl_argument *argument = function->arguments;
    TL_EACH_SYNTAX(parameter, def->other)
    tl_bind(compiler, parameter->name,
            tl_operand_of(tl_build_parameter(builder, argument++->type)));
    const tl_syntax *last = compile_statements(compiler, def->items);
    tl_operand result = last && last->subject
                            ? tl_compile_value(compiler, last->subject, function->result_type)
                            : tl_operand_of(tl_build_none(builder));
    result = tl_convert_operand(compiler->reader, result, function->result_type,
                                last ? last->at : def->at);
    if (compiler->outer) function->result_type = result.type;
    tl_build_results(builder, &result.var, 1);
    tl_end_bindings(compiler, scope, NULL);
    tl_free(compiler->shadowed);
    outer.status = builder->status;
    *builder = outer;
}

static void compile_closure(tl_compiler *compiler, const tl_syntax *def) {
    tl_reader *reader = compiler->reader;
    tl_script *script = reader->builder.script;
    int depth = 0;
    for (const tl_compiler *around = compiler; around; around = around->outer) depth++;
    if (depth > MAX_CLOSURE_DEPTH) tl_reject(reader, def->at, "forks nest too deeply");
    if (def->count) tl_reject(reader, def->at, "a closure takes no arguments");
    char name[sizeof "closure " + 20];
    tl_format(name, sizeof name, "closure %zu", ++reader->scope_count);
    tl_function *function = tl_built(&reader->builder, tl_add_function(script, NULL, name));
    if (!function) return;

    tl_compiler inner = {reader, compiler->file, .outer = compiler};
    compile_body(&inner, def, function);
    int count = function->graph->body->parameter_count;
    tl_closure *closure = TL_READER_NEW(reader, tl_closure, 1);
    tl_var **captured = TL_READER_NEW(reader, tl_var *, count);
    if (tl_built(&reader->builder,
                 tl_reserve_arguments(script, function, count) ? captured : NULL)) {
        for (int i = 0; i < count; i++) captured[i] = inner.captured[i];
        *closure = (tl_closure){function, captured, count};
        tl_bind(compiler, def->name, (tl_operand){.type = tl_unknown_type, .closure = closure});
    }
    tl_free(inner.captured);
}

static const tl_syntax *compile_statements(tl_compiler *compiler, const tl_syntax *first) {
    TL_EACH_SYNTAX(statement, first) {
        if (!tl_reading(compiler->reader)) break;
        switch (statement->kind) {
        case TL_SYNTAX_RETURN: return statement;
        case TL_SYNTAX_ASSIGN: compile_assignment(compiler, statement); break;
        case TL_SYNTAX_IF: compile_if(compiler, statement); break;
        case TL_SYNTAX_FOR:
        case TL_SYNTAX_WHILE: compile_loop(compiler, statement); break;
        case TL_SYNTAX_WITH: compile_with(compiler, statement); break;
        case TL_SYNTAX_DEF: compile_closure(compiler, statement); break;
        default: tl_compile_value(compiler, statement, NULL);
        }
    }
    return NULL;
}

static void compile_function(tl_reader *reader, tl_definition *function,
                             tl_definition *unfinished) {
    bool is_hook = function->is_detached && !tl_name_is(function->syntax->name, "__setstate__");
    tl_compiler compiler = {reader, function->file, .upgrades = function->owner && !is_hook,
                            .unfinished = unfinished};
    function->is_compiled = true;
    compile_body(&compiler, function->syntax, function->function);
}

void tl_infer_fields(tl_reader *reader, tl_definition *initializer) {
    if (++reader->inference_depth > MAX_INFERENCE_DEPTH)
        tl_reject(reader, initializer->syntax->at,
                  "classes that declare no fields nest more than %d deep", MAX_INFERENCE_DEPTH);
    if (tl_declare_function(reader, initializer))
        compile_function(reader, initializer, initializer->owner);
    reader->inference_depth--;
}

void tl_compile_pending(tl_reader *reader) {
    while (reader->pending && tl_reading(reader)) {
        tl_definition *next = reader->pending;
        reader->pending = next->next_pending;
        if (next->kind != TL_DEFINES_FUNCTION) tl_read_members(reader, next);
        else if (!next->is_compiled) compile_function(reader, next, NULL);
    }
}
