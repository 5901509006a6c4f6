/* Decides when a unit is watched, compiled, run and compiled again. */
#include "regions/loop/loop.h"

#include "base/alloc.h"
#include "regions/loop/compiled.h"

int tl_warm_up_trips = 24;

enum {
    WATCHED_TRIPS = 12, /* the last before compiling */
    /* Leaving early and coming back costs about as much as this many typed operations. */
    COST_OF_AN_EXIT = 1024,
    TOLERATED_EXITS = 16,
    PENALTY = 16, /* the attempts that one in vain counts as */
};

typedef struct tl_unit {
    tl_compiled_unit *compiled;
    /* The trips that the bytecode is to run before the next attempt to compile. They grow with each
     * attempt, so that compiling takes a small share of the time whatever the program does. */
    int64_t debt;
    int64_t attempts;
    bool has_been_watched; /* since the last attempt */
    bool is_outdated;
    tl_handover *early_exit;  /* taken in this trip */
    uint64_t changes_at_exit; /* of the observations */
} tl_unit;

static void put_off(tl_unit *unit, int64_t attempts) {
    unit->attempts += attempts;
    unit->debt = tl_warm_up_trips * unit->attempts * unit->attempts / WATCHED_TRIPS;
    unit->has_been_watched = unit->is_outdated = false;
}

static void drop_code(tl_unit *unit) {
    tl_compiled_unit_free(unit->compiled);
    unit->compiled = NULL;
}

static tl_status compile(tl_units *units, tl_unit *unit, const tl_block *body) {
    drop_code(unit);
    tl_status status = tl_compile_unit(units, body, &unit->compiled);
    put_off(unit, status == TL_DECLINED ? PENALTY : 1);
    return status == TL_DECLINED ? TL_OK : status;
}

/* The bytecode has finished the trip that an early exit left to it, and was watched doing so. */
static void judge_early_exit(tl_units *units, tl_unit *unit, const tl_block *body) {
    tl_handover *exit = unit->early_exit;
    unit->early_exit = NULL;
    unit->debt--;
    unit->has_been_watched = true;
    bool is_frequent = ++exit->times_taken >= TOLERATED_EXITS &&
                       exit->times_taken * COST_OF_AN_EXIT > unit->compiled->work;
    unit->is_outdated |= units->observations->changes != unit->changes_at_exit || is_frequent;
    if (!is_frequent || !exit->node) return;
    units->observations->is_troublesome[exit->node->id] = true;
    if (!exit->was_troublesome) return;
    if (!tl_note_of(units->table, exit->node))
        tl_set_note(units->table, exit->node, "its arguments or results keep changing their kind");
    tl_set_note(units->table, tl_node_of_unit(body),
                "runs as bytecode, since compiled code would leave it too often");
    drop_code(unit);
    put_off(unit, PENALTY);
}

static void observe_all(tl_units *units, const tl_delivery *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i].var)
            tl_observe_value(units->observations, values[i].var,
                             units->host.registers[values[i].target]);
}

/* After a change of dtypes or ranks, what was seen before would only mislead. */
static tl_status learn_from_refusal(tl_units *units, tl_unit *unit) {
    const tl_compiled_unit *compiled = unit->compiled;
    unit->is_outdated = true;
    if (unit->debt > WATCHED_TRIPS) return TL_OK;
    for (int i = 0; i < compiled->input_count; i++) {
        const tl_delivery *input = &compiled->inputs[i];
        if (!input->var ||
            !tl_is_surprise(units->observations, input->var, units->host.registers[input->target]))
            continue;
        tl_observations *fresh = tl_observations_new(units->table->graph);
        if (!fresh) return tl_fail_memory(units->host.exec->err);
        tl_observations_free(units->observations);
        units->observations = fresh;
        unit->has_been_watched = false;
        break;
    }
    observe_all(units, compiled->inputs, compiled->input_count);
    return TL_OK;
}

static bool encloses(const tl_block *outer, const tl_block *block) {
    while (block != outer && block->owner) block = block->owner->block;
    return block == outer;
}

static void watch(tl_units *units, const tl_block *body) {
    if (!units->watched) units->watched = body;
}

static tl_status run_compiled(tl_units *units, tl_unit *unit, const tl_block *body,
                              const tl_node **next) {
    tl_handover *taken;
    TL_TRY(tl_run_compiled_unit(unit->compiled, &taken));
    *next = taken->node;
    if (taken->is_planned) return TL_OK;
    unit->early_exit = taken;
    unit->changes_at_exit = units->observations->changes;
    observe_all(units, taken->deliveries, taken->count);
    watch(units, body);
    return TL_OK;
}

static tl_status set_up(tl_units *units) {
    units->units = tl_calloc((size_t)units->table->count, sizeof(tl_unit));
    if (!units->units) return tl_fail_memory(units->host.exec->err);
    for (int i = 0; i < units->table->count; i++) units->units[i].debt = tl_warm_up_trips;
    return TL_OK;
}

tl_status tl_run_unit(tl_units *units, int index, const tl_node **next) {
    if (TL_UNLIKELY(!units->units)) TL_TRY(set_up(units));
    tl_unit *unit = &units->units[index];
    const tl_block *body = units->table->bodies[index];
    if (units->watched && (units->watched == body || !encloses(units->watched, body)))
        units->watched = NULL;
    if (unit->early_exit) judge_early_exit(units, unit, body);
    if ((!unit->compiled || unit->is_outdated) && unit->debt <= 0 && unit->has_been_watched)
        TL_TRY(compile(units, unit, body));

    /* What a loop starts with is often unlike what it carries from then on. */
    bool is_first_trip =
        body->owner &&
        units->host.registers[units->table->registers[body->parameters[0]->id]].i == 0;
    if (unit->compiled) {
        tl_status status = run_compiled(units, unit, body, next);
        if (status != TL_DECLINED || is_first_trip) return status;
        TL_TRY(learn_from_refusal(units, unit));
    }
    if (--unit->debt >= WATCHED_TRIPS || is_first_trip) return TL_DECLINED;
    if (!units->observations && !(units->observations = tl_observations_new(units->table->graph)))
        return tl_fail_memory(units->host.exec->err);
    for (int i = 0; i < body->parameter_count; i++)
        tl_observe_value(units->observations, body->parameters[i],
                         units->host.registers[units->table->registers[body->parameters[i]->id]]);
    unit->has_been_watched = true;
    watch(units, body);
    return TL_DECLINED;
}

void tl_watch_call(tl_units *units, const tl_node *node, const tl_value *args,
                   const tl_value *results) {
    tl_observe_call(units->observations, node, args, results);
}

void tl_units_release(tl_units *units) {
    for (int i = 0; units->units && i < units->table->count; i++) drop_code(&units->units[i]);
    tl_free(units->units);
    tl_observations_free(units->observations);
}
