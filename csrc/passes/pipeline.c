#include "passes/pipeline.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ir/inspect.h"
#include "passes/pass.h"

static const tl_pass *const *const stages[] = {tl_convolution_passes, tl_product_passes,
                                               tl_fusion_passes};

const char *tl_pass_name(int index) {
    for (size_t stage = 0; stage < TL_COUNT_OF(stages); stage++)
        for (const tl_pass *const *pass = stages[stage]; *pass; pass++)
            if (index-- == 0) return (*pass)->name;
    return NULL;
}

void tl_pass_note(tl_pass_context *context, const tl_node *node, const char *format, ...) {
    if (!context->report) return;
    char note[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    tl_text_printf(context->report, "%s: %s", context->pass_name, note);
    const tl_source *source = node ? node->source : NULL;
    if (source && source->file)
        tl_text_printf(context->report, " (%s:%d)", source->file, source->line);
    tl_text_put(context->report, "\n");
}

static bool is_enabled(const tl_options *options, const char *name) {
    for (int i = 0; i < options->disabled_count; i++)
        if (strcmp(options->disabled[i], name) == 0) return false;
    return true;
}

static tl_status verify(const tl_pass_context *context) {
    if (context->out_of_memory || (context->report && context->report->failed))
        return tl_fail_memory(context->err);
    tl_status status = tl_verify_graph(context->graph, context->err);
    if (status != TL_ERR_FORMAT) return status;
    tl_error_append(context->err, ", after the pass %s", context->pass_name);
    return TL_ERR_INTERNAL;
}

static tl_status run_pass(tl_pass_context *context, const tl_options *options,
                          const tl_pass *pass) {
    if (!is_enabled(options, pass->name)) return TL_OK;
    context->pass_name = pass->name;
    TL_TRY(pass->run(context));
    return verify(context);
}

tl_status tl_optimize_graph(tl_module *module, tl_graph *graph, const tl_options *options,
                            tl_text *report, tl_error *err) {
    if (!options->optimize) return TL_OK;
    tl_pass_context context = {.module = module, .graph = graph, .err = err, .report = report};
    for (size_t stage = 0; stage < TL_COUNT_OF(stages); stage++)
        for (const tl_pass *const *pass = stages[stage]; *pass; pass++)
            TL_TRY(run_pass(&context, options, *pass));
    return TL_OK;
}
