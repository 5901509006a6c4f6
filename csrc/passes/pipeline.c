#include "passes/pipeline.h"

#include <stdarg.h>
#include <string.h>

#include "base/os/numbers.h"
#include "ir/inspect.h"
#include "passes/integer_layers.h"
#include "passes/simplify/simplify.h"

/* What runs at each node of the simplifying walk, in this order. */
static const tl_simplification *const simplifications[] = {
    &tl_fold_constants, &tl_fold_branches, &tl_fold_type_tests, &tl_fold_tuples,
    &tl_split_tuples,   &tl_fold_lists,    &tl_fold_dicts,      &tl_fold_fields,
    &tl_fold_ranks,     &tl_fold_sizes,    &tl_fold_identities, &tl_fold_traced_sizes,
    &tl_unroll_loops,   &tl_purify,        &tl_select_early};
enum { SIMPLIFICATION_COUNT = TL_COUNT_OF(simplifications) };

/* Each list ends with NULL. The first takes turns with the walk until nothing changes; that is
 * done before the second, and again after it. */
static const tl_pass *const cleaning_passes[] = {&tl_remove_dead_code, &tl_share_subexpressions,
                                                 NULL};
static const tl_pass *const moving_passes[] = {&tl_fuse_integer_layers, &tl_lower_copies,
                                               &tl_merge_copies,        &tl_remove_clones,
                                               &tl_hoist_invariants,    NULL};
static const tl_pass *const *const stages[] = {cleaning_passes, moving_passes};
enum { MOST_ROUNDS = 8 };

const char *tl_rewrite_name(int index) {
    if (index >= 0 && index < SIMPLIFICATION_COUNT) return simplifications[index]->name;
    index -= SIMPLIFICATION_COUNT;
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
    (void)tl_format_list(note, sizeof note, format, arguments);
    va_end(arguments);
    tl_text_printf(context->report, "%s: %s", context->pass_name, note);
    const tl_source *source = node ? node->source : NULL;
    if (source && source->file)
        tl_text_printf(context->report, " (%s:%d)", source->file, source->line);
    tl_text_put(context->report, "\n");
}

bool tl_pass_is_enabled(const tl_options *options, const char *name) {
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

tl_status tl_run_pass(tl_pass_context *context, const tl_options *options, const tl_pass *pass) {
    if (!tl_pass_is_enabled(options, pass->name)) return TL_OK;
    context->pass_name = pass->name;
    TL_TRY(pass->run(context));
    return verify(context);
}

/* `change_counts` is indexed as tl_rewrite_name is. */
typedef struct pipeline {
    tl_pass_context context;
    const tl_options *options;
    tl_folded_calls folded;
    int change_counts[SIMPLIFICATION_COUNT + TL_COUNT_OF(cleaning_passes) +
                      TL_COUNT_OF(moving_passes)];
} pipeline;

static tl_status run_stage(pipeline *p, const tl_pass *const *passes) {
    for (; *passes; passes++) {
        int before = p->context.change_count;
        TL_TRY(tl_run_pass(&p->context, p->options, *passes));
        for (int i = 0; i < (int)TL_COUNT_OF(p->change_counts); i++)
            if (tl_rewrite_name(i) == (*passes)->name)
                p->change_counts[i] += p->context.change_count - before;
    }
    return TL_OK;
}

static tl_status simplify_fully(pipeline *p) {
    const tl_simplification *enabled[SIMPLIFICATION_COUNT];
    for (int i = 0; i < SIMPLIFICATION_COUNT; i++)
        enabled[i] =
            tl_pass_is_enabled(p->options, simplifications[i]->name) ? simplifications[i] : NULL;
    for (int round = 0, before = -1; round < MOST_ROUNDS && before != p->context.change_count;
         round++) {
        before = p->context.change_count;
        p->context.pass_name = "simplify";
        TL_TRY(
            tl_simplify(&p->context, enabled, SIMPLIFICATION_COUNT, &p->folded, p->change_counts));
        TL_TRY(verify(&p->context));
        TL_TRY(run_stage(p, cleaning_passes));
    }
    return TL_OK;
}

static tl_status run_pipeline(pipeline *p) {
    TL_TRY(simplify_fully(p));
    int simplified = p->context.change_count;
    TL_TRY(run_stage(p, moving_passes));
    return p->context.change_count == simplified ? TL_OK : simplify_fully(p);
}

static void note_change_counts(pipeline *p) {
    for (int i = 0; i < (int)TL_COUNT_OF(p->change_counts); i++) {
        int count = p->change_counts[i];
        p->context.pass_name = tl_rewrite_name(i);
        if (count > 0) tl_pass_note(&p->context, NULL, "%d change%s", count, count == 1 ? "" : "s");
    }
}

tl_status tl_optimize_graph(tl_module *module, tl_graph *graph, const tl_options *options,
                            tl_text *report, tl_error *err) {
    if (!options->optimize) return TL_OK;
    pipeline p = {.context = {.module = module, .graph = graph, .err = err, .report = report},
                  .options = options};
    tl_status status = run_pipeline(&p);
    tl_arena_release(&p.folded.arena);
    TL_TRY(status);
    note_change_counts(&p);
    return report && report->failed ? tl_fail_memory(err) : TL_OK;
}
