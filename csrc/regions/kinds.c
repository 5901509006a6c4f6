#include "regions/kinds.h"

#include "regions/region.h"

/* An earlier kind has the first choice, so the more specific ones lead. */
static const tl_region_kind *const kinds[] = {
    &tl_network_regions, &tl_attention_regions,   &tl_product_regions, &tl_rms_norm_regions,
    &tl_rotary_regions,  &tl_elementwise_regions, &tl_loop_regions};

const char *tl_pass_name(int index) {
    int count = 0;
    for (; tl_rewrite_name(count); count++)
        if (count == index) return tl_rewrite_name(count);
    for (size_t k = 0; k < TL_COUNT_OF(kinds); k++)
        for (const tl_pass *const *pass = kinds[k]->passes; *pass; pass++)
            if (count++ == index) return (*pass)->name;
    return NULL;
}

static void explain_block(tl_pass_context *context, const tl_region_kind *kind,
                          const tl_block *block) {
    for (const tl_node *node = block->first; node; node = node->next) {
        if (node->kind == TL_NODE_CALL) kind->explain(context, node);
        for (int b = 0; node->kind != TL_NODE_REGION && b < node->block_count; b++)
            explain_block(context, kind, node->blocks[b]);
    }
}

tl_status tl_form_regions(tl_module *module, tl_graph *graph, const tl_options *options,
                          tl_text *report, tl_error *err) {
    if (!options->optimize) return TL_OK;
    tl_pass_context context = {.module = module, .graph = graph, .err = err, .report = report};
    for (size_t k = 0; k < TL_COUNT_OF(kinds); k++) {
        const tl_region_kind *kind = kinds[k];
        for (const tl_pass *const *pass = kind->passes; *pass; pass++)
            TL_TRY(tl_run_pass(&context, options, *pass));
        context.pass_name = "missed";
        if (report && kind->explain && tl_pass_is_enabled(options, kind->passes[0]->name))
            explain_block(&context, kind, graph->body);
    }
    return report && report->failed ? tl_fail_memory(err) : TL_OK;
}
