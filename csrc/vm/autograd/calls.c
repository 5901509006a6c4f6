#include "vm/autograd/calls.h"

#include <string.h>

#include "dispatch/exec.h"
#include "vm/autograd/rules.h"

void *tl_written(tl_writer *writer, void *pointer) {
    if (!pointer && writer->status == TL_OK) writer->status = tl_fail_memory(writer->err);
    return writer->status == TL_OK ? pointer : NULL;
}

static const tl_type *list_type(tl_writer *writer, const tl_type *item) {
    return item ? tl_written(writer, tl_type_new(&writer->graph->arena, TL_TYPE_LIST, &item, 1))
                : NULL;
}

/* Only the tag of a parameter is the same for every run, so a list of numbers passes for any. */
static const tl_type *type_of(tl_writer *writer, tl_value value) {
    if (value.tag == TL_TAG_LIST) return list_type(writer, tl_simple_type(TL_TYPE_INT));
    return tl_type_of_constant(value, tl_simple_type(TL_TYPE_ANY));
}

tl_var *tl_write_constant(tl_writer *writer, tl_value value) {
    if (writer->status != TL_OK) return NULL;
    const tl_type *type = type_of(writer, value);
    return type ? tl_written(writer, tl_constant_new(writer->graph, value, type)) : NULL;
}

tl_var *tl_write_parameter(tl_writer *writer, tl_value example) {
    if (writer->status != TL_OK) return NULL;
    const tl_type *type = type_of(writer, example);
    return type ? tl_written(writer, tl_add_parameter(writer->graph, writer->graph->body, type))
                : NULL;
}

static tl_node *write_node(tl_writer *writer, tl_callee callee, tl_var *const *inputs, int count) {
    if (writer->status != TL_OK) return NULL;
    tl_node *node = tl_written(writer, tl_node_new(writer->graph, TL_NODE_CALL, inputs, count));
    if (!node) return NULL;
    node->callee = callee;
    node->source = writer->source;
    tl_insert_before(node, writer->graph->body->yield);
    return node;
}

static tl_var *add_output(tl_writer *writer, tl_node *node, const tl_type *type) {
    return writer->status == TL_OK ? tl_written(writer, tl_add_output(writer->graph, node, type))
                                   : NULL;
}

tl_var *tl_write_list(tl_writer *writer, tl_var *const *items, int count) {
    if (writer->status != TL_OK) return NULL;
    const tl_type *item = count ? items[0]->type : tl_simple_type(TL_TYPE_INT);
    for (int i = 1; i < count; i++)
        if (items[i]->type->kind != item->kind) item = tl_simple_type(TL_TYPE_ANY);
    tl_node *node = write_node(writer, tl_callee_named("prim::ListConstruct"), items, count);
    return add_output(writer, node, list_type(writer, item));
}

tl_node *tl_write_unpacking(tl_writer *writer, tl_var *list, int count) {
    tl_node *node = write_node(writer, tl_callee_named("prim::ListUnpack"), &list, 1);
    for (int i = 0; i < count; i++) add_output(writer, node, tl_simple_type(TL_TYPE_TENSOR));
    return writer->status == TL_OK ? node : NULL;
}

/* Overloads. */

static bool is_number_type(const tl_type *type) {
    return type->kind >= TL_TYPE_BOOL && type->kind <= TL_TYPE_NUMBER;
}

/* Exactly, an int does not pass for a float or a bool, nor a bool for an int. */
static bool accepts(const tl_parameter *parameter, const tl_type *type, bool exactly) {
    if (!(tl_type_tags(type) & parameter->tags)) return false;
    if (type->kind == TL_TYPE_LIST)
        return (tl_type_tags(type->items[0]) & parameter->item_tags) != 0;
    if (!exactly || !is_number_type(type) || strncmp(parameter->type, "Scalar", 6) == 0)
        return true;
    const char *name = tl_type_kind_name(type->kind);
    return strncmp(parameter->type, name, strlen(name)) == 0;
}

static bool fits(const tl_operator *op, tl_var *const *operands, int count, bool exactly) {
    if (count > op->arg_count || op->written_args) return false;
    for (int i = 0; i < op->arg_count; i++)
        if (i < count ? !accepts(&op->args[i], operands[i]->type, exactly)
                      : !op->args[i].has_default)
            return false;
    return true;
}

static const tl_operator *find_overload(const char *name, tl_var *const *operands, int count) {
    for (int exactly = 1; exactly >= 0; exactly--)
        for (tl_callee callee = {0}; tl_next_overload(name, &callee);)
            if (callee.form == TL_FORM_PLAIN && fits(callee.op, operands, count, exactly))
                return callee.op;
    return NULL;
}

static const tl_type *result_type(tl_writer *writer, const tl_node *node, const char *spelled) {
    static const struct {
        const char *spelled;
        tl_type_kind kind;
    } kinds[] = {{"Tensor", TL_TYPE_TENSOR}, {"int", TL_TYPE_INT},       {"float", TL_TYPE_FLOAT},
                 {"bool", TL_TYPE_BOOL},     {"Scalar", TL_TYPE_NUMBER}, {"t", TL_TYPE_INT}};
    size_t length = strcspn(spelled, "[");
    const tl_type *type = tl_simple_type(TL_TYPE_ANY);
    for (size_t i = 0; i < TL_COUNT_OF(kinds); i++)
        if (strlen(kinds[i].spelled) == length && strncmp(kinds[i].spelled, spelled, length) == 0)
            type = tl_simple_type(kinds[i].kind);
    if (spelled[0] == 't' && tl_input(node, 0)->type->kind == TL_TYPE_LIST)
        type = tl_input(node, 0)->type->items[0];
    return spelled[length] ? list_type(writer, type) : type;
}

/* NULL unless it is a call on constants that gives a number. */
static tl_var *work_out(tl_writer *writer, const tl_operator *op, tl_var *const *inputs) {
    tl_value args[TL_MOST_PLACES], result;
    if (op->result_count != 1 || op->results[0].tags >> TL_TAG_TENSOR & 1 ||
        strchr(op->results[0].type, '['))
        return NULL;
    for (int i = 0; i < op->arg_count; i++) {
        if (!inputs[i]->is_constant) return NULL;
        args[i] = inputs[i]->constant;
    }
    tl_exec exec = {.err = writer->err};
    writer->status =
        tl_invoke((tl_callee){op, TL_FORM_PLAIN}, &exec, args, op->arg_count, &result, 1);
    tl_exec_release(&exec);
    tl_var *constant = tl_write_constant(writer, result);
    tl_release(result);
    return constant;
}

static tl_var *write_number_first(tl_writer *writer, const char *name, tl_var *number,
                                  tl_var *tensor) {
    static const char *const mirrored[][2] = {
        {"aten::add", "aten::add"}, {"aten::mul", "aten::mul"}, {"aten::sub", "aten::rsub"},
        {"aten::lt", "aten::gt"},   {"aten::le", "aten::ge"},   {"aten::gt", "aten::lt"},
        {"aten::ge", "aten::le"},   {"aten::eq", "aten::eq"},   {"aten::ne", "aten::ne"}};
    if (strcmp(name, "aten::div") == 0)
        return TL_WRITE(writer, "aten::mul", TL_WRITE(writer, "aten::reciprocal", tensor), number);
    for (size_t i = 0; i < TL_COUNT_OF(mirrored); i++)
        if (strcmp(name, mirrored[i][0]) == 0)
            return TL_WRITE(writer, mirrored[i][1], tensor, number);
    return NULL;
}

static bool is_one(const tl_var *var) { return tl_is_constant_number(var, 1); }

tl_var *tl_write_call(tl_writer *writer, const char *name, const tl_operator *favourite, int index,
                      tl_var *const *operands, int count) {
    if (writer->status != TL_OK) return NULL;
    if (count == 2 && is_number_type(operands[0]->type) && tl_is_tensor_var(operands[1])) {
        tl_var *result = write_number_first(writer, name, operands[0], operands[1]);
        if (result || writer->status != TL_OK) return result;
    }
    if (count == 2 && is_one(operands[1]) && tl_is_tensor_var(operands[0]) &&
        (strcmp(name, "aten::mul") == 0 || strcmp(name, "aten::pow") == 0) &&
        operands[1]->constant.tag == TL_TAG_INT)
        return operands[0];
    const tl_operator *op = favourite && fits(favourite, operands, count, false)
                                ? favourite
                                : find_overload(name, operands, count);
    if (!op || index >= op->result_count || op->arg_count > TL_MOST_PLACES) {
        writer->status =
            tl_fail(writer->err, TL_ERR_UNSUPPORTED, "no overload of %s takes its arguments", name);
        return NULL;
    }
    tl_var *inputs[TL_MOST_PLACES];
    for (int i = 0; i < op->arg_count; i++)
        inputs[i] = i < count ? operands[i] : tl_write_constant(writer, op->args[i].default_value);
    tl_var *constant = writer->status == TL_OK ? work_out(writer, op, inputs) : NULL;
    if (constant) return constant;
    tl_node *node = write_node(writer, (tl_callee){op, TL_FORM_PLAIN}, inputs, op->arg_count);
    for (int i = 0; node && i < op->result_count; i++)
        add_output(writer, node, result_type(writer, node, op->results[i].type));
    return writer->status == TL_OK ? node->outputs[index] : NULL;
}
