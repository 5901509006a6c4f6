/* The values, and a program built by hand and run with no Python around. */
#include <math.h>

#include "base/alloc.h"
#include "expect.h"
#include "kernels/half.h"
#include "values/copy.h"
#include "vm/program.h"

static tl_error err;

static void every_float16_survives_a_round_trip(void) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float x = tl_float16_to_float((uint16_t)bits);
        EXPECT(isnan(x) ? isnan(tl_float16_to_float(tl_float16_from_float(x)))
                        : tl_float16_from_float(x) == bits);
    }
    EXPECT(tl_float16_to_float(tl_float16_from_float(2049)) == 2048);
    EXPECT(tl_float16_to_float(tl_float16_from_float(2051)) == 2052);
}

static void a_dict_keeps_its_order_through_removals(void) {
    tl_value dict;
    EXPECT(tl_dict_new(&dict, &err) == TL_OK);
    for (int64_t key = 0; key < 1000; key++) {
        EXPECT(tl_dict_set(dict.dict, tl_int(key), tl_int(-key), &err) == TL_OK);
        EXPECT(key % 3 == 0 || tl_dict_remove(dict.dict, tl_int(key)));
    }
    const tl_dict_entry *entry;
    int64_t expected = 0;
    for (int64_t at = 0; (entry = tl_dict_next(dict.dict, &at)); expected += 3)
        EXPECT(entry->key.i == expected && tl_dict_find(dict.dict, entry->key)->i == -expected);
    EXPECT(expected == 1002 && !tl_dict_find(dict.dict, tl_int(1)));
    tl_release(dict);
}

static void a_million_nested_lists_are_freed_without_recursion(void) {
    tl_value inner = tl_none(), outer;
    for (int depth = 0; depth < 1000000; depth++, inner = outer) {
        EXPECT(tl_list_new(1, &outer, &err) == TL_OK);
        outer.list->items[0] = inner;
    }
    tl_release(inner);
}

/* def forward(x, n): for i in range(n): x += i; return x */
static tl_graph *summing_loop(void) {
    const tl_type *tensor = tl_simple_type(TL_TYPE_TENSOR), *integer = tl_simple_type(TL_TYPE_INT);
    tl_graph *graph = tl_graph_new();
    tl_add_parameter(graph, graph->body, tl_simple_type(TL_TYPE_ANY));
    tl_var *x = tl_add_parameter(graph, graph->body, tensor);
    tl_var *n = tl_add_parameter(graph, graph->body, integer);
    tl_var *yes = tl_constant_new(graph, tl_bool(true), tl_simple_type(TL_TYPE_BOOL));
    tl_node *loop = tl_node_new(graph, TL_NODE_LOOP, (tl_var *[]){n, yes}, 2);
    tl_var *i = tl_add_parameter(graph, loop->blocks[0], integer);
    tl_var *one = tl_constant_new(graph, tl_int(1), integer);
    tl_node *add = tl_node_new(graph, TL_NODE_CALL, (tl_var *[]){x, i, one}, 3);
    EXPECT(tl_find_callee("add_.Scalar", &add->callee) && tl_add_output(graph, add, tensor));
    tl_insert_before(add, loop->blocks[0]->yield);
    tl_insert_before(loop, graph->body->yield);
    EXPECT(tl_add_input(graph, loop->blocks[0]->yield, yes) &&
           tl_add_input(graph, graph->body->yield, x));
    return graph;
}

static void a_loop_writes_its_argument(void) {
    tl_module *module = tl_module_new();
    tl_value name;
    EXPECT(tl_string_new("Sum", 3, &name, &err) == TL_OK);
    EXPECT(tl_object_new(TL_TAG_OBJECT, name.string, &module->root, &err) == TL_OK);
    tl_release(name);
    tl_argument arguments[] = {{.name = "x", .type = tl_simple_type(TL_TYPE_TENSOR)},
                               {.name = "n", .type = tl_simple_type(TL_TYPE_INT)}};
    tl_method method = {"forward", true, 2, arguments, arguments[0].type, summing_loop()};
    module->methods = &method;
    module->method_count = 1;
    tl_instance *instance;
    EXPECT(tl_compile_module(module, &(tl_options){.optimize = true}, &instance, &err) == TL_OK);

    tl_tensor *x;
    EXPECT(tl_tensor_new(&(tl_layout){TL_FLOAT32, 1, {3}, {1}}, &x, &err) == TL_OK);
    tl_fill_tensor(x, tl_float(0.5));
    tl_value args[] = {tl_tensor_value(x), tl_int(5)}, result;
    EXPECT(tl_instance_call(instance, 0, args, NULL, NULL, &result, &err) == TL_OK);
    EXPECT(result.tensor == x && ((float *)x->data)[2] == 10.5F);
    tl_release(result);
    tl_host impatient = {.step_limit = 3};
    EXPECT(tl_instance_call(instance, 0, args, &impatient, NULL, &result, &err) == TL_ERR_RUNTIME);
    tl_tensor_release(x);
    tl_instance_free(instance);
}

int main(void) {
    EXPECT(tl_initialize(&err) == TL_OK);
    tl_pool_trim();
    int64_t live = tl_live_allocation_count();
    every_float16_survives_a_round_trip();
    a_dict_keeps_its_order_through_removals();
    a_million_nested_lists_are_freed_without_recursion();
    a_loop_writes_its_argument();
    tl_pool_trim();
    EXPECT(tl_live_allocation_count() == live);
    return 0;
}
