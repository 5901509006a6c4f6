/* The converter without Python: a good description, every field of it spoilt, and no memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "dispatch/compose.h"
#include "frontend/description/convert.h"
#include "frontend/link/link.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("line %d: %s (last error: %s)\n", __LINE__, #condition, err.message);           \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static tl_error err;

/* Takes the items. */
static tl_value row(const tl_value *items, int count) {
    tl_value tuple;
    CHECK(tl_tuple_new(count, &tuple, &err) == TL_OK);
    for (int i = 0; i < count; i++) tuple.list->items[i] = items[i];
    return tuple;
}

static tl_value text(const char *string) {
    tl_value value;
    CHECK(tl_string_new(string, (int64_t)strlen(string), &value, &err) == TL_OK);
    return value;
}

static tl_value storage(int64_t bytes) {
    tl_layout layout = {.dtype = TL_UINT8, .rank = 1, .sizes = {bytes}, .strides = {1}};
    tl_tensor *tensor;
    CHECK(tl_tensor_new(&layout, &tensor, &err) == TL_OK);
    return tl_tensor_value(tensor);
}

#define ROW(...) row(TL_VALUES(__VA_ARGS__))
#define EMPTY row(NULL, 0)
#define NONE tl_none()
#define N tl_int

#define T tl_bool(true)
#define F tl_bool(false)

/* def forward(self, flag: bool = True): return self._pick(flag)
 * def _pick(self, flag: bool): return mystery(self.weight) if flag else self.weight */
static tl_value describe(void) {
    tl_value types =
        ROW(ROW(N(TL_TYPE_OBJECT), EMPTY, text("Model"), EMPTY),
            ROW(N(TL_TYPE_BOOL), EMPTY, NONE, EMPTY), ROW(N(TL_TYPE_TENSOR), EMPTY, NONE, EMPTY),
            ROW(N(TL_TYPE_TUPLE), ROW(N(1)), text("Named"), ROW(text("field"))));
    tl_value values = ROW(
        storage(24),
        ROW(text("tensor"), ROW(text("shared"), N(0)), N(1), N(TL_FLOAT32), ROW(N(3)), ROW(N(2))),
        ROW(text("list"), ROW(ROW(text("refused"), text("odd"), NONE))),
        ROW(text("tuple"), ROW(ROW(text("device"), text("cpu")))));
    tl_value root =
        ROW(text("object"), ROW(ROW(text("weight"), ROW(text("shared"), N(1)))), text("Model"));
    tl_value sources =
        ROW(ROW(text("  File \"model.py\", line 7\n    mystery(x)\n    ~~~ <--- HERE\n"), text(""),
                text("SELF(Model).head(Head)"), F));
    tl_value operators =
        ROW(ROW(text("prim::GetAttr"), NONE),
            ROW(text("my::sparse_mystery"), text("my::sparse_mystery(Tensor x) -> Tensor")),
            ROW(text("prim::If"), NONE), ROW(text("prim::CallMethod"), NONE));
    tl_value classes = ROW(ROW(text("Model"), N(TL_CLASS_MODULE), ROW(ROW(text("weight"), N(2))),
                               ROW(text("dict"), ROW(ROW(text("width"), N(5))))));
#define PARAMETERS ROW(ROW(N(0), N(0), text("self")), ROW(N(1), N(1), text("flag")))
#define TENSOR(id) ROW(ROW(N(id), N(2), text(#id)))
    tl_value signature =
        ROW(ROW(ROW(text("self"), N(0), F, NONE, N(0)), ROW(text("flag"), N(1), F, ROW(T), N(0))),
            N(2));
    tl_value call =
        ROW(N(3), ROW(text("Model"), text("_pick")), ROW(N(0), N(1)), TENSOR(2), EMPTY, NONE);
    tl_value forward =
        ROW(text("Model"), text("forward"), signature, ROW(ROW(PARAMETERS, ROW(call), ROW(N(2)))));
    tl_value body = ROW(ROW(N(0), text("weight"), ROW(N(0)), TENSOR(3), EMPTY, NONE),
                        ROW(N(2), NONE, ROW(N(1)), TENSOR(5), ROW(N(1), N(2)), NONE));
    tl_value blocks =
        ROW(ROW(PARAMETERS, body, ROW(N(5))),
            ROW(EMPTY, ROW(ROW(N(1), NONE, ROW(N(3)), TENSOR(4), EMPTY, N(0))), ROW(N(4))),
            ROW(EMPTY, EMPTY, ROW(N(3))));
    tl_value functions = ROW(forward, ROW(text("Model"), text("_pick"), NONE, blocks));
    return ROW(types, values, sources, operators, classes, functions, root, EMPTY, EMPTY, F);
}

static tl_status convert(tl_value description, tl_module **module) {
    tl_script *script;
    TL_TRY(tl_convert_description(description, &script, &err));
    return tl_link(script, NULL, module, &err);
}

static void check_meaning(tl_value description) {
    tl_module *module;
    CHECK(convert(description, &module) == TL_OK);
    const tl_tensor *weight = tl_object_field(module->root.object, "weight")->tensor;
    CHECK(tl_storage_offset(weight) == 1 && weight->layout.strides[0] == 2);
    CHECK(module->methods->arguments->has_default && module->methods->arguments->default_value.i);
    const tl_node *read = module->methods->graph->body->first,
                  *mystery = read->next->blocks[0]->first;
    CHECK(TL_CALLS(read, "prim::GetAttr") && read->next->kind == TL_NODE_IF);
    CHECK(mystery->kind == TL_NODE_UNSUPPORTED && tl_input(mystery, 0) == read->outputs[0]);
    CHECK(strstr(mystery->advice, "to_dense") && mystery->source->line == 7);
    CHECK(!strcmp(mystery->source->text, "mystery(x)") && !strcmp(mystery->source->scope, "head"));
    tl_module_free(module);
}

static tl_status try_converting(tl_value description) {
    tl_module *module = NULL;
    tl_status status = convert(description, &module);
    tl_module_free(module);
    return status;
}

/* Returns how many of the spoilt descriptions were refused. */
static int spoil_each_field(tl_value description, tl_value *field) {
    tl_value good = *field,
             bad[] = {NONE, N(-1), N(0), N(1), N(5), N(INT64_MAX), text("prim::If"), EMPTY};
    int refused = 0;
    for (size_t i = 0; i < TL_COUNT_OF(bad); i++) {
        *field = bad[i];
        tl_status status = try_converting(description);
        CHECK(status == TL_OK || status == TL_ERR_FORMAT || status == TL_ERR_UNSUPPORTED);
        refused += status != TL_OK;
        *field = good;
        tl_release(bad[i]);
    }
    for (int64_t i = 0; good.tag == TL_TAG_TUPLE && i < good.list->count; i++)
        refused += spoil_each_field(description, &good.list->items[i]);
    return refused;
}

int main(void) {
    CHECK(tl_initialize(&err) == TL_OK);
    tl_pool_trim();
    int64_t live = tl_live_allocation_count();
    tl_value description = describe();
    check_meaning(description);
    for (int64_t i = 0; i < description.list->count; i++)
        CHECK(spoil_each_field(description, &description.list->items[i]) > 0);
    for (int64_t successes = 0;; successes++) {
        tl_fail_allocation_after(successes);
        tl_status status = try_converting(description);
        if (tl_fail_allocation_after(-1)) break;
        CHECK(status == TL_ERR_MEMORY);
    }
    tl_release(description);
    tl_pool_trim();
    CHECK(tl_live_allocation_count() == live);
    return 0;
}
