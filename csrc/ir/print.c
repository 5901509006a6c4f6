#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/numbers.h"
#include "ir/inspect.h"

enum { SHOWN_ITEMS = 16, SHOWN_DEPTH = 3, SHOWN_BYTES = 60 };

/* The fewest digits that read back as the same number. */
static void print_float(tl_text *text, double x) {
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        tl_format(digits, sizeof digits, "%.*g", precision, x);
        if (tl_parse_float(digits, NULL) == x) break;
    }
    tl_text_printf(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void print_string(tl_text *text, const tl_string *string) {
    tl_text_put(text, "\"");
    for (int64_t i = 0; i < TL_MIN(string->length, SHOWN_BYTES); i++) {
        unsigned char byte = (unsigned char)string->bytes[i];
        if (byte == '"' || byte == '\\') tl_text_printf(text, "\\%c", byte);
        else if (byte < ' ' || byte > '~') tl_text_printf(text, "\\x%02x", byte);
        else tl_text_append(text, &byte, 1);
    }
    tl_text_put(text, string->length > SHOWN_BYTES ? "\"..." : "\"");
}

static void print_value(tl_text *text, tl_value value, int depth);

static void print_items(tl_text *text, const tl_list *list, const char *brackets, int depth) {
    int64_t shown = depth < SHOWN_DEPTH ? TL_MIN(list->count, SHOWN_ITEMS) : 0;
    tl_text_append(text, brackets, 1);
    for (int64_t i = 0; i < shown; i++) {
        if (i > 0) tl_text_put(text, ", ");
        print_value(text, list->items[i], depth + 1);
    }
    if (shown < list->count) tl_text_put(text, shown ? ", ..." : "...");
    tl_text_append(text, brackets + 1, 1);
}

static void print_value(tl_text *text, tl_value value, int depth) {
    switch (value.tag) {
    case TL_TAG_NONE: tl_text_put(text, "None"); break;
    case TL_TAG_BOOL: tl_text_put(text, value.i ? "True" : "False"); break;
    case TL_TAG_INT: tl_text_printf(text, "%" PRId64, value.i); break;
    case TL_TAG_FLOAT: print_float(text, value.f); break;
    case TL_TAG_TYPE: tl_print_type(text, value.type); break;
    case TL_TAG_COMPLEX:
        tl_text_printf(text, "(%g%+gj)", value.boxed->real, value.boxed->imag);
        break;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: print_string(text, value.string); break;
    case TL_TAG_LIST: print_items(text, value.list, "[]", depth); break;
    case TL_TAG_TUPLE: print_items(text, value.list, "()", depth); break;
    case TL_TAG_TENSOR:
        tl_text_printf(text, "<%s%s>", tl_dtype_name(value.tensor->layout.dtype),
                       tl_shape_text(&value.tensor->layout).text);
        break;
    case TL_TAG_OBJECT:
    case TL_TAG_ENUM: tl_text_printf(text, "<%s>", value.object->class_name->bytes); break;
    default: tl_text_printf(text, "<%s>", tl_tag_name(value.tag)); break;
    }
}

void tl_print_constant(tl_text *text, tl_value value) { print_value(text, value, 0); }

static void print_var(tl_text *text, const tl_var *var) {
    if (var->is_undefined) tl_text_put(text, "undefined");
    else if (var->is_constant) tl_print_constant(text, var->constant);
    else if (var->name) tl_text_printf(text, "%%%s_%d", var->name, var->id);
    else tl_text_printf(text, "%%%d", var->id);
}

static void print_definitions(tl_text *text, tl_var *const *vars, int count) {
    for (int i = 0; i < count; i++) {
        if (i > 0) tl_text_put(text, ", ");
        print_var(text, vars[i]);
        tl_text_put(text, ": ");
        tl_print_type(text, vars[i]->type);
    }
}

static void print_action(tl_text *text, const tl_node *node) {
    switch (node->kind) {
    case TL_NODE_IF: tl_text_put(text, "prim::If"); break;
    case TL_NODE_LOOP: tl_text_put(text, "prim::Loop"); break;
    case TL_NODE_YIELD: tl_text_put(text, node->block->owner ? "yield" : "return"); break;
    case TL_NODE_UNSUPPORTED:
        tl_text_printf(text, "unsupported %s", node->label ? node->label : "?");
        break;
    default: tl_print_callee_name(text, node->callee); break;
    }
    tl_text_put(text, "(");
    for (int i = 0; i < node->input_count; i++) {
        if (i > 0) tl_text_put(text, ", ");
        print_var(text, tl_input(node, i));
    }
    tl_text_put(text, ")");
}

static void print_block(tl_text *text, const tl_block *block, const char *title, int indent) {
    tl_text_printf(text, "%*s%s", indent, "", title);
    if (block->parameter_count > 0) {
        tl_text_put(text, "(");
        print_definitions(text, block->parameters, block->parameter_count);
        tl_text_put(text, ")");
    }
    tl_text_put(text, ":\n");
    for (const tl_node *node = block->first; node; node = node->next) {
        if (node == block->yield && node->input_count == 0) break;
        tl_text_printf(text, "%*s", indent + 2, "");
        print_definitions(text, node->outputs, node->output_count);
        if (node->output_count > 0) tl_text_put(text, " = ");
        print_action(text, node);
        if (node->source && node->source->line > 0)
            tl_text_printf(text, "  # line %d", node->source->line);
        tl_text_put(text, "\n");
        for (int b = 0; b < node->block_count; b++) {
            const char *inner = node->kind == TL_NODE_LOOP     ? "each"
                                : node->kind == TL_NODE_REGION ? "meaning"
                                : b == 0                       ? "then"
                                                               : "else";
            print_block(text, node->blocks[b], inner, indent + 4);
        }
    }
}

void tl_print_graph(tl_text *text, const tl_graph *graph) {
    print_block(text, graph->body, "graph", 0);
}
