#include "ops/language/list_sorting.h"

#include <string.h>

#include "ops/language/sequence.h"

/* Two runs of length RUN, from START on, are being merged; LEFT and RIGHT are their next items. The
 * items' positions follow, twice: as the last round left them, and as this round is merging them.
 */
enum { RUN, START, LEFT, RIGHT, DESCENDING, HAS_ASKED, HEADER };

static int64_t count_of(const tl_list *state) { return (state->count - HEADER) / 2; }

/* Where the runs of this length are. The two halves take turns. */
static tl_value *positions_for(const tl_list *state, int64_t run) {
    return state->items + HEADER + __builtin_ctzll((uint64_t)run) % 2 * count_of(state);
}

static int64_t end_of_runs(const tl_list *state, int runs) {
    return TL_MIN(state->items[START].i + runs * state->items[RUN].i, count_of(state));
}

static void begin_merge(tl_list *state, int64_t run, int64_t start) {
    tl_value *header = state->items;
    header[RUN].i = run;
    header[START].i = header[LEFT].i = start;
    header[RIGHT].i = end_of_runs(state, 1);
}

tl_status tl_begin_sort(int64_t count, bool descending, tl_value *state, tl_error *err) {
    if (count < 0 || count > INT32_MAX) return tl_fail_memory(err);
    TL_TRY(tl_list_new(HEADER + 2 * count, state, err));
    tl_value *items = state->list->items;
    for (int64_t i = 0; i < HEADER + 2 * count; i++) items[i] = tl_int(TL_MAX(i - HEADER, 0));
    items[DESCENDING].i = descending;
    begin_merge(state->list, 1, 0);
    return TL_OK;
}

bool tl_next_comparison(tl_list *state, bool was_less, int64_t positions[2]) {
    tl_value *header = state->items;
    while (header[RUN].i < count_of(state)) {
        int64_t run = header[RUN].i, middle = end_of_runs(state, 1), end = end_of_runs(state, 2);
        int64_t left = header[LEFT].i, right = header[RIGHT].i;
        const tl_value *from = positions_for(state, run);
        if (left == middle && right == end) {
            bool ends_round = end == count_of(state);
            begin_merge(state, ends_round ? 2 * run : run, ends_round ? 0 : end);
            continue;
        }
        bool is_open = left < middle && right < end;
        if (is_open && !header[HAS_ASKED].i) {
            positions[!header[DESCENDING].i] = from[left].i;
            positions[!!header[DESCENDING].i] = from[right].i;
            header[HAS_ASKED].i = true;
            return true;
        }
        int side = (is_open ? was_less : left == middle) ? RIGHT : LEFT;
        tl_value *to = &positions_for(state, 2 * run)[left + right - middle];
        if (to->tag == TL_TAG_INT) to->i = from[header[side].i].i;
        header[side].i++;
        header[HAS_ASKED].i = false;
    }
    return false;
}

tl_status tl_finish_sort(tl_call *call, tl_list *items, const tl_list *state) {
    int64_t count = items->count;
    TL_REQUIRE(call, count == count_of(state), "ValueError: list modified during sort");
    const tl_value *positions = positions_for(state, state->items[RUN].i);
    tl_value *sorted = tl_scratch(call, count, sizeof *sorted);
    if (!sorted) return TL_ERR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        TL_REQUIRE(call, positions[i].i >= 0 && positions[i].i < count,
                   "the state of a sort is damaged");
        sorted[i] = items->items[positions[i].i];
    }
    for (int64_t i = 0; i < count; i++) tl_retain(sorted[i]);
    for (int64_t i = 0; i < count; i++) tl_release(items->items[i]);
    memcpy(items->items, sorted, (size_t)count * sizeof *sorted);
    return TL_OK;
}

/* A file could pass any list. Only the header is checked, so that a step takes constant time. */
static tl_status check_state(tl_call *call, const tl_list *state) {
    const tl_value *header = state->items;
    bool is_sound = state->count >= HEADER;
    for (int i = 0; is_sound && i < HEADER; i++)
        is_sound = header[i].tag == TL_TAG_INT && header[i].i >= 0 && header[i].i <= state->count;
    TL_REQUIRE(call,
               is_sound && header[RUN].i > 0 && header[LEFT].i <= end_of_runs(state, 1) &&
                   header[RIGHT].i >= end_of_runs(state, 1) &&
                   header[RIGHT].i <= end_of_runs(state, 2),
               "the state of a sort is damaged");
    return TL_OK;
}

static tl_status run_begin(tl_call *call) {
    return tl_begin_sort(tl_arg_int(call, 0), tl_arg_bool(call, 1), &call->results[0], call->err);
}

static tl_status run_next(tl_call *call) {
    int64_t positions[2] = {0};
    TL_TRY(check_state(call, tl_arg_list(call, 0)));
    call->results[0] =
        tl_bool(tl_next_comparison(tl_arg_list(call, 0), tl_arg_bool(call, 1), positions));
    call->results[1] = tl_int(positions[0]);
    call->results[2] = tl_int(positions[1]);
    return TL_OK;
}

static tl_status run_finish(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    TL_TRY(check_state(call, tl_arg_list(call, 1)));
    return tl_finish_sort(call, tl_arg_list(call, 0), tl_arg_list(call, 1));
}

/* The dispatcher would check every item of an `int[]` at every step. */
static const tl_op rows[] = {
    {TL_DIRECT("tl::begin_sort(int count, bool reverse) -> int[]", TL_PURE, run_begin)},
    {TL_DIRECT(
        "tl::next_comparison(t[](a!) state, bool was_less) -> (bool more, int left, int right)",
        TL_METADATA_ONLY, run_next)},
    {TL_DIRECT("tl::finish_sort(t[](a!) items, int[] state) -> ()", TL_METADATA_ONLY, run_finish)},
};
TL_OPERATORS(list_sorting, rows);
