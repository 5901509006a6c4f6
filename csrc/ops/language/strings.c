/* Strings: indexing, comparing, case and padding. They are bytes, and only ASCII has letters. */
#include <string.h>

#include "ops/language/sequence.h"
#include "ops/language/text.h"

static const tl_string *self(const tl_call *call) { return call->args[0].string; }

int tl_compare_strings(const tl_string *a, const tl_string *b) {
    int order = memcmp(a->bytes, b->bytes, (size_t)TL_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* The row's data lists the outcomes for which it is true. */
static tl_status run_compare(tl_call *call) {
    int order = tl_compare_strings(self(call), call->args[1].string);
    return tl_return(call, tl_bool(strchr(call->op->data, order < 0   ? '<'
                                                          : order > 0 ? '>'
                                                                      : '=')));
}

static tl_status run_length(tl_call *call) { return tl_return(call, tl_int(self(call)->length)); }

static tl_status run_get(tl_call *call) {
    int64_t at;
    TL_TRY(tl_arg_position(call, 1, self(call)->length, "string", &at));
    return tl_return_bytes(call, &self(call)->bytes[at], 1);
}

static tl_status run_slice(tl_call *call) {
    tl_slice_range span;
    TL_TRY(tl_arg_span(call, self(call)->length, &span));
    if (span.step == 1) return tl_return_bytes(call, self(call)->bytes + span.first, span.count);
    char *bytes = tl_scratch(call, span.count, 1);
    if (!bytes) return TL_ERR_MEMORY;
    for (int64_t i = 0; i < span.count; i++)
        bytes[i] = self(call)->bytes[span.first + i * span.step];
    return tl_return_bytes(call, bytes, span.count);
}

static tl_status run_list(tl_call *call) {
    TL_TRY(tl_list_new(self(call)->length, &call->results[0], call->err));
    for (int64_t i = 0; i < self(call)->length; i++)
        TL_TRY(
            tl_string_new(&self(call)->bytes[i], 1, &call->results[0].list->items[i], call->err));
    return TL_OK;
}

static tl_status run_add(tl_call *call) {
    return tl_join_strings(call->args[0].string, call->args[1].string, tl_first_arg_is_dying(call),
                           &call->results[0], call->err);
}

static tl_status run_join(tl_call *call) {
    const tl_list *parts = tl_arg_list(call, 1);
    tl_text text = {0};
    for (int64_t i = 0; i < parts->count; i++) {
        if (i) tl_write_string(&text, self(call));
        tl_write_string(&text, parts->items[i].string);
    }
    return tl_return_text(call, &text, TL_OK);
}

/* Classes of characters, whatever the locale. */

enum { UPPER = 1, LOWER = 2, DIGIT = 4, SPACE = 8, PRINTABLE = 16, LETTER = UPPER | LOWER };

static int classes_of(char c) {
    return (c >= 'A' && c <= 'Z' ? UPPER : 0) | (c >= 'a' && c <= 'z' ? LOWER : 0) |
           (c >= '0' && c <= '9' ? DIGIT : 0) | (c == ' ' || (c >= '\t' && c <= '\r') ? SPACE : 0) |
           (c >= ' ' && c <= '~' ? PRINTABLE : 0);
}

static bool all_in(const tl_string *string, int classes) {
    for (int64_t i = 0; i < string->length; i++)
        if (!(classes_of(string->bytes[i]) & classes)) return false;
    return string->length > 0 || classes == PRINTABLE;
}

static tl_status run_all_in(tl_call *call) {
    return tl_return(call, tl_bool(all_in(self(call), call->op->variant)));
}

/* PyTorch's, which has no underscores. */
static tl_status run_is_identifier(tl_call *call) {
    const tl_string *name = self(call);
    return tl_return(
        call, tl_bool(all_in(name, LETTER | DIGIT) && (classes_of(name->bytes[0]) & LETTER)));
}

enum { TO_UPPER, TO_LOWER, SWAP, CAPITALIZE, TITLE };

static char recased(const tl_string *string, int64_t i, int how) {
    char c = string->bytes[i];
    int wanted = how == TO_UPPER ? UPPER : LOWER, is = classes_of(c) & LETTER;
    if (how == SWAP) wanted = is ^ LETTER;
    if (how >= CAPITALIZE && i == 0) wanted = UPPER;
    if (how == TITLE && i > 0 && !(classes_of(string->bytes[i - 1]) & LETTER)) wanted = UPPER;
    return (char)(is && is != wanted ? c ^ ('a' - 'A') : c);
}

static tl_status run_recase(tl_call *call) {
    char *bytes = tl_scratch(call, self(call)->length, 1);
    if (!bytes) return TL_ERR_MEMORY;
    for (int64_t i = 0; i < self(call)->length; i++)
        bytes[i] = recased(self(call), i, call->op->variant);
    return tl_return_bytes(call, bytes, self(call)->length);
}

static tl_status run_has_case(tl_call *call) {
    const tl_string *string = self(call);
    bool has_letter = false, unchanged = true;
    for (int64_t i = 0; i < string->length; i++) {
        has_letter |= (classes_of(string->bytes[i]) & LETTER) != 0;
        unchanged &= recased(string, i, call->op->variant) == string->bytes[i];
    }
    return tl_return(call, tl_bool(has_letter && unchanged));
}

/* Padding and stripping. */

enum { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT };

static tl_status run_pad(tl_call *call) {
    bool has_filler = call->arg_count > 2;
    TL_REQUIRE(call, !has_filler || call->args[2].string->length == 1,
               "TypeError: The fill character must be exactly one character long");
    int64_t length = self(call)->length, width = TL_MAX(tl_arg_int(call, 1), length);
    int64_t before = call->op->variant == RIGHT ? 0 : width - length;
    if (call->op->variant == BOTH) before = before / 2 + (before & width & 1);
    char *bytes = tl_scratch(call, width, 1);
    if (!bytes) return TL_ERR_MEMORY;
    memset(bytes, has_filler ? tl_arg_string(call, 2)[0] : '0', (size_t)width);
    memcpy(bytes + before, self(call)->bytes, (size_t)length);
    return tl_return_bytes(call, bytes, width);
}

static tl_status run_strip(tl_call *call) {
    const tl_string *set = call->args[1].string;
    const char *start = self(call)->bytes, *end = start + self(call)->length;
    while ((call->op->variant & LEFT) && start < end &&
           memchr(set->bytes, *start, (size_t)set->length))
        start++;
    while ((call->op->variant & RIGHT) && start < end &&
           memchr(set->bytes, end[-1], (size_t)set->length))
        end--;
    return tl_return_bytes(call, start, end - start);
}

/* Columns count from the start of the string, not of the line. */
static tl_status run_expand_tabs(tl_call *call) {
    int64_t size = tl_arg_int(call, 1);
    if (size > INT32_MAX) return tl_refuse(call, "a tab of %" PRId64 " columns is too wide", size);
    tl_text text = {0};
    for (int64_t i = 0; i < self(call)->length; i++) {
        if (self(call)->bytes[i] != '\t') tl_text_append(&text, &self(call)->bytes[i], 1);
        else if (size > 0)
            tl_text_printf(&text, "%*s", (int)(size - (int64_t)text.length % size), "");
    }
    return tl_return_text(call, &text, TL_OK);
}

#define COMPARE_ROW(name, outcomes)                                                                \
    {                                                                                              \
        TL_DIRECT("aten::" name ".str(str a, str b) -> bool", TL_NEVER_RAISES, run_compare),       \
            .data = (outcomes)                                                                     \
    }
#define TEST_ROW(name, run, which)                                                                 \
    { TL_DIRECT("aten::" name "(str self) -> bool", TL_NEVER_RAISES, run), .variant = (which) }
#define RECASE_ROW(name, how)                                                                      \
    { TL_DIRECT("aten::" name "(str self) -> str", TL_PURE, run_recase), .variant = (how) }
#define PAD_ROW(name, sides)                                                                       \
    {                                                                                              \
        TL_DIRECT("aten::" name "(str self, int width, str fillchar=\" \") -> str", TL_PURE,       \
                  run_pad),                                                                        \
            .variant = (sides)                                                                     \
    }
#define STRIP_ROW(name, sides)                                                                     \
    {                                                                                              \
        TL_DIRECT("aten::" name "(str self, str chars=\" \\n\\t\\f\\v\") -> str", TL_PURE,         \
                  run_strip),                                                                      \
            .variant = (sides)                                                                     \
    }

static const tl_op rows[] = {
    COMPARE_ROW("eq", "="),
    COMPARE_ROW("ne", "<>"),
    COMPARE_ROW("lt", "<"),
    COMPARE_ROW("le", "<="),
    COMPARE_ROW("gt", ">"),
    COMPARE_ROW("ge", ">="),
    {TL_DIRECT("aten::len.str(str s) -> int", TL_NEVER_RAISES, run_length)},
    {TL_DIRECT("aten::__getitem__.str(str s, int index) -> str", TL_PURE, run_get)},
    {TL_DIRECT("aten::slice.str(str string, int? start=None, int? end=None, int step=1) -> str",
               TL_PURE, run_slice)},
    {TL_DIRECT("aten::list(str t) -> str[]", TL_PURE, run_list)},
    {TL_DIRECT("aten::add.str(str a, str b) -> str", TL_PURE, run_add)},
    {TL_DIRECT("aten::join(str self, str[] values) -> str", TL_PURE, run_join)},
    TEST_ROW("isalpha", run_all_in, LETTER),
    TEST_ROW("isalnum", run_all_in, LETTER | DIGIT),
    TEST_ROW("isdigit", run_all_in, DIGIT),
    TEST_ROW("isdecimal", run_all_in, DIGIT),
    TEST_ROW("isnumeric", run_all_in, DIGIT),
    TEST_ROW("isspace", run_all_in, SPACE),
    TEST_ROW("isprintable", run_all_in, PRINTABLE),
    TEST_ROW("isidentifier", run_is_identifier, 0),
    TEST_ROW("isupper", run_has_case, TO_UPPER),
    TEST_ROW("islower", run_has_case, TO_LOWER),
    TEST_ROW("istitle", run_has_case, TITLE),
    RECASE_ROW("upper", TO_UPPER),
    RECASE_ROW("lower", TO_LOWER),
    RECASE_ROW("swapcase", SWAP),
    RECASE_ROW("capitalize", CAPITALIZE),
    RECASE_ROW("title", TITLE),
    PAD_ROW("ljust", RIGHT),
    PAD_ROW("rjust", LEFT),
    PAD_ROW("center", BOTH),
    {TL_DIRECT("aten::zfill(str self, int width) -> str", TL_PURE, run_pad), .variant = LEFT},
    STRIP_ROW("lstrip", LEFT),
    STRIP_ROW("rstrip", RIGHT),
    STRIP_ROW("strip", BOTH),
    {TL_DIRECT("aten::expandtabs(str self, int tabsize=8) -> str", TL_PURE, run_expand_tabs)},
};
TL_OPERATORS(strings, rows);
