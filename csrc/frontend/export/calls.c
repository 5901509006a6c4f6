/* Calls of operators. A node names its overload and gives its arguments by name, and the row's own
 * schema has the rest. */
#include "frontend/export/importer.h"
#include "values/scalar.h"

enum { MOST_ARGUMENTS = 64 };

/* A node's arguments. A name is NULL for one that goes by position. */
typedef struct given_arguments {
    int count;
    const char *names[MOST_ARGUMENTS];
    tl_var *vars[MOST_ARGUMENTS];
} given_arguments;

/* For each input of a call, the argument that is given for it, or NULL for the default. */
typedef struct binding {
    tl_callee callee;
    int count;
    tl_var *vars[MOST_ARGUMENTS];
} binding;

/* Operators that are another under a name of their own. The further results of some serve only
 * gradients. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    {"sym_size", "size"},
    {"sym_numel", "numel"},
    {"_stack", "stack"},
    {"_lazy_clone", "clone"},
    {"_histogramdd_from_bin_tensors", "histogramdd"},
    {"_logcumsumexp", "logcumsumexp"},
    {"_efficientzerotensor", "zeros"},
    {"_weight_norm_interface", "_weight_norm"},
    {"_embedding_bag_forward_only", "_embedding_bag"},
    {"_scaled_dot_product_attention_math", "scaled_dot_product_attention"},
    {"_scaled_dot_product_flash_attention_for_cpu", "scaled_dot_product_attention"},
    {"log_sigmoid_forward", "log_sigmoid"},
    {"multilabel_margin_loss_forward", "multilabel_margin_loss"},
    {"rrelu_with_noise_functional", "rrelu"},
    {"nll_loss_forward", "nll_loss"},
    {"nll_loss2d_forward", "nll_loss2d"},
};

/* ExecuTorch spells every view as a copy. As a view and a clone, the copy can be removed. */
static const char copied_views[] = "alias_copy detach_copy diagonal_copy expand_copy permute_copy "
                                   "select_copy slice_copy squeeze_copy t_copy transpose_copy "
                                   "unsqueeze_copy";

static bool is_number(const tl_var *var) {
    return var->type->kind >= TL_TYPE_BOOL && var->type->kind <= TL_TYPE_NUMBER;
}

static bool takes(const tl_parameter *parameter, tl_tag tag) { return parameter->tags >> tag & 1; }

/* A number may stand for a tensor or for a list of one, but only in the overload that is named. */
static bool fits(const tl_parameter *parameter, const tl_var *var, bool is_named_overload) {
    const tl_node *list = tl_defined_by(var, "prim::ListConstruct");
    if (list && list->input_count > 0 && tl_is_tensor_var(tl_input(list, 0)) &&
        !(parameter->item_tags >> TL_TAG_TENSOR & 1))
        return false;
    return (parameter->tags & tl_type_tags(var->type)) ||
           (is_named_overload && is_number(var) &&
            (takes(parameter, TL_TAG_TENSOR) || takes(parameter, TL_TAG_LIST)));
}

static int position_of(const tl_operator *op, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(op->args[i].name, name) == 0) return i;
    return -1;
}

static bool bind(tl_callee callee, const given_arguments *given, bool is_named_overload,
                 binding *out) {
    const tl_operator *op = callee.op;
    if (!op || op->variadic_args || op->variadic_results) return false;
    int own_count = callee.form == TL_FORM_OUT ? op->first_out_arg : op->arg_count;
    *out = (binding){.callee = callee, .count = own_count};
    for (int i = 0; i < given->count; i++) {
        int at = given->names[i] ? position_of(op, own_count, given->names[i]) : i;
        if (at >= 0 && at < own_count && fits(&op->args[at], given->vars[i], is_named_overload))
            out->vars[at] = given->vars[i];
        else if (at < 0 && callee.form == TL_FORM_OUT && tl_is_tensor_var(given->vars[i]) &&
                 out->count < MOST_ARGUMENTS)
            out->vars[out->count++] = given->vars[i];
        else return false;
    }
    for (int i = 0; i < own_count; i++)
        if (!out->vars[i] && !op->args[i].has_default) return false;
    return tl_callee_accepts(callee, out->count, op->result_count);
}

/* The names of overloads differ between the forms of an operator (pow.Tensor_Tensor, pow_.Tensor,
 * pow.Tensor_Tensor_out), so the arguments decide. */
static bool bind_any_overload(const char *name, bool may_be_out, const given_arguments *given,
                              binding *out) {
    for (tl_callee callee = {0}; tl_next_overload(name, &callee);)
        if ((may_be_out || callee.form != TL_FORM_OUT) && bind(callee, given, false, out))
            return true;
    return false;
}

static bool resolve(tl_importer *in, const char *name, const char *overload,
                    const given_arguments *given, binding *out) {
    /* `x + 1` is add.Tensor here and add.Scalar in a script, which is what the passes look for. */
    const char *mode = tl_text_after(overload, "Tensor");
    tl_callee callee;
    if (mode && given->count > 1 && is_number(given->vars[1]) &&
        tl_find_callee(tl_import_text(in, "%s.Scalar%s", name, mode), &callee) &&
        bind(callee, given, false, out))
        return true;
    bool is_default = tl_text_is(overload, "default");
    if (tl_find_callee(is_default ? name : tl_import_text(in, "%s.%s", name, overload), &callee) &&
        bind(callee, given, true, out))
        return true;
    return bind_any_overload(name, !is_default, given, out);
}

static tl_var *default_of(tl_importer *in, const tl_parameter *parameter) {
    tl_value value = parameter->default_value;
    if (value.tag != TL_TAG_LIST) return tl_build_constant(&in->builder, value, NULL);
    tl_vars items = tl_new_vars(in, (int)value.list->count);
    for (int i = 0; i < items.count; i++)
        items.at[i] = tl_build_constant(&in->builder, value.list->items[i], NULL);
    return tl_import_list(in, TL_INT_TYPE, items);
}

static tl_var *input_for(tl_importer *in, const tl_parameter *parameter, tl_var *var) {
    if (!var) return default_of(in, parameter);
    if (!is_number(var) || parameter->tags & tl_type_tags(var->type)) return var;
    if (takes(parameter, TL_TAG_LIST)) return tl_import_list(in, var->type, (tl_vars){1, &var});
    if (var->is_constant) return tl_build_wrapped_number(&in->builder, var->constant);
    return TL_BUILD(&in->builder, "tl::wrap_number", TL_TENSOR_TYPE, var);
}

static const tl_type *result_type(tl_importer *in, const tl_parameter *result,
                                  const tl_json *output) {
    const tl_type *type = tl_argument_type(output);
    if (result->tags == 1U << TL_TAG_TENSOR) return TL_TENSOR_TYPE;
    if (result->tags != 1U << TL_TAG_LIST) return tl_argument_name(output) ? type : TL_ANY_TYPE;
    return tl_list_type(in, type);
}

/* A list that the operator gives is taken apart, since the program names each of its items. */
static void define_output(tl_importer *in, const tl_json *output, tl_var *result) {
    tl_json outputs = {.kind = TL_JSON_ARRAY, .count = 1, .items = output};
    tl_vars results = {result != NULL, &result};
    if (result && result->type->kind == TL_TYPE_LIST && !tl_argument_name(output)) {
        tl_node *unpack = tl_import_node(in, "prim::ListUnpack", &result, 1);
        for (int i = 0; i < tl_json_count(tl_json_only(output)); i++)
            tl_build_output(&in->builder, unpack, result->type->items[0]);
        if (unpack) results = (tl_vars){unpack->output_count, unpack->outputs};
    }
    tl_define_outputs(in, &outputs, results);
    tl_check_autocast_result(in, output);
}

static tl_node *build_bound_call(tl_importer *in, binding *bound) {
    const tl_operator *op = bound->callee.op;
    for (int i = 0; i < (bound->callee.form == TL_FORM_OUT ? op->first_out_arg : op->arg_count);
         i++)
        bound->vars[i] = input_for(in, &op->args[i], bound->vars[i]);
    return tl_build_node(&in->builder, bound->callee, bound->vars, bound->count);
}

static void emit(tl_importer *in, binding *bound, const tl_json *outputs, int first_output,
                 bool copies_result) {
    const tl_operator *op = bound->callee.op;
    tl_node *call = build_bound_call(in, bound);
    for (int i = 0; i < op->result_count; i++)
        tl_build_output(&in->builder, call,
                        result_type(in, &op->results[i], tl_json_item(outputs, first_output + i)));
    for (int i = 0; first_output + i < tl_json_count(outputs) && !tl_import_failed(in); i++) {
        tl_var *result = i < op->result_count ? call->outputs[i] : NULL;
        if (copies_result)
            result = TL_BUILD(&in->builder, "clone", TL_TENSOR_TYPE, result,
                              tl_build_int(&in->builder, TL_CONTIGUOUS_FORMAT));
        define_output(in, &outputs->items[first_output + i], result);
    }
}

static void add_argument(given_arguments *given, const char *name, tl_var *var) {
    given->names[given->count] = name && *name ? name : NULL;
    given->vars[given->count++] = var;
}

tl_var *tl_import_own_call(tl_importer *in, const char *name, const char *const *keywords,
                           tl_vars operands) {
    given_arguments given = {0};
    for (int i = 0; i < operands.count; i++) add_argument(&given, keywords[i], operands.at[i]);
    binding bound;
    if (tl_import_failed(in) || !resolve(in, name, "Tensor", &given, &bound) ||
        bound.callee.op->result_count != 1 ||
        bound.callee.op->results[0].tags != 1U << TL_TAG_TENSOR)
        return NULL;
    return tl_build_output(&in->builder, build_bound_call(in, &bound), TL_TENSOR_TYPE);
}

/* The check that export puts before each `to`. The dtypes of the inputs, which are checked, decide
 * all others, and as a node it would only keep its operand out of fused regions. */
static bool is_implied_check(const tl_json *node, const char *name) {
    return tl_text_is(name, "aten::_assert_tensor_metadata") &&
           tl_argument_type(tl_named_argument(node, "size"))->kind != TL_TYPE_INT &&
           tl_argument_type(tl_named_argument(node, "stride"))->kind != TL_TYPE_INT;
}

static const char *own_spelling(tl_importer *in, const char *name, const char *overload,
                                bool *copies_result) {
    const char *plain = tl_text_after(name, "aten::");
    for (size_t i = 0; i < TL_COUNT_OF(synonyms); i++)
        if (tl_text_is(plain, synonyms[i].theirs))
            return tl_import_text(in, "aten::%s", synonyms[i].ours);
    *copies_result = plain && !strstr(overload, "out") &&
                     (tl_is_listed(plain, copied_views) ||
                      (tl_text_is(plain, "view_copy") && tl_text_is(overload, "default")));
    if (!*copies_result) return name;
    if (tl_text_is(plain, "view_copy")) return "aten::reshape";
    return tl_import_text(in, "%.*s", (int)(strlen(name) - strlen("_copy")), name);
}

/* "aten::add" for "aten.add.Tensor". NULL if the target is malformed, or names an operator that
 * only tvmlite or TorchScript makes, and which trusts its maker. */
static const char *operator_name(tl_importer *in, const char *target) {
    const char *first_dot = strchr(target, '.'), *last_dot = strrchr(target, '.');
    if (first_dot == last_dot || strchr(target, ':') || tl_text_after(target, "tl.") ||
        tl_text_after(target, "prim."))
        return NULL;
    return tl_import_text(in, "%.*s::%.*s", (int)(first_dot - target), target,
                          (int)(last_dot - first_dot - 1), first_dot + 1);
}

tl_callee tl_callee_of_target(tl_importer *in, const char *target) {
    const char *name = operator_name(in, target);
    if (!name) return (tl_callee){0};
    const char *overload = strrchr(target, '.') + 1;
    bool copies_result = false;
    name = own_spelling(in, name, overload, &copies_result);
    if (!tl_text_is(overload, "default")) name = tl_import_text(in, "%s.%s", name, overload);
    tl_callee callee;
    return tl_find_callee(name, &callee) ? callee : (tl_callee){0};
}

void tl_import_call(tl_importer *in, const tl_json *node, const char *target, int skipped) {
    const tl_json *inputs = tl_json_get(node, "inputs");
    const char *theirs = operator_name(in, target);
    if (!theirs || tl_json_count(inputs) >= MOST_ARGUMENTS) {
        tl_import_unsupported(in, node, target, NULL);
        return;
    }
    const char *overload = strrchr(target, '.') + 1,
               *of_items = tl_text_after(theirs, "aten::_foreach_");
    if (of_items && tl_import_foreach(in, node, of_items)) return;
    if (is_implied_check(node, theirs)) return;
    const char *label =
        tl_text_is(overload, "default") ? theirs : tl_import_text(in, "%s.%s", theirs, overload);
    bool copies_result = false;
    const char *name = own_spelling(in, theirs, overload, &copies_result);
    if (!tl_next_overload(name, &(tl_callee){0})) {
        tl_import_unsupported(in, node, label, NULL);
        return;
    }
    if (!tl_choose_autocast(in, node, tl_text_after(theirs, "aten::"))) {
        tl_import_unsupported(
            in, node, tl_import_text(in, "%s under autocast", label),
            "call run_decompositions() on the program, which writes out the casts");
        return;
    }
    given_arguments given = {0};
    bool is_positional = copies_result && tl_text_is(name, "aten::reshape");
    for (int i = skipped; i < tl_json_count(inputs); i++) {
        const char *keyword = tl_json_text(tl_json_get(&inputs->items[i], "name"));
        /* rrelu leaves its slopes there, for gradients. */
        if (tl_text_is(name, "aten::rrelu") && tl_text_is(keyword, "noise")) continue;
        add_argument(&given, is_positional ? NULL : keyword,
                     tl_import_argument(in, tl_argument_at(node, i)));
    }
    in->autocast.operand_type = TL_NO_DTYPE;
    /* The flash kernel shares keys among groups of heads without being asked. */
    if (strstr(theirs, "_flash_"))
        add_argument(&given, "enable_gqa", tl_build_bool(&in->builder, true));
    if (tl_import_failed(in)) return;
    binding bound;
    if (resolve(in, name, overload, &given, &bound))
        emit(in, &bound, tl_json_get(node, "outputs"), skipped > 0, copies_result);
    else tl_import_unsupported(in, node, label, NULL);
}
