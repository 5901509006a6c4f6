#include "frontend/builder.h"

#include "frontend/advice.h"
#include "values/scalar.h"

void *tl_built(tl_builder *builder, void *pointer) {
    if (!pointer) tl_builder_fail(builder, TL_ERR_MEMORY, "out of memory");
    return builder->status == TL_OK ? pointer : NULL;
}

bool tl_builder_note(tl_builder *builder, tl_status status) {
    if (builder->status == TL_OK) builder->status = status;
    return builder->status == TL_OK;
}

/* Whether to go on. A NULL with no failure behind it is a front end's own failed allocation. */
static bool has(tl_builder *builder, const void *pointer) {
    return tl_built(builder, (void *)pointer) != NULL;
}

static bool has_all(tl_builder *builder, tl_var *const *vars, int count) {
    for (int i = 0; i < count; i++)
        if (!has(builder, vars[i])) return false;
    return builder->status == TL_OK;
}

static const char *kept_text(tl_builder *builder, const char *text, size_t length) {
    return tl_built(builder, tl_arena_string(&builder->script->arena, text, length));
}

/* Constants. */

static tl_var *frozen_constant(tl_builder *builder, tl_value value, const tl_type *type) {
    type = tl_type_of_constant(value, type);
    return has(builder, type) ? tl_built(builder, tl_constant_new(builder->graph, value, type))
                              : NULL;
}

/* Takes `value`, which `status` says was made. */
static tl_var *new_constant(tl_builder *builder, tl_status status, tl_value value) {
    tl_var *var = tl_builder_note(builder, status) ? frozen_constant(builder, value, NULL) : NULL;
    if (status == TL_OK) tl_release(value);
    return var;
}

static bool may_hold_writable(const tl_type *type) {
    for (int i = 0; i < type->count; i++)
        if (may_hold_writable(type->items[i])) return true;
    return type->kind == TL_TYPE_TENSOR || type->kind == TL_TYPE_OBJECT ||
           type->kind == TL_TYPE_ANY;
}

tl_var *tl_build_constant(tl_builder *builder, tl_value value, const tl_type *type) {
    bool is_plain = !tl_is_counted(value) || (tl_is_tensor(value) && value.tensor->wrapped_number);
    if (!tl_is_refused_value(value) || !type) type = tl_type_of_constant(value, type);
    if (!has(builder, type)) return NULL;
    if (is_plain || (!may_hold_writable(type) && !tl_is_refused_value(value)))
        return frozen_constant(builder, value, type);
    tl_list *constants = builder->script->constants.list;
    tl_var *index = tl_build_int(builder, constants->count);
    if (!index ||
        !tl_builder_note(builder, tl_list_append(constants, tl_retain(value), builder->err)))
        return NULL;
    return tl_build_script_node(builder, TL_STORED_CONSTANT, type, &index, 1);
}

tl_var *tl_build_none(tl_builder *builder) { return frozen_constant(builder, tl_none(), NULL); }

tl_var *tl_build_bool(tl_builder *builder, bool b) {
    return frozen_constant(builder, tl_bool(b), NULL);
}

tl_var *tl_build_int(tl_builder *builder, int64_t i) {
    return frozen_constant(builder, tl_int(i), NULL);
}

tl_var *tl_build_string(tl_builder *builder, const char *text) {
    if (!has(builder, text)) return NULL;
    tl_value string = tl_none();
    tl_status status = tl_string_new(text, (int64_t)strlen(text), &string, builder->err);
    return new_constant(builder, status, string);
}

tl_var *tl_build_wrapped_number(tl_builder *builder, tl_value number) {
    if (builder->status != TL_OK) return NULL;
    tl_tensor *tensor = NULL;
    tl_status status =
        tl_tensor_new(&(tl_layout){.dtype = tl_number_dtype(number)}, &tensor, builder->err);
    if (status == TL_OK) {
        tensor->wrapped_number = true;
        tl_store_number(tensor->layout.dtype, tensor->data, number);
    }
    return new_constant(builder, status, tl_tensor_value(tensor));
}

tl_var *tl_build_undefined(tl_builder *builder, const tl_type *type) {
    return has(builder, type) ? tl_built(builder, tl_undefined_new(builder->graph, type)) : NULL;
}

/* Nodes. */

static tl_node *append(tl_builder *builder, tl_node_kind kind, tl_var *const *inputs, int count) {
    if (!has_all(builder, inputs, count)) return NULL;
    tl_node *node = tl_built(builder, tl_node_new(builder->graph, kind, inputs, count));
    if (!node) return NULL;
    node->source = builder->source;
    tl_insert_before(node, builder->block->yield);
    return node;
}

tl_var *tl_build_output(tl_builder *builder, tl_node *node, const tl_type *type) {
    if (!has(builder, node) || !has(builder, type)) return NULL;
    return tl_built(builder, tl_add_output(builder->graph, node, type));
}

tl_node *tl_build_node(tl_builder *builder, tl_callee callee, tl_var *const *inputs, int count) {
    tl_node *node = append(builder, TL_NODE_CALL, inputs, count);
    if (node) node->callee = callee;
    return node;
}

/* PyTorch registers the built-in abs() of a tensor as an operator of its own. Old releases of
 * torchaudio let PyTorch infer schemas from C++, which leaves out what is written. */
static const char *true_schema(const char *schema) {
    static const struct {
        const char *start, *meaning;
    } misleading[] = {
        {"prim::abs(Tensor ", "aten::abs(Tensor self) -> Tensor"},
        {"torchaudio::_lfilter_core_loop(Tensor _0,",
         "torchaudio::_lfilter_core_loop(Tensor x, Tensor a, Tensor(a!) y) -> ()"},
        {"torchaudio::_overdrive_core_loop(Tensor _0,",
         "torchaudio::_overdrive_core_loop(Tensor x, Tensor t, Tensor(a!) i, Tensor(b!) o, Tensor(c!) y) -> ()"},
    };
    for (size_t i = 0; i < TL_COUNT_OF(misleading); i++)
        if (strncmp(schema, misleading[i].start, strlen(misleading[i].start)) == 0)
            return misleading[i].meaning;
    return schema;
}

/* Its operator is NULL if we lack it. */
static const tl_callee *callee_for_schema(tl_builder *builder, const char *schema) {
    tl_script *script = builder->script;
    tl_callee *callee = tl_map_find_name(&script->callees_by_schema, schema);
    if (callee) return callee;
    callee = tl_built(builder, TL_ARENA_NEW(&script->scratch, tl_callee, 1));
    if (!callee) return NULL;
    tl_status status = tl_resolve_schema(true_schema(schema), callee, builder->err);
    if (status == TL_ERR_UNSUPPORTED) callee->op = NULL;
    else if (!tl_builder_note(builder, status)) return NULL;
    bool is_kept = tl_map_set_name(&script->callees_by_schema, &script->scratch, schema, callee);
    return tl_built(builder, is_kept ? callee : NULL);
}

tl_node *tl_build_schema(tl_builder *builder, const char *schema, tl_var *const *inputs,
                         int count) {
    const tl_callee *callee = has(builder, schema) ? callee_for_schema(builder, schema) : NULL;
    if (!callee) return NULL;
    if (callee->op) return tl_build_node(builder, *callee, inputs, count);
    tl_node *node = append(builder, TL_NODE_UNSUPPORTED, inputs, count);
    const char *label = node ? kept_text(builder, schema, strcspn(schema, "(")) : NULL;
    if (!label) return NULL;
    node->label = label;
    node->advice = tl_advice_for(label);
    return node;
}

static tl_var *result_of(tl_builder *builder, tl_node *node, const tl_type *type) {
    return type ? tl_build_output(builder, node, type) : NULL;
}

tl_var *tl_build_call(tl_builder *builder, const char *name, const tl_type *type,
                      tl_var *const *inputs, int count) {
    tl_callee callee;
    if (!tl_find_callee(name, &callee))
        tl_builder_fail(builder, TL_ERR_INTERNAL, "no operator is named %s", name);
    return result_of(builder, tl_build_node(builder, callee, inputs, count), type);
}

tl_node *tl_build_unsupported(tl_builder *builder, const char *label, const char *advice,
                              tl_var *const *inputs, int count) {
    tl_node *node =
        has(builder, label) ? append(builder, TL_NODE_UNSUPPORTED, inputs, count) : NULL;
    if (!node) return NULL;
    node->label = kept_text(builder, label, strlen(label));
    node->advice = advice ? kept_text(builder, advice, strlen(advice)) : tl_advice_for(label);
    return tl_built(builder, node);
}

tl_var *tl_build_script_node(tl_builder *builder, tl_script_node kind, const tl_type *type,
                             tl_var *const *inputs, int count) {
    return result_of(builder, tl_build_node(builder, tl_script_callee(kind), inputs, count), type);
}

void tl_build_inputs(tl_builder *builder, tl_node *node, tl_var *const *inputs, int count) {
    if (!has(builder, node) || !has_all(builder, inputs, count)) return;
    for (int i = 0; i < count; i++)
        if (!tl_built(builder, tl_add_input(builder->graph, node, inputs[i]) ? node : NULL)) return;
}

tl_var *tl_build_function_call(tl_builder *builder, const char *name, const tl_type *type,
                               tl_var *const *arguments, int count) {
    tl_var *function = tl_build_string(builder, name);
    tl_node *call = tl_build_node(builder, tl_script_callee(TL_CALL_FUNCTION), &function, 1);
    tl_build_inputs(builder, call, arguments, count);
    return tl_build_output(builder, call, type);
}

tl_var *tl_build_method_call(tl_builder *builder, const char *class_name, const char *name,
                             const tl_type *type, tl_var *const *arguments, int count) {
    tl_var *names[] = {tl_build_string(builder, class_name), tl_build_string(builder, name)};
    tl_node *call = tl_build_node(builder, tl_script_callee(TL_CALL_METHOD), names, 2);
    tl_build_inputs(builder, call, arguments, count);
    return tl_build_output(builder, call, type);
}

tl_var *tl_build_field_read(tl_builder *builder, tl_var *object, const char *name,
                            const tl_type *type) {
    if (!has(builder, type)) return NULL;
    return TL_BUILD(builder, "prim::GetAttr", type, object, tl_build_string(builder, name));
}

void tl_build_field_write(tl_builder *builder, tl_var *object, const char *name, tl_var *value) {
    TL_BUILD(builder, "prim::SetAttr", NULL, object, tl_build_string(builder, name), value);
}

tl_var *tl_build_isinstance(tl_builder *builder, tl_var *value, const tl_type *const *types,
                            int count) {
    const tl_type *boolean = tl_simple_type(TL_TYPE_BOOL);
    tl_var *any = count ? NULL : tl_build_bool(builder, false);
    for (int i = 0; i < count && has(builder, types[i]); i++) {
        tl_value type = {.tag = TL_TAG_TYPE, .type = types[i]};
        tl_var *test = types[i]->count < 0
                           ? TL_BUILD(builder, "tl::is_tuple", boolean, value)
                           : TL_BUILD(builder, "prim::isinstance", boolean, value,
                                      frozen_constant(builder, type, tl_simple_type(TL_TYPE_ANY)));
        any = i ? TL_BUILD(builder, "aten::__or__.bool", boolean, any, test) : test;
    }
    return builder->status == TL_OK ? any : NULL;
}

/* Control flow. */

tl_node *tl_build_control(tl_builder *builder, tl_node_kind kind, tl_var *const *inputs,
                          int count) {
    return append(builder, kind, inputs, count);
}

void tl_enter_block(tl_builder *builder, tl_node *node, int which) {
    if (builder->depth == TL_MAX_BLOCK_DEPTH)
        tl_builder_fail(builder, TL_ERR_UNSUPPORTED, "branches and loops nest more than %d deep",
                        TL_MAX_BLOCK_DEPTH);
    if (!has(builder, node)) return;
    builder->block = node->blocks[which];
    builder->depth++;
}

tl_var *tl_build_parameter(tl_builder *builder, const tl_type *type) {
    if (!has(builder, type)) return NULL;
    return tl_built(builder, tl_add_parameter(builder->graph, builder->block, type));
}

void tl_build_results(tl_builder *builder, tl_var *const *results, int count) {
    tl_build_inputs(builder, builder->block->yield, results, count);
}

void tl_leave_block(tl_builder *builder, tl_var *const *results, int count) {
    tl_build_results(builder, results, count);
    if (builder->status != TL_OK) return;
    builder->block = builder->block->owner->block;
    builder->depth--;
}

/* A function as a model. */

tl_status tl_make_root_for(tl_script *script, const tl_function *function, tl_error *err) {
    int count = function->argument_count;
    tl_class *class = tl_add_class(script, function->name, TL_CLASS_MODULE);
    tl_function *forward = class ? tl_add_function(script, class, "forward") : NULL;
    tl_var **arguments = TL_ARENA_NEW(&script->scratch, tl_var *, count);
    if (!forward || !arguments || !tl_reserve_arguments(script, forward, count + 1))
        return tl_fail_memory(err);
    tl_builder builder = tl_builder_for(script, forward->graph, err);
    tl_build_parameter(&builder, tl_simple_type(TL_TYPE_ANY));
    for (int i = 0; i < count; i++) {
        forward->arguments[i + 1] = function->arguments[i];
        tl_retain(function->arguments[i].default_value);
        arguments[i] = tl_build_parameter(&builder, function->arguments[i].type);
    }
    forward->result_type = function->result_type;
    tl_build_results(&builder,
                     TL_VARS(tl_build_function_call(&builder, function->name, function->result_type,
                                                    arguments, count)));
    tl_var *class_name = tl_build_string(&builder, class->name);
    TL_TRY(builder.status);
    return tl_object_new(TL_TAG_OBJECT, class_name->constant.string, &script->root, err);
}
