/* Where a node came from, out of two texts in its metadata.
 *
 *   stack_trace      Python's traceback, with the innermost frame last
 *   nn_module_stack  "key,path,class" for each module, outermost first, with ";" between them */
#include <limits.h>

#include "frontend/export/importer.h"
#include "frontend/sources.h"

typedef struct span {
    const char *start;
    size_t length;
} span;

static const char *metadata_of(const tl_json *node, const char *key) {
    return tl_json_text(tl_json_get(tl_json_get(node, "metadata"), key));
}

/* The code that FX generates for a graph counts as PyTorch's. */
static bool is_in_pytorch(span file) {
    return tl_is_pytorch_file(file.start, file.length) ||
           tl_text_after(file.start, "<eval_with_key>");
}

typedef struct frame {
    span file, text;
    int line;
} frame;

/* The innermost frame in the model's own code, or else the innermost of all. */
static frame find_frame(const char *trace) {
    frame best = {0};
    while (trace && *trace) {
        const char *file = tl_text_after(trace + strspn(trace, " "), "File \"");
        trace += strcspn(trace, "\n");
        trace += *trace == '\n';
        if (!file) continue;
        frame found = {.file = {file, strcspn(file, "\"\n")}};
        const char *digits = tl_text_after(file + found.file.length, "\", line ");
        tl_json line;
        if (digits && tl_read_json_number(digits, &line))
            found.line = (int)TL_MIN(tl_json_int_or(&line, 0), INT_MAX);
        const char *text = trace + strspn(trace, " ");
        if (!tl_text_after(text, "File \"")) found.text = (span){text, strcspn(text, "\n")};
        if (!best.file.start || is_in_pytorch(best.file) || !is_in_pytorch(found.file))
            best = found;
    }
    return best;
}

static span find_scope(const char *modules) {
    if (!modules) return (span){0};
    const char *last = strrchr(modules, ';');
    if (!last) last = modules;
    const char *begin = strchr(last, ','), *end = strrchr(last, ',');
    return begin != end ? (span){begin + 1, (size_t)(end - begin - 1)} : (span){0};
}

/* `previous` if that is the same text. */
static const char *kept(tl_importer *in, span text, const char *previous) {
    if (text.length == 0) return NULL;
    if (previous && strlen(previous) == text.length &&
        memcmp(previous, text.start, text.length) == 0)
        return previous;
    return tl_built(&in->builder,
                    tl_arena_string(&in->builder.script->arena, text.start, text.length));
}

void tl_import_source(tl_importer *in, const tl_json *node) {
    static const tl_source nowhere;
    const tl_source *previous = in->builder.source ? in->builder.source : &nowhere;
    frame place = find_frame(metadata_of(node, "stack_trace"));
    tl_source source = {
        .file = kept(in, place.file, previous->file),
        .line = place.line,
        .text = kept(in, place.text, previous->text),
        .scope = kept(in, find_scope(metadata_of(node, "nn_module_stack")), previous->scope)};
    if (source.file == previous->file && source.line == previous->line &&
        source.text == previous->text && source.scope == previous->scope)
        return;
    tl_source *own = tl_built(&in->builder, TL_ARENA_NEW(&in->builder.script->arena, tl_source, 1));
    if (own) *own = source;
    in->builder.source = own;
}

const char *tl_exported_class_name(tl_importer *in, const tl_json *graph) {
    const tl_json *nodes = tl_json_get(graph, "nodes");
    for (int i = 0; i < tl_json_count(nodes); i++) {
        const char *modules = metadata_of(&nodes->items[i], "nn_module_stack");
        /* The root's path is empty. */
        const char *name = tl_text_after(modules ? strchr(modules, ',') : NULL, ",,");
        if (!name || tl_text_after(name, "_empty_nn_module")) continue;
        const char *end = name + strcspn(name, ";"), *start = end;
        while (start > name && start[-1] != '.') start--;
        if (start < end) return tl_import_text(in, "%.*s", (int)(end - start), start);
    }
    return "ExportedProgram";
}
