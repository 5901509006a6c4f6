/* JSON, as Python writes it: integers have all 64 bits, and Infinity and NaN may stand bare. */
#ifndef TL_FRONTEND_ARCHIVE_JSON_H
#define TL_FRONTEND_ARCHIVE_JSON_H

#include "base/arena.h"
#include "base/status.h"

enum { TL_MAX_JSON_DEPTH = 256, TL_MAX_JSON_VALUES = 1 << 24 };

typedef enum tl_json_kind {
    TL_JSON_NULL,
    TL_JSON_BOOL,
    TL_JSON_INT, /* a whole number that does not fit is a float */
    TL_JSON_FLOAT,
    TL_JSON_STRING,
    TL_JSON_ARRAY,
    TL_JSON_OBJECT,
} tl_json_kind;

typedef struct tl_json {
    tl_json_kind kind;
    int count;       /* of items or members; of a string, its bytes */
    const char *key; /* of an object's member */
    union {
        int64_t i; /* a bool too */
        double f;
        const char *text;            /* UTF-8, with a NUL after it */
        const struct tl_json *items; /* an object's members are in the order of their keys */
    };
} tl_json;

/* `text` has a NUL after its `length` bytes. All of `*out` lives in `arena`. What is not JSON, is
 * beyond a limit or repeats a key fails with TL_ERR_FORMAT. */
tl_status tl_parse_json(const char *text, size_t length, tl_arena *arena, const tl_json **out,
                        tl_error *err);

/* Reads an unsigned decimal number into `out`, and gives the text after it; NULL if there is none.
 */
const char *tl_read_json_number(const char *text, tl_json *out);

/* These accept NULL and values of any kind, so that a path needs one check at its end. */

static inline bool tl_json_is(const tl_json *value, tl_json_kind kind) {
    return value && value->kind == kind;
}
/* NULL if there is no such member. */
const tl_json *tl_json_get(const tl_json *object, const char *key);
static inline int tl_json_count(const tl_json *array) {
    return tl_json_is(array, TL_JSON_ARRAY) ? array->count : 0;
}
static inline const tl_json *tl_json_item(const tl_json *array, int i) {
    return i >= 0 && i < tl_json_count(array) ? &array->items[i] : NULL;
}
/* The member of an object that has just one, or else NULL. */
static inline const tl_json *tl_json_only(const tl_json *object) {
    return tl_json_is(object, TL_JSON_OBJECT) && object->count == 1 ? object->items : NULL;
}
static inline const char *tl_json_text(const tl_json *string) {
    return tl_json_is(string, TL_JSON_STRING) ? string->text : NULL;
}
static inline int64_t tl_json_int_or(const tl_json *number, int64_t absent) {
    return tl_json_is(number, TL_JSON_INT) ? number->i : absent;
}
static inline bool tl_json_is_true(const tl_json *flag) {
    return tl_json_is(flag, TL_JSON_BOOL) && flag->i;
}

#endif
