/* Where a node came from, out of the texts that PyTorch prints of it. */
#include <stdlib.h>

#include "frontend/description/tables.h"
#include "frontend/sources.h"

/* Without the spaces around it; NULL if nothing else is left. False means no memory. */
static bool keep_trimmed(tl_arena *arena, const char *start, const char *end, const char **out) {
    while (start < end && strchr(" \t\r\n", *start)) start++;
    while (start < end && strchr(" \t\r\n", end[-1])) end--;
    *out = start < end ? tl_arena_string(arena, start, (size_t)(end - start)) : NULL;
    return start == end || *out;
}

static bool is_underline(const char *line) {
    line += strspn(line, " \t");
    size_t tildes = strspn(line, "~");
    return tildes && (line[tildes] == '\n' || strncmp(line + tildes, " <--- HERE", 10) == 0);
}

/* A range in a script is `File "name", line 7`, and then some lines with tildes under the range. */
static bool read_script_range(tl_arena *arena, const char *range, tl_source *source) {
    static const char before[] = "File \"", after[] = "\", line ";
    const char *file = range + strspn(range, " \n"), *file_end = strstr(file, after);
    if (file_end && strncmp(file, before, strlen(before)) == 0) {
        source->line = (int)(strtol(file_end + strlen(after), NULL, 10) & INT32_MAX);
        if (!keep_trimmed(arena, file + strlen(before), file_end, &source->file)) return false;
    }
    for (const char *line = range, *end; (end = strchr(line, '\n')); line = end + 1)
        if (is_underline(end + 1)) return keep_trimmed(arena, line, end, &source->text);
    return true;
}

/* The path "layer1.0" for "layer1(Sequential).0(Block).UNKNOWN_INSTANCE(UNKNOWN_TYPE)". */
static bool read_scope(tl_arena *arena, const char *hierarchy, tl_source *source) {
    char *scope = *hierarchy ? tl_arena_string(arena, hierarchy, strlen(hierarchy)) : NULL;
    size_t used = 0;
    for (const char *part = hierarchy; scope && *part; part += *part == '.') {
        size_t length = strcspn(part, "(.");
        if (length && strncmp(part, "UNKNOWN_INSTANCE(", length + 1) != 0 &&
            strncmp(part, "SELF(", length + 1) != 0) {
            if (used) scope[used++] = '.';
            memcpy(scope + used, part, length);
            used += length;
        }
        part += strcspn(part, ".");
    }
    if (used) scope[used] = 0;
    source->scope = used ? scope : NULL;
    return scope || !*hierarchy;
}

tl_status tl_convert_source(tl_tables *tables, tl_value row, tl_source *source) {
    tl_arena *arena = &tables->script->arena;
    const char *range, *line, *hierarchy;
    bool has_example_types;
    TL_TRY(tl_read_row(tables, row, "kkkb", &range, &line, &hierarchy, &has_example_types));
    bool is_traced = tl_is_trace_stack(range, strlen(range));
    bool is_read = is_traced ? tl_read_trace_stack(arena, range, strlen(range), source) &&
                                   keep_trimmed(arena, line, line + strlen(line), &source->text)
                             : read_script_range(arena, range, source);
    /* A file with no debug records gives places in its own code, and may be of a trace. */
    bool has_no_record = source->file && strncmp(source->file, "code/", 5) == 0;
    source->is_saved_trace = (is_traced || has_no_record) && !has_example_types;
    return is_read && read_scope(arena, hierarchy, source) ? TL_OK : tl_fail_memory(tables->err);
}
