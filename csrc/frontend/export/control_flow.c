/* Higher-order operators: those that take graphs. Their inputs go by position. */
#include "frontend/export/importer.h"

static const tl_json *graph_at(const tl_json *node, int i) {
    return tl_graph_in(tl_argument_at(node, i));
}

static tl_vars items_at(tl_importer *in, const tl_json *node, int i) {
    return tl_import_items(in, tl_argument_at(node, i));
}

static tl_vars part_of(tl_vars vars, int begin, int end) {
    begin = TL_MIN(begin, vars.count);
    return (tl_vars){TL_MIN(end, vars.count) - begin, vars.count ? vars.at + begin : NULL};
}

static tl_var *as_condition(tl_importer *in, tl_vars values) {
    if (values.count != 1) tl_import_damaged(in, "a condition is not one value");
    if (tl_import_failed(in)) return NULL;
    if (tl_is_tensor_var(values.at[0]))
        return TL_BUILD(&in->builder, "Bool.Tensor", TL_BOOL_TYPE, values.at[0]);
    tl_var *condition = tl_import_arithmetic(in, "bool", values.at, 1);
    if (!condition) tl_import_damaged(in, "a condition is neither a tensor nor a number");
    return condition;
}

static tl_vars add_outputs_like(tl_importer *in, tl_node *node, tl_vars models) {
    tl_vars outputs = tl_new_vars(in, models.count);
    for (int i = 0; i < outputs.count; i++)
        outputs.at[i] = tl_build_output(&in->builder, node, models.at[i]->type);
    return tl_import_failed(in) ? (tl_vars){0} : outputs;
}

static void expect_count(tl_importer *in, tl_vars results, int count) {
    if (results.count != count)
        tl_import_damaged(in, "a nested graph has %d results, not %d", results.count, count);
}

/* Branches. */

/* Fills the first block of an If and enters the second. */
static tl_node *begin_branches(tl_importer *in, tl_var *condition, const tl_json *graph,
                               tl_vars operands) {
    tl_node *branches = tl_build_control(&in->builder, TL_NODE_IF, &condition, 1);
    tl_enter_block(&in->builder, branches, 0);
    tl_vars results = tl_import_graph(in, graph, operands);
    tl_leave_block(&in->builder, results.at, results.count);
    tl_enter_block(&in->builder, branches, 1);
    return branches;
}

static tl_vars end_branches(tl_importer *in, tl_node *branches, tl_vars results) {
    if (!tl_import_failed(in)) expect_count(in, results, branches->blocks[0]->yield->input_count);
    tl_leave_block(&in->builder, results.at, results.count);
    return add_outputs_like(in, branches, results);
}

static tl_vars import_cond(tl_importer *in, const tl_json *node) {
    tl_vars operands = items_at(in, node, 3);
    tl_node *branches =
        begin_branches(in, as_condition(in, items_at(in, node, 0)), graph_at(node, 1), operands);
    return end_branches(in, branches, tl_import_graph(in, graph_at(node, 2), operands));
}

/* An index that is out of range picks the nearest branch. */
static tl_vars pick_branch(tl_importer *in, tl_var *index, const tl_json *graphs, int first,
                           tl_vars operands) {
    const tl_json *graph = tl_graph_in(tl_json_item(graphs, first));
    if (first + 1 >= tl_json_count(graphs) || tl_import_failed(in))
        return tl_import_graph(in, graph, operands);
    tl_var *is_picked =
        TL_BUILD(&in->builder, "le.int", TL_BOOL_TYPE, index, tl_build_int(&in->builder, first));
    tl_node *branches = begin_branches(in, is_picked, graph, operands);
    return end_branches(in, branches, pick_branch(in, index, graphs, first + 1, operands));
}

static tl_vars import_switch(tl_importer *in, const tl_json *node) {
    tl_var *index = tl_import_argument(in, tl_argument_at(node, 0));
    if (index && tl_is_tensor_var(index))
        index = TL_BUILD(&in->builder, "Int.Tensor", TL_INT_TYPE, index);
    return pick_branch(in, index, tl_json_only(tl_argument_at(node, 1)), 0, items_at(in, node, 2));
}

/* Loops. */

/* Enters the loop's block, and replaces `carried` with its parameters. */
static tl_node *begin_loop(tl_importer *in, tl_var *trips, tl_var *condition, tl_vars *carried,
                           tl_var **trip) {
    tl_builder *builder = &in->builder;
    tl_vars inputs = tl_joined_vars(in, (tl_vars){2, (tl_var *[]){trips, condition}}, *carried);
    tl_node *loop = tl_build_control(builder, TL_NODE_LOOP, inputs.at, inputs.count);
    tl_enter_block(builder, loop, 0);
    *trip = tl_build_parameter(builder, TL_INT_TYPE);
    tl_vars parameters = tl_new_vars(in, carried->count);
    for (int i = 0; i < parameters.count; i++)
        parameters.at[i] = tl_build_parameter(builder, carried->at[i]->type);
    *carried = parameters;
    return loop;
}

static tl_vars end_loop(tl_importer *in, tl_node *loop, tl_var *condition, tl_vars carried) {
    tl_vars results = tl_joined_vars(in, (tl_vars){1, &condition}, carried);
    tl_leave_block(&in->builder, results.at, results.count);
    return add_outputs_like(in, loop, carried);
}

/* A test is converted twice, so each loop that nests inside one doubles the work. */
static tl_var *run_test(tl_importer *in, const tl_json *node, tl_vars carried, tl_vars extra) {
    enum { MOST_DEPTH = 3 };
    if (in->test_depth++ == MOST_DEPTH)
        tl_import_refuse(in, "the tests of while loops nest more than %d deep", MOST_DEPTH);
    tl_vars results = tl_import_graph(in, graph_at(node, 0), tl_joined_vars(in, carried, extra));
    in->test_depth--;
    return as_condition(in, results);
}

static tl_vars import_while_loop(tl_importer *in, const tl_json *node) {
    tl_builder *builder = &in->builder;
    tl_vars initial = items_at(in, node, 2), extra = items_at(in, node, 3);
    tl_var *runs = run_test(in, node, initial, extra), *trip;
    tl_node *branches = tl_build_control(builder, TL_NODE_IF, &runs, 1);

    tl_enter_block(builder, branches, 0);
    tl_vars carried = initial;
    tl_node *loop = begin_loop(in, tl_build_int(builder, INT64_MAX), tl_build_bool(builder, true),
                               &carried, &trip);
    carried = tl_import_graph(in, graph_at(node, 1), tl_joined_vars(in, carried, extra));
    expect_count(in, carried, initial.count);
    carried = end_loop(in, loop, run_test(in, node, carried, extra), carried);
    tl_leave_block(builder, carried.at, carried.count);

    /* With no trips, the results are copies. */
    tl_enter_block(builder, branches, 1);
    for (int i = 0; i < initial.count; i++)
        if (tl_is_tensor_var(initial.at[i]))
            initial.at[i] =
                TL_BUILD(builder, "clone", TL_TENSOR_TYPE, initial.at[i], tl_build_none(builder));
    return end_branches(in, branches, initial);
}

static tl_vars rows_at(tl_importer *in, tl_vars tensors, tl_var *index) {
    tl_vars rows = tl_new_vars(in, tensors.count);
    for (int i = 0; i < rows.count; i++)
        rows.at[i] = TL_BUILD(&in->builder, "select.int", TL_TENSOR_TYPE, tensors.at[i],
                              tl_build_int(&in->builder, 0), index);
    return rows;
}

/* Runs `graph` on the carried values, a row of each of `xs` from `first` on, and `extra`. Gives the
 * last carried values, and then its other results stacked. With `first` of 1 it is an associative
 * scan: the results are both carried and stacked, and so are the initial values. */
static tl_vars scan_rows(tl_importer *in, const tl_json *graph, tl_vars carried, tl_vars xs,
                         tl_vars extra, int first) {
    tl_builder *builder = &in->builder;
    int carried_count = carried.count, first_stacked = first ? 0 : carried_count;
    int stacked_count = tl_json_count(tl_json_get(graph, "outputs")) - first_stacked;
    if (xs.count == 0 || stacked_count < 0) tl_import_damaged(in, "a scan is malformed");
    if (tl_import_failed(in)) return (tl_vars){0};
    tl_vars stacked = tl_new_vars(in, stacked_count);
    for (int i = 0; i < stacked.count; i++)
        stacked.at[i] = tl_import_list(in, TL_TENSOR_TYPE, part_of(carried, i, i + first));
    tl_var *zero = tl_build_int(builder, 0), *offset = tl_build_int(builder, first), *trip;
    tl_var *trips = TL_BUILD(builder, "size.int", TL_INT_TYPE, xs.at[0], zero);
    if (first) trips = TL_BUILD(builder, "sub.int", TL_INT_TYPE, trips, offset);

    tl_node *loop = begin_loop(in, trips, tl_build_bool(builder, true), &carried, &trip);
    if (first) trip = TL_BUILD(builder, "add.int", TL_INT_TYPE, trip, offset);
    tl_vars inputs = tl_joined_vars(in, tl_joined_vars(in, carried, rows_at(in, xs, trip)), extra);
    tl_vars results = tl_import_graph(in, graph, inputs);
    tl_vars rows = part_of(results, first_stacked, results.count);
    for (int i = 0; i < rows.count; i++)
        if (tl_is_tensor_var(rows.at[i]))
            TL_BUILD(builder, "append.t", stacked.at[i]->type, stacked.at[i], rows.at[i]);
    carried = part_of(results, 0, carried_count);
    expect_count(in, carried, carried_count);
    carried = end_loop(in, loop, tl_build_bool(builder, true), carried);

    for (int i = 0; i < rows.count; i++)
        stacked.at[i] = tl_is_tensor_var(rows.at[i])
                            ? TL_BUILD(builder, "stack", TL_TENSOR_TYPE, stacked.at[i], zero)
                            : tl_build_none(builder);
    return first ? stacked : tl_joined_vars(in, carried, stacked);
}

/* With no rows, PyTorch runs the graph on zeros to learn the shapes of what it would stack. */
static tl_vars scan_no_rows(tl_importer *in, const tl_json *graph, tl_vars initial, tl_vars xs,
                            tl_vars extra) {
    tl_builder *builder = &in->builder;
    tl_var *zero = tl_build_int(builder, 0), *first_dim = tl_import_ints(in, (int64_t[]){0}, 1);
    tl_vars zeros = tl_new_vars(in, xs.count);
    for (int i = 0; i < zeros.count; i++)
        zeros.at[i] = TL_BUILD(builder, "sum.dim_IntList", TL_TENSOR_TYPE, xs.at[i], first_dim,
                               tl_build_bool(builder, false),
                               TL_BUILD(builder, "prim::dtype", TL_INT_TYPE, xs.at[i]));
    in->is_for_empty_scan = true;
    tl_vars results =
        tl_import_graph(in, graph, tl_joined_vars(in, tl_joined_vars(in, initial, zeros), extra));
    in->is_for_empty_scan = false;
    tl_vars rows = part_of(results, initial.count, results.count);
    for (int i = 0; i < rows.count && !tl_import_failed(in); i++)
        if (tl_is_tensor_var(rows.at[i]))
            rows.at[i] = TL_BUILD(builder, "narrow_copy", TL_TENSOR_TYPE,
                                  TL_BUILD(builder, "unsqueeze", TL_TENSOR_TYPE, rows.at[i], zero),
                                  zero, zero, zero);
    return tl_joined_vars(in, initial, rows);
}

static tl_vars import_scan(tl_importer *in, const tl_json *node) {
    tl_builder *builder = &in->builder;
    const tl_json *graph = graph_at(node, 0);
    tl_vars initial = items_at(in, node, 1), xs = items_at(in, node, 2),
            extra = items_at(in, node, 3);
    /* A second copy in each second copy would double the work at every depth. */
    if (xs.count == 0 || in->is_for_empty_scan) return scan_rows(in, graph, initial, xs, extra, 0);
    tl_var *length = TL_BUILD(builder, "size.int", TL_INT_TYPE, xs.at[0], tl_build_int(builder, 0));
    tl_node *branches = tl_build_control(
        builder, TL_NODE_IF, TL_VARS(TL_BUILD(builder, "Bool.int", TL_BOOL_TYPE, length)));
    tl_enter_block(builder, branches, 0);
    tl_vars results = scan_rows(in, graph, initial, xs, extra, 0);
    tl_leave_block(builder, results.at, results.count);
    tl_enter_block(builder, branches, 1);
    return end_branches(in, branches, scan_no_rows(in, graph, initial, xs, extra));
}

static tl_vars import_map(tl_importer *in, const tl_json *node) {
    tl_vars xs = items_at(in, node, 1);
    return scan_rows(in, graph_at(node, 0), (tl_vars){0}, xs, items_at(in, node, 2), 0);
}

static tl_vars import_associative_scan(tl_importer *in, const tl_json *node) {
    tl_vars xs = items_at(in, node, 1), initial = rows_at(in, xs, tl_build_int(&in->builder, 0));
    return scan_rows(in, graph_at(node, 0), initial, xs, items_at(in, node, 2), 1);
}

/* Wrappers, which run their graph once. */

/* The operands are the positional inputs from `first_operand` on. */
static tl_vars inline_graph(tl_importer *in, const tl_json *node, int graph, int first_operand) {
    const tl_json *inputs = tl_json_get(node, "inputs");
    tl_vars operands = tl_new_vars(in, TL_MAX(tl_json_count(inputs) - first_operand, 0));
    int count = 0;
    for (; count < operands.count; count++) {
        const char *keyword =
            tl_json_text(tl_json_get(&inputs->items[first_operand + count], "name"));
        if (keyword && *keyword) break;
        operands.at[count] = tl_import_argument(in, tl_argument_at(node, first_operand + count));
    }
    return tl_import_graph(in, graph_at(node, graph), part_of(operands, 0, count));
}

static tl_vars import_grad_mode(tl_importer *in, const tl_json *node) {
    const tl_type *type = tl_simple_type(TL_TYPE_BOOL);
    tl_var *mode = tl_import_argument(in, tl_argument_at(node, 0));
    tl_var *before = TL_BUILD(&in->builder, "tl::swap_grad_mode", type, mode);
    tl_vars results = inline_graph(in, node, 1, 2);
    TL_BUILD(&in->builder, "tl::swap_grad_mode", type, before);
    return results;
}

static tl_vars import_wrapper(tl_importer *in, const tl_json *node) {
    return inline_graph(in, node, 0, 1);
}

static tl_vars import_named_wrapper(tl_importer *in, const tl_json *node) {
    return inline_graph(in, node, 0, 2);
}

static tl_vars import_listed_wrapper(tl_importer *in, const tl_json *node) {
    return tl_import_graph(in, graph_at(node, 0), items_at(in, node, 1));
}

static tl_vars import_autocast(tl_importer *in, const tl_json *node) {
    enum { GRAPH = 4 };
    tl_enter_autocast(in, node);
    tl_vars results = inline_graph(in, node, GRAPH, GRAPH + 1);
    tl_leave_autocast(in);
    return results;
}

/* (operator, dtype, its operands...). They are promoted with that dtype, and the result gets it. */
static tl_vars import_out_dtype(tl_importer *in, const tl_json *node) {
    enum { OPERATOR, DTYPE, FIRST_OPERAND, MOST_OPERANDS = 16 };
    static const char *const by_position[MOST_OPERANDS];
    tl_builder *builder = &in->builder;
    const char *target = tl_text_after(
        tl_json_text(tl_json_get(tl_argument_at(node, OPERATOR), "as_operator")), "torch.ops.");
    const tl_operator *op = target ? tl_callee_of_target(in, target).op : NULL;
    tl_var *wanted = tl_import_argument(in, tl_argument_at(node, DTYPE)), *common = wanted;
    tl_var *operands[MOST_OPERANDS];
    int count = 0;
    for (; count < MOST_OPERANDS && tl_argument_at(node, FIRST_OPERAND + count); count++) {
        tl_var *operand = operands[count] =
            tl_import_argument(in, tl_argument_at(node, FIRST_OPERAND + count));
        if (!operand || !(tl_is_tensor_var(operand) || operand->type->kind == TL_TYPE_FLOAT))
            continue;
        tl_var *none = tl_build_none(builder);
        tl_var *so_far =
            TL_BUILD(builder, "empty.memory_format", TL_TENSOR_TYPE,
                     tl_import_ints(in, (int64_t[]){0}, 1), common, none, none, none, none);
        common = TL_BUILD(builder,
                          tl_is_tensor_var(operand) ? "result_type.Tensor" : "result_type.Scalar",
                          TL_INT_TYPE, so_far, operand);
    }
    for (int i = 0; i < count; i++)
        if (operands[i] && tl_is_tensor_var(operands[i]))
            operands[i] = tl_import_cast(in, operands[i], common);
    tl_var *result =
        op ? tl_import_own_call(in, op->name, by_position, (tl_vars){count, operands}) : NULL;
    if (!result) tl_import_refuse(in, "out_dtype wraps an operator that tvmlite lacks");
    result = tl_import_cast(in, result, wanted);
    return tl_joined_vars(in, (tl_vars){1, &result}, (tl_vars){0});
}

/* (token, operator, its arguments...) -> (token, its results...). Nodes keep their order anyway. */
static void import_with_effects(tl_importer *in, const tl_json *node) {
    const char *target = tl_json_text(tl_json_get(tl_argument_at(node, 1), "as_operator"));
    const char *name = tl_text_after(target, "torch.ops.");
    if (name) tl_import_call(in, node, name, 2);
    else tl_import_unsupported(in, node, "higher_order::with_effects", NULL);
    tl_define_name(in, tl_argument_name(tl_json_item(tl_json_get(node, "outputs"), 0)),
                   tl_build_none(&in->builder));
}

void tl_import_higher_order(tl_importer *in, const tl_json *node, const char *name) {
    static const struct {
        const char *names;
        tl_vars (*import)(tl_importer *in, const tl_json *node);
    } operators[] = {
        {"cond", import_cond},
        {"switch", import_switch},
        {"while_loop", import_while_loop},
        {"scan", import_scan},
        {"map_impl", import_map},
        {"associative_scan", import_associative_scan},
        {"flex_attention", tl_import_flex_attention},
        {"out_dtype", import_out_dtype},
        {"wrap_with_set_grad_enabled", import_grad_mode},
        {"wrap_with_autocast", import_autocast},
        {"wrap tag_activation_checkpoint invoke_quant", import_wrapper},
        {"invoke_subgraph", import_named_wrapper},
        {"hints_wrapper strict_mode", import_listed_wrapper},
    };
    for (size_t i = 0; i < TL_COUNT_OF(operators); i++) {
        if (!tl_is_listed(name, operators[i].names)) continue;
        tl_define_outputs(in, tl_json_get(node, "outputs"), operators[i].import(in, node));
        return;
    }
    const char *advice = tl_text_is(name, "executorch_call_delegate")
                             ? "pass the edge program as it is before to_backend"
                             : NULL;
    /* A custom operator that writes is wrapped in one of these, and its own name says more. */
    const char *wrapped = tl_json_text(tl_json_get(tl_argument_at(node, 0), "as_operator"));
    if (tl_text_is(name, "with_effects")) import_with_effects(in, node);
    else
        tl_import_unsupported(
            in, node, wrapped ? wrapped : tl_import_text(in, "higher_order::%s", name), advice);
}
