#include "ir/module.h"

#include "base/alloc.h"

tl_module *tl_module_new(void) { return tl_calloc(1, sizeof(tl_module)); }

void tl_module_free(tl_module *module) {
    if (!module) return;
    for (int m = 0; module->methods && m < module->method_count; m++) {
        const tl_method *method = &module->methods[m];
        for (int i = 0; method->arguments && i < method->argument_count; i++)
            tl_release(method->arguments[i].default_value);
        tl_graph_free(method->graph);
    }
    tl_release(module->root);
    tl_release(module->enum_members);
    tl_arena_release(&module->arena);
    tl_free(module);
}
