#include "kernels/selected.h"

#include "kernels/half.h"
#include "kernels/move.h"
#include "kernels/simd/vec.h"

static void reject(tl_entry_rule *rule, uint64_t entry) {
    __atomic_store_n(&rule->bad_entry, (int64_t)entry, __ATOMIC_RELAXED);
    __atomic_store_n(&rule->failed, true, __ATOMIC_RELAXED);
}

/* The shapes of row that have loops of their own. In all but the first, TL_OTHER is contiguous. */
typedef enum row_form {
    ANY_STEPS,
    BY_OFFSETS, /* a contiguous table alone moves the elements, by bytes, and all of it is valid */
    BY_INDICES, /* the same by whole elements, which need checking */
    ONE_PLACE,  /* one entry moves a contiguous row */
} row_form;

TL_INLINE row_form form_of(const tl_entry_rule *rule, const int64_t *steps, int64_t size) {
    if (steps[TL_OTHER] != size) return ANY_STEPS;
    if (steps[TL_TABLE] == 0 && steps[TL_SELECTED] == size) return ONE_PLACE;
    if (steps[TL_TABLE] != sizeof(int64_t) || steps[TL_SELECTED] != 0) return ANY_STEPS;
    if (rule->scale == 1 && rule->last == UINT64_MAX) return BY_OFFSETS;
    return rule->scale == size ? BY_INDICES : ANY_STEPS;
}

typedef void meeting(char *selected, char *other, int64_t size, tl_combine combine,
                     bool in_vectors);

/* Every argument after `count` is a constant. */
TL_INLINE void visit(tl_entry_rule *rule, char *const *data, const int64_t *steps, int64_t count,
                     row_form form, int64_t size, meeting *meet, tl_combine combine) {
    char *table = data[TL_TABLE], *selected = data[TL_SELECTED], *other = data[TL_OTHER];
    const uint64_t last = rule->last, *entries = (const uint64_t *)table;
    const int64_t scale = rule->scale, table_step = steps[TL_TABLE],
                  selected_step = steps[TL_SELECTED], other_step = steps[TL_OTHER];
    uint64_t entry = 0;
    if (form == ONE_PLACE) {
        if (count > 0 && (entry = *entries) <= last) {
            selected += (int64_t)entry * scale;
            TL_INDEPENDENT
            for (int64_t i = 0; i < count; i++)
                meet(selected + i * size, other + i * size, size, combine, true);
        }
    } else if (form == ANY_STEPS) {
        for (int64_t i = 0; i < count; i++) {
            if (TL_UNLIKELY((entry = *(const uint64_t *)(table + i * table_step)) > last)) break;
            meet(selected + i * selected_step + (int64_t)entry * scale, other + i * other_step,
                 size, combine, false);
        }
    } else {
        /* Entries are read ahead of the stores, whose addresses a later load might wait for. */
        enum { AHEAD = 4 };
        const int64_t unit = form == BY_INDICES ? size : 1;
        int64_t i = 0;
        for (; i + AHEAD <= count; i += AHEAD) {
            uint64_t ahead[AHEAD];
            TL_UNROLL
            for (int k = 0; k < AHEAD; k++) ahead[k] = entries[i + k];
            TL_UNROLL
            for (int k = 0; k < AHEAD; k++) {
                if (form == BY_INDICES && TL_UNLIKELY(ahead[k] > last)) {
                    reject(rule, ahead[k]);
                    return;
                }
                meet(selected + (int64_t)ahead[k] * unit, other + (i + k) * size, size, combine,
                     false);
            }
        }
        for (; i < count && (entry = entries[i]) <= last; i++)
            meet(selected + (int64_t)entry * unit, other + i * size, size, combine, false);
    }
    if (entry > last) reject(rule, entry);
}

TL_INLINE void visit_row(tl_entry_rule *rule, char *const *data, const int64_t *steps,
                         int64_t count, int64_t size, meeting *meet, tl_combine combine) {
    row_form form = form_of(rule, steps, size);
    if (form == BY_INDICES) visit(rule, data, steps, count, BY_INDICES, size, meet, combine);
    else if (form == BY_OFFSETS && combine <= TL_COMBINE_ADD)
        visit(rule, data, steps, count, BY_OFFSETS, size, meet, combine);
    else if (form == ONE_PLACE && combine != TL_COMBINE_ASSIGN)
        visit(rule, data, steps, count, ONE_PLACE, size, meet, combine);
    else visit(rule, data, steps, count, ANY_STEPS, size, meet, combine);
}

#define MEETING(name)                                                                              \
    TL_INLINE void name(char *selected, char *other, __attribute__((unused)) int64_t size,         \
                        __attribute__((unused)) tl_combine combine,                                \
                        __attribute__((unused)) bool in_vectors)

MEETING(read_unit) { memcpy(other, selected, (size_t)size); }
MEETING(assign_unit) { memcpy(selected, other, (size_t)size); }

TL_INLINE void move_row(const tl_selected_job *job, char *const *data, const int64_t *steps,
                        int64_t count, meeting *meet) {
    switch (job->unit) {
    case 1: visit_row(job->rule, data, steps, count, 1, meet, TL_COMBINE_ASSIGN); break;
    case 2: visit_row(job->rule, data, steps, count, 2, meet, TL_COMBINE_ASSIGN); break;
    case 4: visit_row(job->rule, data, steps, count, 4, meet, TL_COMBINE_ASSIGN); break;
    case 8: visit_row(job->rule, data, steps, count, 8, meet, TL_COMBINE_ASSIGN); break;
    case 12: visit(job->rule, data, steps, count, ANY_STEPS, 12, meet, TL_COMBINE_ASSIGN); break;
    case 16: visit(job->rule, data, steps, count, ANY_STEPS, 16, meet, TL_COMBINE_ASSIGN); break;
    case 24: visit(job->rule, data, steps, count, ANY_STEPS, 24, meet, TL_COMBINE_ASSIGN); break;
    default:
        visit(job->rule, data, steps, count, ANY_STEPS, job->unit, meet, TL_COMBINE_ASSIGN);
        break;
    }
}

static void read_row(void *job, char *const *data, const int64_t *steps, int64_t count) {
    move_row(job, data, steps, count, read_unit);
}

static void assign_row(void *job, char *const *data, const int64_t *steps, int64_t count) {
    move_row(job, data, steps, count, assign_unit);
}

#define COMBINE_ROW(name, size, is_ordered)                                                        \
    static void combine_##name(void *context, char *const *data, const int64_t *steps,             \
                               int64_t count) {                                                    \
        const tl_selected_job *job = context;                                                      \
        if (job->combine == TL_COMBINE_ADD)                                                        \
            visit_row(job->rule, data, steps, count, size, meet_##name, TL_COMBINE_ADD);           \
        else if (job->combine == TL_COMBINE_MULTIPLY || !(is_ordered))                             \
            visit_row(job->rule, data, steps, count, size, meet_##name, TL_COMBINE_MULTIPLY);      \
        else if (job->combine == TL_COMBINE_MINIMUM)                                               \
            visit_row(job->rule, data, steps, count, size, meet_##name, TL_COMBINE_MINIMUM);       \
        else visit_row(job->rule, data, steps, count, size, meet_##name, TL_COMBINE_MAXIMUM);      \
    }

/* NaN wins a minimum or a maximum, which outside vectors is picked from an array, as that cannot
 * become a branch. Integers wrap, as they are computed in `wide`. */
#define COMBINE_REALS(name, type, wide, load, store)                                               \
    MEETING(meet_##name) {                                                                         \
        type old = *(type *)selected, given = *(type *)other, choices[] = {old, given};            \
        __auto_type a = load(old);                                                                 \
        __auto_type b = load(given);                                                               \
        __auto_type same = b;                                                                      \
        bool wins = (combine == TL_COMBINE_MINIMUM ? b < a : b > a) | (b != same);                 \
        *(type *)selected = combine == TL_COMBINE_ADD        ? (type)store((wide)a + (wide)b)      \
                            : combine == TL_COMBINE_MULTIPLY ? (type)store((wide)a * (wide)b)      \
                            : in_vectors                     ? (wins ? given : old)                \
                                                             : choices[wins];                                          \
    }                                                                                              \
    COMBINE_ROW(name, sizeof(type), true)
#ifdef __F16C__
#define FROM_HALF _cvtsh_ss
#define TO_HALF(x) _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT)
#else
#define FROM_HALF tl_float16_to_float
#define TO_HALF tl_float16_from_float
#endif
#define AS_IS(x) (x)
#define TRUTH(x) ((x) != 0)
COMBINE_REALS(bools, uint8_t, unsigned, TRUTH, TRUTH)
COMBINE_REALS(uint8, uint8_t, unsigned, AS_IS, AS_IS)
COMBINE_REALS(int8, int8_t, unsigned, AS_IS, AS_IS)
COMBINE_REALS(int16, int16_t, unsigned, AS_IS, AS_IS)
COMBINE_REALS(int32, int32_t, uint32_t, AS_IS, AS_IS)
COMBINE_REALS(int64, int64_t, uint64_t, AS_IS, AS_IS)
COMBINE_REALS(float16, uint16_t, float, FROM_HALF, TO_HALF)
COMBINE_REALS(bfloat16, uint16_t, float, tl_bfloat16_to_float, tl_bfloat16_from_float)
COMBINE_REALS(float32, float, float, AS_IS, AS_IS)
COMBINE_REALS(float64, double, double, AS_IS, AS_IS)

/* A long row goes through float32, since the casts convert whole vectors. */
static void combine_float16_row(void *context, char *const *data, const int64_t *steps,
                                int64_t count) {
    enum { SHORTEST = 32, PIECE = 512, SIZE = sizeof(uint16_t) };
    const tl_selected_job *job = context;
    if (count < SHORTEST || form_of(job->rule, steps, SIZE) != ONE_PLACE ||
        *(const uint64_t *)data[TL_TABLE] > job->rule->last) {
        combine_float16(context, data, steps, count);
        return;
    }
    char *row = data[TL_SELECTED] + *(const int64_t *)data[TL_TABLE] * job->rule->scale;
    float old[PIECE], given[PIECE];
    for (int64_t at = 0, unmoved = 0; at < count; at += PIECE) {
        int64_t length = TL_MIN(count - at, PIECE);
        tl_caster()->run(old, TL_FLOAT32, row + at * SIZE, TL_FLOAT16, length);
        tl_caster()->run(given, TL_FLOAT32, data[TL_OTHER] + at * SIZE, TL_FLOAT16, length);
        combine_float32(context, (char *[]){(char *)&unmoved, (char *)old, (char *)given},
                        (int64_t[]){0, sizeof(float), sizeof(float)}, length);
        tl_caster()->run(row + at * SIZE, TL_FLOAT16, old, TL_FLOAT32, length);
    }
}

#define COMBINE_COMPLEX(name, type)                                                                \
    MEETING(meet_##name) {                                                                         \
        type *to = (type *)selected, re = to[0], im = to[1];                                       \
        const type by_re = ((type *)other)[0], by_im = ((type *)other)[1];                         \
        to[0] = combine == TL_COMBINE_ADD ? re + by_re : re * by_re - im * by_im;                  \
        to[1] = combine == TL_COMBINE_ADD ? im + by_im : re * by_im + im * by_re;                  \
    }                                                                                              \
    COMBINE_ROW(name, 2 * sizeof(type), false)
COMBINE_COMPLEX(complex64, float)
COMBINE_COMPLEX(complex128, double)

const tl_selected_kernels TL_FOR_THIS_ISA(tl_selected) = {
    read_row,
    assign_row,
    {
        [TL_BOOL] = combine_bools,
        [TL_UINT8] = combine_uint8,
        [TL_INT8] = combine_int8,
        [TL_INT16] = combine_int16,
        [TL_INT32] = combine_int32,
        [TL_INT64] = combine_int64,
        [TL_FLOAT16] = combine_float16_row,
        [TL_BFLOAT16] = combine_bfloat16,
        [TL_FLOAT32] = combine_float32,
        [TL_FLOAT64] = combine_float64,
        [TL_COMPLEX64] = combine_complex64,
        [TL_COMPLEX128] = combine_complex128,
        [TL_UINT16] = combine_int16,
        [TL_UINT32] = combine_int32,
        [TL_UINT64] = combine_int64,
    },
};
