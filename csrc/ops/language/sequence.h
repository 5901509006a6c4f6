/* What the operators on lists, dicts and strings share. */
#ifndef TL_OPS_LANGUAGE_SEQUENCE_H
#define TL_OPS_LANGUAGE_SEQUENCE_H

#include <inttypes.h>

#include "dispatch/exec.h"

/* Argument `i` as a position among `count` items, a negative one counting from the end. */
static inline tl_status tl_arg_position(const tl_call *call, int i, int64_t count, const char *what,
                                        int64_t *position) {
    int64_t index = tl_arg_int(call, i);
    *position = index < 0 ? index + count : index;
    TL_REQUIRE(call, *position >= 0 && *position < count,
               "IndexError: %s index %" PRId64 " is out of range for length %" PRId64, what, index,
               count);
    return TL_OK;
}

typedef struct tl_slice_range {
    int64_t first, count, step;
} tl_slice_range;

/* Python's [start:end:step] over `count` items, from arguments 1 to 3. */
static inline tl_status tl_arg_span(const tl_call *call, int64_t count, tl_slice_range *span) {
    int64_t step = TL_MAX(tl_arg_int(call, 3), -INT64_MAX), bounds[2];
    TL_REQUIRE(call, step != 0, "ValueError: slice step cannot be zero");
    int64_t lowest = step < 0 ? -1 : 0, highest = count + lowest;
    for (int i = 0; i < 2; i++) {
        int64_t bound = tl_arg_int_or(call, 1 + i, (i == 0) == (step > 0) ? INT64_MIN : INT64_MAX);
        /* PyTorch reads the largest int as a bound that was left out. */
        if (bound == INT64_MAX && (i == 0) == (step > 0)) bound = INT64_MIN;
        bounds[i] = bound < 0 ? TL_MAX(bound + count, lowest) : TL_MIN(bound, highest);
    }
    int64_t distance = step > 0 ? bounds[1] - bounds[0] : bounds[0] - bounds[1];
    *span = (tl_slice_range){bounds[0],
                             distance > 0 ? tl_ceil_div(distance, tl_wrapping_abs(step)) : 0, step};
    return TL_OK;
}

/* Call before changing the list or dict that is the first argument. */
static inline tl_status tl_begin_change(const tl_call *call) {
    if (TL_LIKELY(!call->args[0].counted->frozen)) return TL_OK;
    return tl_refuse(call, "cannot change a %s that is a constant or an argument's default",
                     tl_tag_name(call->args[0].tag));
}

/* Whether the caller drops the first argument after this call, so that the result may grow out of
 * it. */
static inline bool tl_first_arg_is_dying(const tl_call *call) { return call->site->dying_args & 1; }

/* Negative, zero or positive, by unsigned bytes. */
int tl_compare_strings(const tl_string *a, const tl_string *b);

#endif
