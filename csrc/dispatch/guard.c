#include "dispatch/guard.h"

#include <string.h>

#include "base/alloc.h"

enum { MAX_DEPTH = 3 };

static int64_t head_of(tl_tag tag, int64_t length) { return tag | length << 8; }
static size_t words_for_bytes(int64_t length) { return ((size_t)length + 7) / 8; }

static int64_t *more_words(tl_guard *guard, size_t count) {
    if (guard->count + count > guard->capacity &&
        !tl_grow(&guard->words, &guard->capacity, guard->count + count + 16, sizeof *guard->words))
        return NULL;
    guard->count += count;
    return guard->words + guard->count - count;
}

static tl_status record_words(tl_guard *guard, int64_t head, const void *bytes, int64_t length) {
    int64_t *word = more_words(guard, 1 + words_for_bytes(length));
    if (!word) return TL_ERR_MEMORY;
    word[0] = head;
    if (length) memcpy(word + 1, bytes, (size_t)length);
    return TL_OK;
}

static inline tl_status record_tensor(tl_guard *guard, const tl_tensor *tensor) {
    int64_t *word = more_words(guard, 1 + 2 * (size_t)tensor->layout.rank);
    if (!word) return TL_ERR_MEMORY;
    *word++ = tl_guard_tensor_head(tensor);
    for (int d = 0; d < tensor->layout.rank; d++) {
        *word++ = tensor->layout.sizes[d];
        *word++ = tensor->layout.strides[d];
    }
    return TL_OK;
}

static tl_status record_value(tl_guard *guard, tl_value value, int depth) {
    switch (value.tag) {
    case TL_TAG_TENSOR: return record_tensor(guard, value.tensor);
    case TL_TAG_NONE: return record_words(guard, value.tag, NULL, 0);
    case TL_TAG_BOOL:
    case TL_TAG_INT:
    case TL_TAG_FLOAT: return record_words(guard, value.tag, &value.i, sizeof value.i);
    case TL_TAG_COMPLEX: {
        double parts[] = {value.boxed->real, value.boxed->imag};
        return record_words(guard, value.tag, parts, sizeof parts);
    }
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: {
        const tl_string *string = value.string;
        return record_words(guard, head_of(value.tag, string->length), string->bytes,
                            string->length);
    }
    case TL_TAG_LIST:
    case TL_TAG_TUPLE:
        if (depth == MAX_DEPTH) return TL_DECLINED;
        TL_TRY(record_words(guard, head_of(value.tag, value.list->count), NULL, 0));
        for (int64_t i = 0; i < value.list->count; i++)
            TL_TRY(record_value(guard, value.list->items[i], depth + 1));
        return TL_OK;
    default: return TL_DECLINED;
    }
}

tl_status tl_guard_record(tl_guard *guard, const tl_value *args, int count, tl_guard_scope scope) {
    guard->count = 0;
    for (int i = 0; i < count; i++, scope.constant >>= 1, scope.late >>= 1) {
        if (scope.constant & 1) continue;
        if (tl_is_tensor(args[i])) TL_TRY(record_tensor(guard, args[i].tensor));
        else if ((scope.late & 1) && tl_is_number(args[i]))
            TL_TRY(record_words(guard, args[i].tag, NULL, 0));
        else TL_TRY(record_value(guard, args[i], 0));
    }
    return TL_OK;
}

const int64_t *tl_guard_match_value(const int64_t *word, tl_value value) {
    switch (value.tag) {
    case TL_TAG_TENSOR: return tl_guard_match_tensor(word, value.tensor);
    case TL_TAG_NONE: return word[0] == value.tag ? word + 1 : NULL;
    case TL_TAG_BOOL:
    case TL_TAG_INT:
    case TL_TAG_FLOAT: return word[0] == value.tag && word[1] == value.i ? word + 2 : NULL;
    case TL_TAG_COMPLEX:
        if (word[0] != value.tag || word[1] != tl_float(value.boxed->real).i) return NULL;
        return word[2] == tl_float(value.boxed->imag).i ? word + 3 : NULL;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: {
        const tl_string *string = value.string;
        if (*word++ != head_of(value.tag, string->length)) return NULL;
        if (memcmp(word, string->bytes, (size_t)string->length) != 0) return NULL;
        return word + words_for_bytes(string->length);
    }
    case TL_TAG_LIST:
    case TL_TAG_TUPLE:
        if (*word++ != head_of(value.tag, value.list->count)) return NULL;
        for (int64_t i = 0; word && i < value.list->count; i++)
            word = tl_guard_match_value(word, value.list->items[i]);
        return word;
    default: return NULL;
    }
}

void tl_guard_release(tl_guard *guard) {
    tl_free(guard->words);
    *guard = (tl_guard){0};
}
