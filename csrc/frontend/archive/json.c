#include "frontend/archive/json.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os/numbers.h"
#include "frontend/archive/source.h"

typedef struct reader {
    const char *start, *at, *end;
    tl_arena *arena;
    tl_error *err;
    tl_json *pending; /* the items of the arrays and objects that are still open */
    size_t pending_count, pending_capacity;
    int value_count;
} reader;

static tl_status unreadable(const reader *in) {
    if (in->at >= in->end) return tl_fail_damaged(in->err, "its JSON ends too early");
    return tl_fail_damaged(in->err, "its JSON is malformed at byte %td", in->at - in->start);
}

static bool accept(reader *in, const char *word) {
    in->at += strspn(in->at, " \t\r\n");
    size_t length = strlen(word);
    if (strncmp(in->at, word, length) != 0) return false;
    in->at += length;
    return true;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* The sign is applied digit by digit, since the least integer has no positive twin. */
static const char *read_number(const char *text, int sign, tl_json *out) {
    if (!is_digit(*text)) return NULL;
    const char *at = text;
    bool fits = true;
    int64_t whole = 0;
    for (; is_digit(*at); at++)
        fits = fits && tl_checked_mul(whole, 10, &whole) &&
               tl_checked_add(whole, (int64_t)sign * (*at - '0'), &whole);
    if (fits && *at != '.' && *at != 'e' && *at != 'E') {
        *out = (tl_json){.kind = TL_JSON_INT, .i = whole};
        return at;
    }
    char *end;
    *out = (tl_json){.kind = TL_JSON_FLOAT, .f = sign * tl_parse_float(text, &end)};
    return end;
}

const char *tl_read_json_number(const char *text, tl_json *out) {
    return read_number(text, 1, out);
}

/* Of the `\uXXXX` at `at`, or -1. */
static int32_t code_unit_at(const char *at) {
    enum { DIGITS = 4 };
    if (at[0] != '\\' || at[1] != 'u') return -1;
    char digits[DIGITS + 1] = {0};
    for (int i = 0; i < DIGITS && at[2 + i]; i++) digits[i] = at[2 + i];
    if (strspn(digits, "0123456789abcdefABCDEF") != DIGITS) return -1;
    return (int32_t)strtol(digits, NULL, 16);
}

static char *put_utf8(char *out, int32_t code) {
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(extra ? (0xff80 >> extra) | code >> 6 * extra : code);
    while (extra-- > 0) *out++ = (char)(0x80 | (code >> 6 * extra & 0x3f));
    return out;
}

/* Gives the end of what it wrote, which is shorter than the escape; NULL for a bad one. */
static char *read_escape(reader *in, char *out) {
    enum { UNIT_LENGTH = 6 };
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, in->at[1], sizeof letters - 1);
    if (letter) {
        in->at += 2;
        *out = meanings[letter - letters];
        return out + 1;
    }
    int32_t code = code_unit_at(in->at);
    if (code < 0) return NULL;
    in->at += UNIT_LENGTH;
    int32_t low = code >> 10 == 0xd800 >> 10 ? code_unit_at(in->at) : -1;
    if (low < 0xdc00 || low > 0xdfff) return put_utf8(out, code);
    in->at += UNIT_LENGTH;
    return put_utf8(out, 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)));
}

/* After its opening quote. */
static tl_status read_string(reader *in, tl_json *out) {
    const char *close = in->at;
    while (close < in->end && *close != '"') close += *close == '\\' ? 2 : 1;
    if (close >= in->end) {
        in->at = in->end;
        return unreadable(in);
    }
    char *text = tl_arena_alloc(in->arena, (size_t)(close - in->at) + 1, 1), *next = text;
    if (!text) return tl_fail_memory(in->err);
    while (in->at < close) {
        if (*in->at != '\\') *next++ = *in->at++;
        else if (!(next = read_escape(in, next))) return unreadable(in);
    }
    in->at = close + 1;
    *out = (tl_json){.kind = TL_JSON_STRING, .count = (int)(next - text), .text = text};
    return TL_OK;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const tl_json *)a)->key, ((const tl_json *)b)->key);
}

static tl_status read_value(reader *in, int depth, tl_json *out);

static tl_status read_item(reader *in, tl_json_kind container, int depth) {
    tl_json key = {0}, item;
    if (container == TL_JSON_OBJECT) {
        if (!accept(in, "\"")) return unreadable(in);
        TL_TRY(read_string(in, &key));
        if (!accept(in, ":")) return unreadable(in);
    }
    TL_TRY(read_value(in, depth, &item));
    item.key = key.text;
    if (!tl_grow((void *)&in->pending, &in->pending_capacity, in->pending_count + 1, sizeof item))
        return tl_fail_memory(in->err);
    in->pending[in->pending_count++] = item;
    return TL_OK;
}

/* After its opening bracket. */
static tl_status read_container(reader *in, tl_json_kind kind, int depth, tl_json *out) {
    if (depth == TL_MAX_JSON_DEPTH)
        return tl_fail(in->err, TL_ERR_FORMAT, "the JSON nests more than %d deep", depth);
    const char *close = kind == TL_JSON_OBJECT ? "}" : "]";
    size_t first = in->pending_count;
    while (!accept(in, close)) {
        if (in->pending_count > first && !accept(in, ",")) return unreadable(in);
        TL_TRY(read_item(in, kind, depth + 1));
    }
    size_t count = in->pending_count - first;
    *out = (tl_json){.kind = kind, .count = (int)count};
    if (count == 0) return TL_OK;
    tl_json *items = TL_ARENA_NEW(in->arena, tl_json, count);
    if (!items) return tl_fail_memory(in->err);
    out->items = memcpy(items, in->pending + first, count * sizeof *items);
    in->pending_count = first;
    if (kind == TL_JSON_ARRAY) return TL_OK;
    qsort(items, count, sizeof *items, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (compare_keys(&items[i - 1], &items[i]) == 0)
            return tl_fail_damaged(in->err, "its JSON repeats the key '%.100s'", items[i].key);
    return TL_OK;
}

static tl_status read_value(reader *in, int depth, tl_json *out) {
    static const tl_json words[] = {
        {.key = "null", .kind = TL_JSON_NULL},
        {.key = "true", .kind = TL_JSON_BOOL, .i = true},
        {.key = "false", .kind = TL_JSON_BOOL, .i = false},
        {.key = "NaN", .kind = TL_JSON_FLOAT, .f = NAN},
        {.key = "Infinity", .kind = TL_JSON_FLOAT, .f = INFINITY},
        {.key = "-Infinity", .kind = TL_JSON_FLOAT, .f = -INFINITY},
    };
    if (++in->value_count > TL_MAX_JSON_VALUES)
        return tl_fail(in->err, TL_ERR_FORMAT, "the JSON holds more than %d values",
                       TL_MAX_JSON_VALUES);
    if (accept(in, "\"")) return read_string(in, out);
    if (accept(in, "{")) return read_container(in, TL_JSON_OBJECT, depth, out);
    if (accept(in, "[")) return read_container(in, TL_JSON_ARRAY, depth, out);
    bool is_negative = *in->at == '-';
    const char *after = read_number(in->at + is_negative, is_negative ? -1 : 1, out);
    if (after) {
        in->at = after;
        return TL_OK;
    }
    for (size_t i = 0; i < TL_COUNT_OF(words); i++) {
        *out = words[i];
        if (accept(in, words[i].key)) return TL_OK;
    }
    return unreadable(in);
}

tl_status tl_parse_json(const char *text, size_t length, tl_arena *arena, const tl_json **out,
                        tl_error *err) {
    if (length > INT_MAX) return tl_fail(err, TL_ERR_FORMAT, "the JSON is longer than 2 GiB");
    reader in = {.start = text, .at = text, .end = text + length, .arena = arena, .err = err};
    tl_json *value = TL_ARENA_NEW(arena, tl_json, 1);
    tl_status status = value ? read_value(&in, 0, value) : tl_fail_memory(err);
    tl_free(in.pending);
    if (status == TL_OK && accept(&in, "") && in.at != in.end) status = unreadable(&in);
    *out = value;
    return status;
}

const tl_json *tl_json_get(const tl_json *object, const char *key) {
    if (!tl_json_is(object, TL_JSON_OBJECT) || object->count == 0 || !key) return NULL;
    return bsearch(&(tl_json){.key = key}, object->items, (size_t)object->count, sizeof *object,
                   compare_keys);
}
