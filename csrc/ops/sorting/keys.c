#include "ops/sorting/keys.h"

#include "base/watch.h"

enum {
    RUN = 8,             /* sorted before the merging starts */
    RADIX_FROM = 256,    /* below this, clearing the histograms costs more than merging */
    HEAP_ADVANTAGE = 16, /* a heap wins when at most one item in so many is wanted */
    DIGITS = 256,
};

void tl_load_keys(tl_keyed *items, tl_dtype dtype, const char *elements, int64_t step,
                  int64_t count, bool descending) {
    uint64_t flip = descending ? UINT64_MAX : 0;
    if (dtype == TL_FLOAT32)
        for (int64_t i = 0; i < count; i++)
            items[i] = (tl_keyed){tl_key_of(TL_FLOAT32, elements + i * step) ^ flip, i};
    else
        for (int64_t i = 0; i < count; i++)
            items[i] = (tl_keyed){tl_key_of(dtype, elements + i * step) ^ flip, i};
}

/* Places each item by counting those that precede it, which takes no unpredictable branch. */
static void sort_run(tl_keyed *to, const tl_keyed *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t place = 0;
        for (int64_t k = 0; k < i; k++) place += from[k].key <= from[i].key;
        for (int64_t k = i + 1; k < count; k++) place += from[k].key < from[i].key;
        to[place] = from[i];
    }
}

static void merge(tl_keyed *to, const tl_keyed *from, int64_t middle, int64_t count) {
    int64_t left = 0, right = middle;
    while (left < middle && right < count) {
        bool takes_right = from[right].key < from[left].key;
        *to++ = from[takes_right ? right : left];
        right += takes_right;
        left += !takes_right;
    }
    while (left < middle) *to++ = from[left++];
    while (right < count) *to++ = from[right++];
}

/* These two return the array that ends up sorted. */

static tl_keyed *merge_sort(tl_keyed *items, tl_keyed *spare, int64_t count) {
    for (int64_t at = 0; at < count; at += RUN)
        sort_run(spare + at, items + at, TL_MIN(count - at, RUN));
    tl_keyed *from = spare, *to = items;
    for (int64_t width = RUN; width < count; width *= 2) {
        for (int64_t at = 0; at < count; at += 2 * width)
            merge(to + at, from + at, TL_MIN(count - at, width), TL_MIN(count - at, 2 * width));
        tl_keyed *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static tl_keyed *radix_sort(tl_keyed *from, tl_keyed *to, int64_t count) {
    /* Digits are taken of the distance from the least key, so small ranges need few passes. */
    uint64_t least = UINT64_MAX, varying = 0;
    for (int64_t i = 0; i < count; i++) least = TL_MIN(least, from[i].key);
    for (int64_t i = 0; i < count; i++) varying |= from[i].key - least;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((varying >> shift) % DIGITS == 0) continue;
        if (tl_should_stop()) break;
        int64_t starts[DIGITS] = {0};
        for (int64_t i = 0; i < count; i++) starts[((from[i].key - least) >> shift) % DIGITS]++;
        for (int64_t digit = 0, start = 0; digit < DIGITS; digit++) {
            int64_t size = starts[digit];
            starts[digit] = start;
            start += size;
        }
        for (int64_t i = 0; i < count; i++)
            to[starts[((from[i].key - least) >> shift) % DIGITS]++] = from[i];
        tl_keyed *distributed = to;
        to = from;
        from = distributed;
    }
    return from;
}

void tl_sort_keys(tl_keyed *items, tl_keyed *spare, int64_t count) {
    const tl_keyed *sorted = (count < RADIX_FROM ? merge_sort : radix_sort)(items, spare, count);
    if (sorted != items) memcpy(items, sorted, (size_t)count * sizeof *items);
}

static bool precedes(tl_keyed a, tl_keyed b) {
    return a.key < b.key || (a.key == b.key && a.index < b.index);
}

/* Puts `item` at or below `hole`, in a heap whose root comes last in the order. */
static void sift_down(tl_keyed *heap, int64_t size, int64_t hole, tl_keyed item) {
    for (int64_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
        child += child + 1 < size && precedes(heap[child], heap[child + 1]);
        if (!precedes(item, heap[child])) break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

void tl_sort_first_keys(tl_keyed *items, tl_keyed *spare, int64_t count, int64_t wanted) {
    if (wanted == 0) return;
    if (wanted > count / HEAP_ADVANTAGE) {
        tl_sort_keys(items, spare, count);
        return;
    }
    for (int64_t i = wanted / 2; i >= 0; i--) sift_down(items, wanted, i, items[i]);
    for (int64_t i = wanted; i < count; i++)
        if (TL_UNLIKELY(items[i].key < items[0].key)) sift_down(items, wanted, 0, items[i]);
    for (int64_t size = wanted - 1; size > 0; size--) {
        tl_keyed displaced = items[size];
        items[size] = items[0];
        sift_down(items, size, 0, displaced);
    }
}

/* Runs the statements with `i` and `key` for each element. */
#define FOR_EACH_KEY(line, ...)                                                                    \
    for (int64_t i = 0; i < (line)->count; i++) {                                                  \
        uint64_t key = tl_key_of((line)->dtype, (line)->elements + i * (line)->step);              \
        __VA_ARGS__                                                                                \
    }

void tl_survey_keys(tl_key_line *line) {
    tl_key_line found = {line->dtype, line->elements, line->step, line->count, .least = UINT64_MAX};
    FOR_EACH_KEY(&found, {
        if (TL_UNLIKELY(tl_key_is_nan(found.dtype, key))) continue;
        found.least = TL_MIN(found.least, key);
        found.greatest = TL_MAX(found.greatest, key);
        found.numbers++;
    })
    *line = found;
}

/* Keys [low, low + span] are `count` of a line's, and the wanted one is at `place` among them. */
typedef struct key_range {
    uint64_t low, span;
    int64_t count, place;
} key_range;

/* Counts the keys in equal parts of the range, and keeps the part that holds the wanted one. */
static void narrow_range(tl_key_line line, key_range *range) {
    enum { PART_BITS = 11, PARTS = 1 << PART_BITS };
    uint64_t low = range->low, span = range->span, part = 0;
    int shift = TL_MAX(64 - __builtin_clzll(span) - PART_BITS, 0);
    int64_t counts[PARTS + 1] = {0};
    FOR_EACH_KEY(&line, counts[key - low <= span ? (key - low) >> shift : PARTS]++;)
    while (part < span >> shift && range->place >= counts[part]) range->place -= counts[part++];
    range->low += part << shift;
    range->span = TL_MIN(span - (part << shift), ((uint64_t)1 << shift) - 1);
    range->count = counts[part];
}

int64_t tl_select_key(const tl_key_line *line, int64_t place, tl_keyed *room) {
    key_range range = {line->least, line->greatest - line->least, line->numbers, place};
    if (place >= line->numbers) range = (key_range){TL_NAN_KEY, 0, 0, place - line->numbers};
    while (range.span > 0 && range.count > TL_FEW_KEYS) narrow_range(*line, &range);
    int64_t found = 0;
    FOR_EACH_KEY(line, {
        if (TL_LIKELY(key - range.low > range.span)) continue;
        if (range.span == 0 && range.place-- == 0) return i;
        if (range.span > 0 && found < TL_FEW_KEYS) room[found++] = (tl_keyed){key, i};
    })
    /* Only a caller's other thread, writing to the line, can leave too few. */
    if (range.place >= found) return 0;
    tl_sort_keys(room, room + TL_FEW_KEYS, found);
    return room[range.place].index;
}

tl_status tl_sorted_elements(tl_call *call, const tl_tensor *tensor, tl_keyed **items) {
    int64_t count = tl_numel(&tensor->layout);
    tl_dtype dtype = tensor->layout.dtype;
    *items = tl_scratch(call, count, 2 * sizeof(tl_keyed));
    if (!*items) return TL_ERR_MEMORY;
    tl_load_keys(*items, dtype, tensor->data, tl_dtype_size(dtype), count, false);
    tl_sort_keys(*items, *items + count, count);
    return TL_OK;
}
