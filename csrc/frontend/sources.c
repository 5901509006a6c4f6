#include "frontend/sources.h"

#include <ctype.h>
#include <string.h>

typedef struct span {
    const char *start, *end;
} span;

static bool is_separator(char c) { return c == '/' || c == '\\'; }

static bool span_is(span text, const char *word) {
    size_t length = strlen(word);
    return (size_t)(text.end - text.start) == length && !memcmp(text.start, word, length);
}

/* Moves `part` on to the next name in the path. */
static bool next_part(span *part, const char *end) {
    if (part->end == end) return false;
    part->start = part->end + is_separator(*part->end);
    for (part->end = part->start; part->end < end && !is_separator(*part->end);) part->end++;
    return true;
}

/* Whether the path has a folder `torch` whose next name is wanted. A user's own folder may be
 * called that too. */
static bool is_under_torch(span path, bool (*is_wanted)(span name, bool is_last)) {
    bool follows_torch = false;
    for (span part = {path.start, path.start}; next_part(&part, path.end);) {
        if (follows_torch && is_wanted(part, part.end == path.end)) return true;
        follows_torch = part.start > path.start && span_is(part, "torch");
    }
    return false;
}

static bool is_library_part(span name, bool is_last) {
    static const char *const packages[] = {"nn", "jit", "amp", "ao", "autograd"};
    for (size_t i = 0; i < TL_COUNT_OF(packages); i++)
        if (span_is(name, packages[i])) return true;
    return is_last || (name.start < name.end && *name.start == '_');
}

static bool is_tracer_part(span name, bool is_last) { return !is_last && span_is(name, "jit"); }

bool tl_is_pytorch_file(const char *file, size_t length) {
    return is_under_torch((span){file, file + length}, is_library_part);
}

/* Reads a line from its end, since the file's name may hold anything. */
static bool read_frame(span line, span *file, int *number) {
    enum { MOST_DIGITS = 9 };
    const char *at = line.end;
    while (at > line.start && at[-1] != ' ') at--;
    if (at == line.end || at - line.start < 6 || memcmp(at - 3, "): ", 3) != 0) return false;
    const char *digits_end = at -= 3;
    while (at > line.start && isdigit((unsigned char)at[-1])) at--;
    if (at == digits_end || digits_end - at > MOST_DIGITS || at - line.start < 2 || at[-1] != '(')
        return false;
    *file = (span){line.start, at - 1};
    for (*number = 0; at < digits_end; at++) *number = 10 * *number + (*at - '0');
    return true;
}

static span line_at(const char *start, const char *end) {
    const char *newline = memchr(start, '\n', (size_t)(end - start));
    return (span){start, newline ? newline : end};
}

bool tl_is_trace_stack(const char *text, size_t length) {
    span file;
    int number;
    return length > 0 && read_frame(line_at(text, text + length), &file, &number);
}

bool tl_read_trace_stack(tl_arena *arena, const char *text, size_t length, tl_source *source) {
    span chosen = {0}, file;
    for (const char *at = text, *end = text + length; at < end;) {
        span line = line_at(at, end);
        at = line.end + (line.end < end);
        int number;
        if (!read_frame(line, &file, &number)) continue;
        /* Beyond the tracer's frames is the code that started the trace. */
        if (chosen.start && is_under_torch(file, is_tracer_part)) break;
        bool is_own = !is_under_torch(file, is_library_part);
        if (is_own || !chosen.start) {
            chosen = file;
            source->line = number;
        }
        if (is_own) break;
    }
    if (!chosen.start) return true;
    source->file = tl_arena_string(arena, chosen.start, (size_t)(chosen.end - chosen.start));
    return source->file != NULL;
}
