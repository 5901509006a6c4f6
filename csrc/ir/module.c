#include "ir/module.h"

#include "base/alloc.h"
#include "values/walk.h"

tl_module *tl_module_new(void) { return tl_calloc(1, sizeof(tl_module)); }

void tl_method_release(const tl_method *method) {
    for (int i = 0; method->arguments && i < method->argument_count; i++)
        tl_release(method->arguments[i].default_value);
    tl_graph_free(method->graph);
}

void tl_module_free(tl_module *module) {
    if (!module) return;
    for (int m = 0; module->methods && m < module->method_count; m++)
        tl_method_release(&module->methods[m]);
    tl_release(module->root);
    tl_release(module->enum_members);
    tl_release(module->catalogue);
    tl_release(module->mutable_paths);
    tl_release(module->extra_files);
    tl_arena_release(&module->arena);
    tl_free(module);
}

tl_status tl_gather_constants(const tl_module *module, tl_dict *parts, tl_error *err) {
    for (int m = 0; m < module->method_count; m++) {
        TL_EACH_NODE(node, module->methods[m].graph->body) {
            for (int i = 0; i < node->input_count; i++)
                if (tl_input(node, i)->is_constant)
                    TL_TRY(tl_gather_parts(tl_input(node, i)->constant, parts, err));
        }
    }
    return TL_OK;
}
