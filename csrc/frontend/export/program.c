/* The method `forward`: it checks its arguments, reads the state, runs the graph, makes the writes
 * that a functional graph returns, and packs the results. */
#include "frontend/export/program.h"

#include <inttypes.h>
#include <stdlib.h>

#include "frontend/export/structures.h"
#include "frontend/export/writes.h"

enum { OLDEST_SCHEMA = 7, NEWEST_SCHEMA = 8 };

/* The root or one of its submodules. */
typedef struct owner {
    tl_value object;
    tl_var *var;
} owner;

typedef struct assembly {
    tl_importer in;
    const tl_dict *tensors;
    owner root;
    const tl_type *submodule_type;
    tl_map owners; /* by path */
    /* What a mutation can name: state by its path, and arguments by their placeholders. */
    tl_map state, arguments;
} assembly;

tl_status tl_check_exported_schema(const tl_json *program, tl_error *err) {
    const tl_json *version = tl_json_get(program, "schema_version");
    int64_t major = tl_json_int_or(tl_json_get(version, "major"), -1);
    if (major < 0)
        return tl_fail(err, TL_ERR_FORMAT,
                       "the exported program is damaged: it has no schema version");
    if (major >= OLDEST_SCHEMA && major <= NEWEST_SCHEMA) return TL_OK;
    bool is_newer = major > NEWEST_SCHEMA;
    return tl_fail(err, TL_ERR_FORMAT,
                   "the exported program has schema %" PRId64 ".%" PRId64 ", which is %s than the "
                   "schemas %d and %d that this tvmlite reads: %s",
                   major, tl_json_int_or(tl_json_get(version, "minor"), 0),
                   is_newer ? "newer" : "older", OLDEST_SCHEMA, NEWEST_SCHEMA,
                   is_newer ? "upgrade tvmlite, or export with an older PyTorch"
                            : "export it again with PyTorch 2.5 or later");
}

/* State. */

static const tl_type *add_class(tl_builder *builder, const char *name, tl_class **out) {
    *out = tl_built(builder, tl_add_class(builder->script, name, TL_CLASS_MODULE));
    tl_type *type =
        tl_built(builder, tl_type_new(&builder->script->arena, TL_TYPE_OBJECT, NULL, 0));
    if (type) type->name = (*out)->name;
    return type;
}

/* The caller owns it. None after a failure. */
static tl_value new_object(tl_builder *builder, const tl_type *type) {
    tl_value object = tl_none();
    tl_var *name = type ? tl_build_string(builder, type->name) : NULL;
    if (name)
        tl_builder_note(builder,
                        tl_object_new(TL_TAG_OBJECT, name->constant.string, &object, builder->err));
    return object;
}

/* Gives `parent` the field, and reads it. */
static tl_var *add_field(assembly *a, const owner *parent, const char *name, tl_value value,
                         const tl_type *type) {
    tl_builder *builder = &a->in.builder;
    tl_var *key = tl_build_string(builder, name);
    if (!key) return NULL;
    tl_dict *fields = parent->object.object->fields;
    if (tl_dict_find(fields, key->constant))
        tl_import_damaged(&a->in, "two attributes are named '%.100s'", name);
    else tl_builder_note(builder, tl_dict_set(fields, key->constant, value, builder->err));
    return TL_BUILD(builder, "prim::GetAttr", type, parent->var, key);
}

/* The submodule whose path is `path` up to `end`, and whose own name starts at `name`. */
static const owner *submodule(assembly *a, const owner *parent, const char *path, const char *name,
                              const char *end) {
    tl_importer *in = &a->in;
    void **slot =
        tl_built(&in->builder, tl_map_slot(&a->owners, in->scratch, path, (size_t)(end - path)));
    if (!slot || *slot) return slot ? *slot : NULL;
    owner *child = *slot = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, owner, 1));
    if (!child) return NULL;
    child->object = new_object(&in->builder, a->submodule_type);
    child->var = add_field(a, parent, tl_import_text(in, "%.*s", (int)(end - name), name),
                           child->object, a->submodule_type);
    tl_release(child->object);
    return child->var ? child : NULL;
}

static tl_var *read_state(assembly *a, const char *path) {
    tl_importer *in = &a->in;
    tl_var *key = path ? tl_build_string(&in->builder, path) : NULL;
    const tl_value *tensor = key ? tl_dict_find(a->tensors, key->constant) : NULL;
    if (!tensor || !tl_is_tensor(*tensor)) {
        tl_import_damaged(in, "it lacks the tensor '%.200s'", path ? path : "");
        return NULL;
    }
    tl_var *var = tl_map_find_name(&a->state, path);
    if (var) return var;
    const owner *parent = &a->root;
    const char *name = path;
    for (int depth = 0; parent && strchr(name, '.'); depth++, name = strchr(name, '.') + 1) {
        if (depth == TL_MAX_NESTING / 2) tl_import_damaged(in, "its submodules nest too deeply");
        parent = submodule(a, parent, path, name, strchr(name, '.'));
    }
    var = parent ? add_field(a, parent, name, *tensor, TL_TENSOR_TYPE) : NULL;
    tl_import_remember(in, &a->state, path, var);
    return var;
}

/* Inputs. */

static bool is_from_caller(const tl_json *spec) {
    return spec && tl_is_listed(spec->key, "user_input constant_input");
}

static tl_var *lifted_input(assembly *a, const tl_json *spec) {
    const char *kind = spec ? spec->key : "";
    if (tl_is_listed(kind, "parameter buffer tensor_constant"))
        return read_state(a,
                          tl_json_text(tl_json_get(spec, tl_import_text(&a->in, "%s_name", kind))));
    if (tl_text_is(kind, "token")) return tl_build_none(&a->in.builder);
    if (tl_text_is(kind, "custom_obj"))
        tl_import_refuse(
            &a->in,
            "the program holds an object of a custom C++ class, which only PyTorch can run");
    tl_import_damaged(&a->in, "an input is of the unknown kind '%.100s'", kind);
    return NULL;
}

static tl_vars import_inputs(assembly *a, tl_function *forward, const tl_json *graph,
                             const tl_json *specs) {
    tl_importer *in = &a->in;
    const tl_json *placeholders = tl_json_get(graph, "inputs");
    tl_vars vars = tl_new_vars(in, tl_json_count(placeholders));
    tl_inputs inputs = {.placeholders = tl_built(
                            &in->builder, TL_ARENA_NEW(in->scratch, const tl_json *, vars.count))};
    if (tl_json_count(specs) != vars.count)
        tl_import_damaged(in, "its signature does not fit its graph");
    tl_map seen = {0};
    for (int i = 0; i < vars.count && !tl_import_failed(in); i++) {
        const char *name = tl_argument_name(tl_json_item(placeholders, i));
        if (name && tl_map_find_name(&seen, name))
            tl_import_damaged(in, "two inputs are named '%.100s'", name);
        if (name) tl_import_remember(in, &seen, name, in);
        if (is_from_caller(tl_json_only(tl_json_item(specs, i))))
            inputs.placeholders[inputs.leaf_count++] = tl_json_item(placeholders, i);
    }
    tl_import_inputs(in, forward, &inputs);
    tl_check_inputs(in, graph, &inputs);
    for (int i = 0, leaf = 0; i < vars.count && !tl_import_failed(in); i++) {
        const tl_json *spec = tl_json_only(tl_json_item(specs, i));
        const char *name = tl_argument_name(tl_json_item(placeholders, i));
        vars.at[i] = is_from_caller(spec) ? inputs.leaves[leaf++]->var : lifted_input(a, spec);
        if (name) tl_import_remember(in, &a->arguments, name, vars.at[i]);
    }
    return vars;
}

/* Outputs. */

/* NULL for an output that is no mutation. */
static tl_var *target_of(assembly *a, const tl_json *spec) {
    const char *kind = spec ? spec->key : "";
    if (tl_is_listed(kind, "user_output token")) return NULL;
    if (tl_text_is(kind, "loss_output") || tl_text_after(kind, "gradient_"))
        tl_import_refuse(
            &a->in, "the program is a training step with gradients, and tvmlite runs inference");
    const char *name = tl_json_text(tl_json_get(spec, "user_input_name"));
    const tl_map *targets = name ? &a->arguments : &a->state;
    if (!name) name = tl_json_text(tl_json_get(spec, "buffer_name"));
    if (!name) name = tl_json_text(tl_json_get(spec, "parameter_name"));
    tl_var *target = name ? tl_map_find_name(targets, name) : NULL;
    if (!target) tl_import_damaged(&a->in, "an output '%.100s' has nowhere to go", kind);
    return target;
}

/* Makes the writes, and gives the user's results. One that was also written is its target. */
static tl_vars import_outputs(assembly *a, tl_vars outputs, const tl_json *specs) {
    tl_importer *in = &a->in;
    tl_builder *builder = &in->builder;
    if (tl_json_count(specs) != outputs.count)
        tl_import_damaged(in, "its signature does not fit its graph");
    tl_var **written =
        tl_built(builder, TL_ARENA_NEW(in->scratch, tl_var *, builder->graph->var_count));
    tl_vars results = tl_new_vars(in, outputs.count);
    results.count = 0;
    for (int i = 0; i < outputs.count && !tl_import_failed(in); i++) {
        const tl_json *spec = tl_json_only(tl_json_item(specs, i));
        tl_var *value = outputs.at[i], *target = target_of(a, spec);
        if (target)
            written[value->id] = TL_BUILD(builder, "copy_", TL_TENSOR_TYPE, target, value,
                                          tl_build_bool(builder, false));
        else if (spec && tl_text_is(spec->key, "user_output"))
            results.at[results.count++] = written[value->id] ? written[value->id] : value;
    }
    return results;
}

static void import_forward(assembly *a, const tl_json *graph, const tl_json *signature) {
    tl_importer *in = &a->in;
    tl_builder *builder = &in->builder;
    tl_script *script = builder->script;
    tl_class *root_class, *submodule_class;
    const tl_type *root_type =
        add_class(builder, tl_import_text(in, "__torch__.%s", tl_exported_class_name(in, graph)),
                  &root_class);
    a->submodule_type = add_class(builder, "__torch__.torch.nn.Module", &submodule_class);
    tl_function *forward = tl_import_failed(in)
                               ? NULL
                               : tl_built(builder, tl_add_function(script, root_class, "forward"));
    if (!forward) return;
    *builder = tl_builder_for(script, forward->graph, builder->err);
    script->root = new_object(builder, root_type);
    a->root = (owner){script->root, tl_build_parameter(builder, root_type)};
    tl_vars inputs = import_inputs(a, forward, graph, tl_json_get(signature, "input_specs"));
    tl_vars outputs = tl_import_graph(in, graph, inputs);
    tl_var *result =
        tl_import_result(in, import_outputs(a, outputs, tl_json_get(signature, "output_specs")));
    tl_build_results(builder, &result, 1);
    if (tl_import_failed(in)) return;
    forward->arguments[0] = (tl_argument){.name = "self", .type = root_type};
    forward->result_type = result->type;
    tl_builder_note(builder, tl_restore_writes(forward->graph, builder->err));
}

static bool is_from_2_14_or_later(const tl_json *program) {
    const char *minor = tl_text_after(tl_json_text(tl_json_get(program, "torch_version")), "2.");
    return minor && strtol(minor, NULL, 10) >= 14;
}

tl_status tl_import_program(const tl_json *program, const tl_dict *tensors, tl_arena *scratch,
                            tl_script **out, tl_error *err) {
    tl_script *script = tl_script_new();
    if (!script) return tl_fail_memory(err);
    script->follows_2_14 = is_from_2_14_or_later(program);
    tl_name_scope no_names = {0};
    assembly a = {.in = {.builder = {.script = script, .err = err},
                         .scratch = scratch,
                         .program = program,
                         .scope = &no_names,
                         .autocast.operand_type = TL_NO_DTYPE},
                  .tensors = tensors};
    const tl_json *module = tl_json_get(program, "graph_module");
    import_forward(&a, tl_json_get(module, "graph"), tl_json_get(module, "signature"));
    if (tl_import_failed(&a.in)) tl_script_free(script);
    else *out = script;
    return a.in.builder.status;
}
