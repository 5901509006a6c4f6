#include "vm/diagnostics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "regions/region.h"
#include "vm/code.h"

enum { MOST_VALUES_SHOWN = 8, PLACE_CAPACITY = TL_MESSAGE_CAPACITY / 2, MOST_LINES_SHOWN = 5 };

static void print_source(tl_text *text, const tl_source *source) {
    if (source->file) tl_text_printf(text, "File \"%s\", line %d", source->file, source->line);
    if (source->scope && *source->scope)
        tl_text_printf(text, "%sin %s", source->file ? ", " : "", source->scope);
    if (source->text) tl_text_printf(text, ": %s", source->text + strspn(source->text, " \t"));
}

static void print_values(tl_text *text, const tl_value *values, int64_t count, bool nested) {
    for (int64_t i = 0; i < count && i <= MOST_VALUES_SHOWN; i++) {
        tl_value value = values[i];
        if (i > 0) tl_text_put(text, ", ");
        if (i == MOST_VALUES_SHOWN) {
            tl_text_put(text, "...");
        } else if (tl_is_tensor(value)) {
            const tl_layout *layout = &value.tensor->layout;
            tl_text_printf(text, "%s%s", tl_dtype_name(layout->dtype), tl_shape_text(layout).text);
        } else if (value.tag == TL_TAG_LIST && !nested) {
            tl_text_put(text, "[");
            print_values(text, value.list->items, value.list->count, true);
            tl_text_put(text, "]");
        } else if (value.tag == TL_TAG_INT) {
            tl_text_printf(text, "%" PRId64, value.i);
        } else if (value.tag == TL_TAG_FLOAT) {
            tl_text_printf(text, "%g", value.f);
        } else {
            tl_text_put(text, value.tag != TL_TAG_BOOL ? tl_tag_name(value.tag)
                              : value.i                ? "True"
                                                       : "False");
        }
    }
}

/* Releases `place`. */
static void append_place(tl_error *err, tl_text *place, const tl_source *source) {
    if (source && (source->file || source->text)) {
        tl_text_put(place, "\n  ");
        print_source(place, source);
    }
    /* A long message gives way, so that the place always shows. */
    err->message[TL_MESSAGE_CAPACITY - 1 - TL_MIN(place->length, PLACE_CAPACITY)] = '\0';
    tl_error_append(err, "%s", tl_text_string(place));
    tl_text_release(place);
}

void tl_locate_failure(tl_error *err, const tl_node *node, const tl_value *args) {
    tl_text place = {0};
    /* The script's own exception speaks for itself, and so does an operator that we lack. */
    if (!TL_CALLS(node, "prim::RaiseException", "tl::unsupported")) {
        tl_text_put(&place, "\n  in ");
        if (node->label) tl_text_put(&place, node->label);
        else tl_print_callee_name(&place, node->callee);
        tl_text_put(&place, "(");
        print_values(&place, args, node->input_count, false);
        tl_text_put(&place, ")");
    }
    append_place(err, &place, node->source);
}

void tl_locate_source(tl_error *err, const tl_source *source) {
    append_place(err, &(tl_text){0}, source);
}

static int compare_text(const char *a, const char *b) { return strcmp(a ? a : "", b ? b : ""); }

static int compare_places(const void *left, const void *right) {
    const tl_node *a = *(const tl_node *const *)left, *b = *(const tl_node *const *)right;
    int order = compare_text(a->label, b->label);
    if (order || !a->source || !b->source) return order ? order : !a->source - !b->source;
    order = compare_text(a->source->file, b->source->file);
    return order ? order
                 : (a->source->line > b->source->line) - (a->source->line < b->source->line);
}

void tl_print_unsupported(tl_text *text, const tl_compiled_method *method) {
    size_t count = (size_t)method->unsupported_count;
    if (count == 0) return;
    const tl_node **nodes = tl_calloc(count, sizeof *nodes);
    if (!nodes) {
        text->failed = true;
        return;
    }
    memcpy(nodes, method->unsupported, count * sizeof *nodes);
    qsort(nodes, count, sizeof *nodes, compare_places);
    int shown = 0;
    for (size_t i = 0; i < count; i++) {
        const tl_node *node = nodes[i];
        if (i == 0 || compare_text(node->label, nodes[i - 1]->label) != 0) {
            tl_text_printf(text, "  %s", node->label ? node->label : "an unnamed operator");
            if (node->advice) tl_text_printf(text, ": %s", node->advice);
            tl_text_put(text, "\n");
            shown = 0;
        } else if (compare_places(&nodes[i], &nodes[i - 1]) == 0) {
            continue;
        }
        if (!node->source || shown++ > MOST_LINES_SHOWN) continue;
        tl_text_put(text, "    ");
        if (shown > MOST_LINES_SHOWN) tl_text_put(text, "and on more lines");
        else print_source(text, node->source);
        tl_text_put(text, "\n");
    }
    tl_free(nodes);
}

static void print_remark(tl_text *text, const tl_node *region, const char *sort, const char *verb,
                         const char *const *remark) {
    const char *reason = __atomic_load_n(remark, __ATOMIC_RELAXED);
    if (!reason) return;
    const tl_node *charged = tl_main_node(region);
    tl_pass_note(&(tl_pass_context){.pass_name = sort, .report = text}, charged,
                 "the region of %s %s because %s",
                 charged->kind == TL_NODE_CALL ? charged->callee.op->name : "a loop", verb, reason);
}

void tl_print_remarks(tl_text *text, const tl_compiled_method *method) {
    for (int i = 0; method->code && i < method->code->site_count; i++) {
        const tl_call_site *call = &method->code->sites[i];
        const tl_remarks *remarks = call->site.remarks;
        if (!remarks) continue;
        print_remark(text, call->node, "declined", "declined", &remarks->decline);
        print_remark(text, call->node, "detour", "is slowed", &remarks->detour);
    }
    if (method->code) tl_explain_units(&method->code->units, text);
}
