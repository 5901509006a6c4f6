/* The passes that let loops be compiled, and what explain() says of them. Nothing is known of
 * dtypes and shapes yet, so the passes mostly give their consent. */
#include "regions/loop/loop.h"
#include "regions/loop/rows.h"
#include "regions/region.h"

/* In a method of fewer nodes there is nothing to gain. */
enum { FEWEST_NODES = 4, MOST_NODES = 512 };

static tl_status compile_loops(tl_pass_context *context) {
    tl_graph *graph = context->graph;
    int count = 0;
    TL_EACH_NODE(node, graph->body) {
        graph->compiles_loops |= node->kind == TL_NODE_LOOP;
        count += node->kind == TL_NODE_CALL;
    }
    graph->compiles_body = !graph->compiles_loops && count >= FEWEST_NODES && count <= MOST_NODES;
    return graph->compiles_loops ? tl_gather_rows(context) : TL_OK;
}

static tl_status emit_machine_code(tl_pass_context *context) {
    context->graph->allows_machine_code = true;
    return TL_OK;
}

static const tl_pass loop_pass = {"compile_loops", compile_loops},
                     machine_code_pass = {"emit_machine_code", emit_machine_code};
static const tl_pass *const passes[] = {&loop_pass, &machine_code_pass, NULL};
const tl_region_kind tl_loop_regions = {.passes = passes};

static void explain_node(tl_pass_context *context, const tl_node *node, const char *note) {
    if (node->kind != TL_NODE_CALL) tl_pass_note(context, node, "%s", note);
    else
        tl_pass_note(context, node, "%s: %s", node->label ? node->label : node->callee.op->name,
                     note);
}

void tl_explain_units(const tl_unit_table *table, tl_text *report) {
    if (table->count == 0) return;
    tl_pass_context context = {.pass_name = loop_pass.name, .report = report};
    const tl_block *body = table->graph->body;
    TL_EACH_NODE(node, body) {
        const char *note = tl_note_of(table, node);
        if (node->kind == TL_NODE_LOOP)
            tl_pass_note(&context, node, "the loop %s",
                         note ? note : "has not made enough trips to be compiled yet");
        else if (note && node == body->yield) tl_pass_note(&context, NULL, "the method %s", note);
        else if (note)
            explain_node(&context, node->kind == TL_NODE_REGION ? tl_main_node(node) : node, note);
    }
}
