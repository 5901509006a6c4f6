/* Finding, replacing and splitting at substrings. Where these part from Python's methods, so do
 * TorchScript's. */
#include <string.h>

#include "dispatch/compose.h"
#include "ops/language/sequence.h"
#include "ops/language/text.h"

enum { FORWARD = 0, BACKWARD = 1, MUST_FIND = 2 };

static const tl_string *self(const tl_call *call) { return call->args[0].string; }
static const tl_string *pattern(const tl_call *call) { return call->args[1].string; }

static bool matches_at(const tl_call *call, int64_t at) {
    return !memcmp(self(call)->bytes + at, pattern(call)->bytes, (size_t)pattern(call)->length);
}

/* Where the pattern first or last lies within [start, end); -1 if nowhere. */
static int64_t search(const tl_call *call, int64_t start, int64_t end, int direction) {
    const tl_string *needle = pattern(call);
    if (end - start < needle->length) return -1;
    if (direction & BACKWARD) {
        for (int64_t at = end - needle->length; at >= start; at--)
            if (matches_at(call, at)) return at;
        return -1;
    }
    const char *bytes = self(call)->bytes;
    const char *found =
        memmem(bytes + start, (size_t)(end - start), needle->bytes, (size_t)needle->length);
    return found ? found - bytes : -1;
}

/* From arguments 2 and 3. An end of -1 is the string's end; the start may lie beyond it. */
static void read_bounds(const tl_call *call, int64_t *start, int64_t *end) {
    int64_t length = self(call)->length, first = tl_arg_int(call, 2), last = tl_arg_int(call, 3);
    *start = first < 0 ? TL_MAX(first + length, 0) : first;
    *end = last < 0 ? TL_MAX(last + length + 1, 0) : last;
}

static tl_status check_start(tl_call *call, int64_t start) {
    TL_REQUIRE(call, start <= self(call)->length, "start %" PRId64 " is beyond the string", start);
    return TL_OK;
}

static tl_status run_find(tl_call *call) {
    int64_t start, end, at = -1;
    read_bounds(call, &start, &end);
    if (end > start) {
        TL_TRY(check_start(call, start));
        at = search(call, start, TL_MIN(end, self(call)->length), call->op->variant);
    } else if (pattern(call)->length == 0) {
        at = start;
    }
    TL_REQUIRE(call, at >= 0 || !(call->op->variant & MUST_FIND),
               "ValueError: substring not found");
    return tl_return(call, tl_int(at));
}

static tl_status run_has_affix(tl_call *call) {
    int64_t start, end, length = pattern(call)->length;
    read_bounds(call, &start, &end);
    TL_TRY(check_start(call, start));
    if (end < start || end > self(call)->length) end = self(call)->length;
    int64_t at = call->op->variant == BACKWARD ? end - length : start;
    return tl_return(call, tl_bool(end - start >= length && matches_at(call, at)));
}

static tl_status check_pattern(tl_call *call) {
    TL_REQUIRE(call, pattern(call)->length > 0, "ValueError: empty separator");
    return TL_OK;
}

/* A match counts if it starts before the end. */
static tl_status run_count(tl_call *call) {
    int64_t at, end, count = 0;
    read_bounds(call, &at, &end);
    while ((at = search(call, at, self(call)->length, FORWARD)) >= 0 && at < end) {
        TL_TRY(check_pattern(call));
        count++;
        at += pattern(call)->length;
    }
    return tl_return(call, tl_int(count));
}

static tl_status run_replace(tl_call *call) {
    const tl_string *string = self(call);
    int64_t done = 0, left = tl_arg_int(call, 3), at;
    if (left < 0) TL_TRY(check_pattern(call));
    tl_text text = {0};
    for (; left && !text.failed && (at = search(call, done, string->length, FORWARD)) >= 0;
         left -= left > 0) {
        if (at == done && !pattern(call)->length && !call->args[2].string->length) break;
        tl_text_append(&text, string->bytes + done, (size_t)(at - done));
        tl_write_string(&text, call->args[2].string);
        done = at + pattern(call)->length;
    }
    tl_text_append(&text, string->bytes + done, (size_t)(string->length - done));
    return tl_return_text(call, &text, TL_OK);
}

static tl_status run_partition(tl_call *call) {
    int64_t length = self(call)->length, at = search(call, 0, length, call->op->variant);
    int64_t start = at >= 0 ? at : call->op->variant == BACKWARD ? 0 : length;
    int64_t cuts[] = {0, start, at >= 0 ? at + pattern(call)->length : start, length};
    for (int i = 0; i < 3; i++)
        TL_TRY(tl_string_new(self(call)->bytes + cuts[i], cuts[i + 1] - cuts[i], &call->results[i],
                             call->err));
    return TL_OK;
}

static tl_status add_piece(tl_call *call, int64_t start, int64_t end) {
    tl_value piece;
    TL_TRY(tl_string_new(self(call)->bytes + start, end - start, &piece, call->err));
    return tl_list_append(call->results[0].list, piece, call->err);
}

/* Splits at each byte of the set. `keep_empty` keeps the empty pieces before the last break. */
static tl_status split_at_any(tl_call *call, const char *set, bool keep_empty, bool keep_breaks) {
    int64_t start = 0, length = self(call)->length;
    TL_TRY(tl_list_new(0, &call->results[0], call->err));
    for (int64_t at = 0; at < length; at++) {
        char byte = self(call)->bytes[at];
        if (!byte || !strchr(set, byte)) continue;
        if (keep_empty || at > start) TL_TRY(add_piece(call, start, at));
        if (keep_breaks) TL_TRY(add_piece(call, at, at + 1));
        start = at + 1;
    }
    return start < length ? add_piece(call, start, length) : TL_OK;
}

#define LINE_BREAKS "\n\r\v\f\x1c\x1d\x1e\x85\xe2\x80\xa8\xa9"

static tl_status run_split_lines(tl_call *call) {
    return split_at_any(call, LINE_BREAKS, true, tl_arg_bool(call, 1));
}

static tl_status run_split(tl_call *call) {
    if (!tl_has_arg(call, 1)) return split_at_any(call, " \t" LINE_BREAKS, false, false);
    TL_TRY(check_pattern(call));
    TL_TRY(tl_list_new(0, &call->results[0], call->err));
    int direction = call->op->variant;
    int64_t start = 0, end = self(call)->length, at;
    for (int64_t left = tl_arg_int(call, 2);
         left && (at = search(call, start, end, direction)) >= 0; left -= left > 0) {
        int64_t after = at + pattern(call)->length;
        TL_TRY(direction == FORWARD ? add_piece(call, start, at) : add_piece(call, after, end));
        if (direction == FORWARD) start = after;
        else end = at;
    }
    TL_TRY(add_piece(call, start, end));
    if (direction == BACKWARD) TL_DO(call, "reverse.t", call->results[0]);
    return call->status;
}

#define BOUNDED_ROW(name, result, run, how)                                                        \
    {                                                                                              \
        TL_DIRECT("aten::" name "(str self, str substr, int start=0, int end=-1) -> " result,      \
                  TL_PURE, run),                                                                   \
            .variant = (how)                                                                       \
    }

static const tl_op rows[] = {
    BOUNDED_ROW("find", "int", run_find, FORWARD),
    BOUNDED_ROW("rfind", "int", run_find, BACKWARD),
    BOUNDED_ROW("index.str", "int", run_find, FORWARD | MUST_FIND),
    BOUNDED_ROW("rindex", "int", run_find, BACKWARD | MUST_FIND),
    BOUNDED_ROW("count", "int", run_count, FORWARD),
    BOUNDED_ROW("startswith", "bool", run_has_affix, FORWARD),
    BOUNDED_ROW("endswith", "bool", run_has_affix, BACKWARD),
    {TL_DIRECT("aten::replace(str self, str old, str new, int max=-1) -> str", TL_PURE,
               run_replace)},
    {TL_DIRECT("aten::partition(str self, str separator) -> (str, str, str)", TL_PURE,
               run_partition),
     .variant = FORWARD},
    {TL_DIRECT("aten::rpartition(str self, str separator) -> (str, str, str)", TL_PURE,
               run_partition),
     .variant = BACKWARD},
    {TL_DIRECT("aten::split.str(str self, str? separator=None, int max=-1) -> str[]", TL_PURE,
               run_split),
     .variant = FORWARD},
    {TL_DIRECT("aten::rsplit(str self, str separator=\" \", int max=-1) -> str[]", TL_PURE,
               run_split),
     .variant = BACKWARD},
    {TL_DIRECT("aten::splitlines(str self, bool keepends=False) -> str[]", TL_PURE,
               run_split_lines)},
};
TL_OPERATORS(string_search, rows);
