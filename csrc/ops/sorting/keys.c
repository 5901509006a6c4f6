#include "ops/sorting/keys.h"

#include <math.h>

#include "base/watch.h"

enum {
    RUN = 8,          /* sorted before the merging starts */
    PACKED_FROM = 48, /* below these, clearing the histograms costs more than merging */
    RADIX_FROM = 256,
    DIGITS = 256,
    WIDEST_DIGIT = 11, /* bits, in a packed sort */
};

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

static tl_keyed *radix_sort(tl_keyed *from, tl_keyed *to, int64_t count, uint64_t least) {
    uint64_t varying = 0;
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

static int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

/* Digits are taken of the distance from the least key, so small ranges need few passes. */
typedef struct key_extent {
    uint64_t least;
    int shared_bits; /* low ones, in which no two keys differ */
    int key_bits, index_bits;
} key_extent;

static key_extent measure_keys(const tl_keyed *items, int64_t count) {
    uint64_t least = UINT64_MAX, greatest = 0, varying = 0, indices = 0;
    for (int64_t i = 0; i < count; i++) {
        least = TL_MIN(least, items[i].key);
        greatest = TL_MAX(greatest, items[i].key);
        varying |= items[i].key ^ items[0].key;
        indices |= (uint64_t)items[i].index;
    }
    int shared = varying ? __builtin_ctzll(varying) : 0;
    return (key_extent){least, shared, bit_length((greatest - least) >> shared),
                        bit_length(indices)};
}

static void counts_to_starts(uint32_t *counts, uint64_t digits) {
    for (uint32_t digit = 0, start = 0; digit < digits; digit++) {
        uint32_t size = counts[digit];
        counts[digit] = start;
        start += size;
    }
}

/* A radix sort of items whose key and index fit one word, which halves what each pass moves. A pass
 * counts the digits of the next. The index is at the top of the word. */
static void sort_packed(tl_keyed *items, tl_keyed *spare, int64_t count, key_extent extent) {
    int passes =
        (int)tl_ceil_div(extent.key_bits, TL_MIN(bit_length((uint64_t)count) - 1, WIDEST_DIGIT));
    const int width = (int)tl_ceil_div(extent.key_bits, passes), top = extent.key_bits;
    const uint64_t digits = 1ULL << width, last = digits - 1, key_mask = (1ULL << top) - 1;
    uint32_t tables[2][1 << WIDEST_DIGIT], *starts = tables[0];
    uint64_t *from = (uint64_t *)spare, *to = from + count;
    memset(starts, 0, digits * sizeof *starts);
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = (items[i].key - extent.least) >> extent.shared_bits;
        from[i] = key | (uint64_t)items[i].index << top;
        starts[key & last]++;
    }
    for (int pass = 1; pass < passes; pass++) {
        if (tl_should_stop()) return;
        uint32_t *next = tables[pass % 2];
        memset(next, 0, digits * sizeof *next);
        counts_to_starts(starts, digits);
        for (int64_t i = 0, shift = (int64_t)(pass - 1) * width; i < count; i++) {
            uint64_t word = from[i], rest = (word & key_mask) >> shift;
            to[starts[rest & last]++] = word;
            next[rest >> width & last]++;
        }
        uint64_t *distributed = to;
        to = from;
        from = distributed;
        starts = next;
    }
    counts_to_starts(starts, digits);
    for (int64_t i = 0, shift = (int64_t)(passes - 1) * width; i < count; i++) {
        uint64_t word = from[i], key = word & key_mask;
        items[starts[key >> shift]++] =
            (tl_keyed){(key << extent.shared_bits) + extent.least, (int64_t)(word >> top)};
    }
}

void tl_sort_keys(tl_keyed *items, tl_keyed *spare, int64_t count) {
    key_extent extent = {0};
    if (count >= PACKED_FROM) {
        extent = measure_keys(items, count);
        if (extent.key_bits == 0) return;
        if (extent.key_bits + extent.index_bits < 64 && count <= UINT32_MAX &&
            (extent.key_bits <= 32 || count >= RADIX_FROM / 2)) {
            sort_packed(items, spare, count, extent);
            return;
        }
    }
    const tl_keyed *sorted = count < RADIX_FROM ? merge_sort(items, spare, count)
                                                : radix_sort(items, spare, count, extent.least);
    if (sorted != items) memcpy(items, sorted, (size_t)count * sizeof *items);
}

/* A key that at least `wanted` items do not exceed, and seldom many more. The items are dealt into
 * groups, and the bound is found by bisection among the least key of each. */
static uint64_t bound_first_keys(const tl_keyed *items, uint64_t *minima, int64_t count,
                                 int64_t wanted) {
    int64_t groups = TL_MIN(TL_MAX(2 * wanted, 16), count);
    for (int64_t k = 0; k < groups; k++) minima[k] = items[k].key;
    for (int64_t at = groups; at < count; at += groups) {
        int64_t dealt = TL_MIN(groups, count - at);
#pragma GCC unroll 4
        for (int64_t k = 0; k < dealt; k++) minima[k] = TL_MIN(minima[k], items[at + k].key);
    }
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t k = 0; k < groups; k++) {
        low = TL_MIN(low, minima[k]);
        high = TL_MAX(high, minima[k]);
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        int64_t within = 0;
        for (int64_t k = 0; k < groups; k++) within += minima[k] <= middle;
        if (within < wanted) low = middle + 1;
        else high = middle;
        if (within >= wanted && within <= wanted + wanted / 16) break;
    }
    return high;
}

/* Moves the items up to `bound` to the front, and returns their count. Once there are `wanted`, it
 * takes only those below the bound. */
static int64_t keep_within(tl_keyed *items, int64_t count, int64_t wanted, uint64_t bound) {
    enum { PIECE = 64 };
    int64_t kept = 0;
    bool is_strict = false;
    for (int64_t at = 0; at < count; at += PIECE) {
        for (int64_t i = at, end = TL_MIN(at + PIECE, count); i < end; i++) {
            tl_keyed item = items[i];
            items[kept] = item;
            kept += item.key <= bound;
        }
        if (kept >= wanted && !is_strict) {
            if (bound-- == 0) break;
            is_strict = true;
        }
    }
    return kept;
}

void tl_sort_first_keys(tl_keyed *items, tl_keyed *spare, int64_t count, int64_t wanted) {
    if (wanted == 0) return;
    if (count > RUN && wanted <= count / 2)
        count = keep_within(items, count, wanted,
                            bound_first_keys(items, (uint64_t *)spare, count, wanted));
    tl_sort_keys(items, spare, count);
}

/* The first pivot is right if the items are sorted. The others are drawn by lot, since any fixed
 * place takes quadratic time on some plain order, such as a falling one. */
tl_keyed tl_pick_key(tl_keyed *items, int64_t count, int64_t place) {
    uint32_t lot = 1;
    for (int64_t drawn = place; count > 1; drawn = lot * count >> 32) {
        lot = (lot + 1) * 0x9e3779b9U;
        uint64_t pivot = items[drawn].key, low = pivot, span = 0;
        int64_t below = 0, equal = 0, kept = 0;
        for (int64_t i = 0; i < count; i++) {
            below += items[i].key < pivot;
            equal += items[i].key == pivot;
        }
        if (equal == count) break;
        if (place < below) {
            low = 0;
            span = pivot - 1;
        } else if ((place -= below) >= equal) {
            place -= equal;
            span = UINT64_MAX - ++low;
        }
        for (int64_t i = 0; i < count; i++) {
            tl_keyed item = items[i];
            items[kept] = item;
            kept += item.key - low <= span;
        }
        count = kept;
    }
    return items[place];
}

/* If few are wanted, a sample from the start of the line gives a bound that the rest must beat. */
int64_t tl_load_keys(tl_keyed *items, const tl_key_line *line, int64_t wanted, bool descending) {
    enum { FEW_WANTED = 64 };
    const uint64_t flip = descending ? UINT64_MAX : 0;
    const char *elements = line->elements;
    const int64_t count = line->count, step = line->step;
    int64_t sample = wanted > 0 && wanted < count / FEW_WANTED
                         ? (int64_t)(1.5 * sqrt((double)count * (double)wanted))
                         : count;
    TL_WITH_KNOWN_DTYPE(line->dtype, {
        for (int64_t i = 0; i < sample; i++)
            items[i] = (tl_keyed){tl_key_of(known, elements + i * step) ^ flip, i};
    })
    if (sample == count) return count;
    const uint64_t bound = bound_first_keys(items, (uint64_t *)(items + count), sample, wanted);
    tl_keyed *next = items + keep_within(items, sample, wanted, bound);
    TL_WITH_KNOWN_DTYPE(line->dtype, {
        for (int64_t i = sample; i < count; i++) {
            uint64_t key = tl_key_of(known, elements + i * step) ^ flip;
            *next = (tl_keyed){key, i};
            next += key < bound;
        }
    })
    return next - items;
}

/* Runs the statements with `i` and `key` for each element. */
#define FOR_EACH_KEY(line, ...)                                                                    \
    TL_WITH_KNOWN_DTYPE((line)->dtype, for (int64_t i = 0; i < (line)->count; i++) {               \
        uint64_t key = tl_key_of(known, (line)->elements + i * (line)->step);                      \
        __VA_ARGS__                                                                                \
    })

void tl_survey_keys(tl_key_line *line) {
    tl_key_line found = {line->dtype, line->elements, line->step, line->count, .least = UINT64_MAX};
    FOR_EACH_KEY(&found, {
        if (TL_UNLIKELY(tl_key_is_nan(known, key))) continue;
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
    return tl_pick_key(room, found, range.place).index;
}

tl_status tl_sorted_elements(tl_call *call, const tl_tensor *tensor, tl_keyed **items) {
    int64_t count = tl_numel(&tensor->layout);
    tl_dtype dtype = tensor->layout.dtype;
    *items = tl_scratch(call, count, 2 * sizeof(tl_keyed));
    if (!*items) return TL_ERR_MEMORY;
    tl_load_keys(*items, &(tl_key_line){dtype, tensor->data, tl_dtype_size(dtype), .count = count},
                 count, false);
    tl_sort_keys(*items, *items + count, count);
    return TL_OK;
}
