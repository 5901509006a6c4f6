/* Writes the graph of a backward pass: the clauses of its steps, from the last to the first. It may
 * depend only on what backward.c puts in the key. */
#include <string.h>

#include "base/os/numbers.h"
#include "vm/autograd/backward.h"
#include "vm/autograd/calls.h"
#include "vm/diagnostics.h"

typedef struct deriver {
    tl_writer writer;
    const tl_backward *pass;
    tl_arena scratch;
    tl_var **gradients; /* by a step's first_gradient and an entry; NULL while there is none */
    tl_step *step;
    tl_var *sum;                  /* for the clause in hand; may be NULL */
    bool has_read_sum;            /* by that clause */
    tl_var *known[TL_MOST_TERMS]; /* the step's terms that are written */
} deriver;

static bool has_failed(const deriver *d) { return d->writer.status != TL_OK; }
static tl_var *constant(deriver *d, tl_value value) { return tl_write_constant(&d->writer, value); }
static tl_var *parameter(const deriver *d, int32_t slot) {
    return d->writer.graph->body->parameters[slot + 1];
}
static tl_var **gradient_at(const deriver *d, tl_edge edge) {
    return &d->gradients[edge.step->first_gradient + edge.entry];
}
static tl_var **gradient_of(const deriver *d, const tl_entry *entry) {
    return gradient_at(d, (tl_edge){d->step, (int32_t)(entry - d->step->entries)});
}

static tl_var *write_string(deriver *d, const char *bytes, int64_t length) {
    tl_value string = tl_none();
    if (!has_failed(d)) d->writer.status = tl_string_new(bytes, length, &string, d->writer.err);
    tl_var *var = constant(d, string);
    tl_release(string);
    return var;
}

static tl_var *write_of_entry(deriver *d, tl_term_kind kind, const tl_entry *entry) {
    if (kind == TL_TERM_VALUE) {
        if (!entry->is_constant) return parameter(d, entry->value_slot);
        if (entry->tag != TL_TAG_STRING) return constant(d, entry->saved);
        return write_string(d, entry->saved.string->bytes, entry->saved.string->length);
    }
    if (entry->tag != TL_TAG_TENSOR) return constant(d, tl_none());
    if (kind == TL_TERM_SHAPE) return parameter(d, entry->shape_slot);
    if (*gradient_of(d, entry)) return *gradient_of(d, entry);
    tl_var *zero = TL_WRITE(&d->writer, "aten::zeros", tl_write_list(&d->writer, NULL, 0),
                            constant(d, tl_int(entry->dtype)));
    return TL_WRITE(&d->writer, "aten::expand", zero, parameter(d, entry->shape_slot));
}

static tl_var *write_of_place(deriver *d, tl_term_kind kind, int place) {
    int count;
    const tl_entry *members = tl_members(d->step, place, &count);
    if (!d->step->entries[place].has_items) return write_of_entry(d, kind, members);
    tl_var **items = tl_written(&d->writer, TL_ARENA_NEW(&d->scratch, tl_var *, count));
    for (int i = 0; items && i < count; i++) items[i] = write_of_entry(d, kind, &members[i]);
    return tl_write_list(&d->writer, items, count);
}

static tl_var *write_term(deriver *d, const tl_term *term);

static tl_var *write_again(deriver *d, tl_var *first) {
    enum { LONGEST_NAME = 128 };
    const tl_operator *op = d->step->rule->op;
    tl_var *operands[TL_MOST_PLACES] = {first};
    for (int i = 1; i < op->arg_count; i++) operands[i] = write_of_place(d, TL_TERM_VALUE, i);
    char name[LONGEST_NAME];
    tl_format(name, sizeof name, "%.*s", (int)strlen(op->name) - (op->written_args != 0), op->name);
    return tl_write_call(&d->writer, name, op, 0, operands, op->arg_count);
}

static tl_var *write_choice(deriver *d, const tl_term *term) {
    const tl_var *condition = write_term(d, term->operands[0]);
    if (has_failed(d)) return NULL;
    if (condition->is_constant && condition->constant.tag <= TL_TAG_INT) {
        bool holds = !tl_is_none(condition->constant) && condition->constant.i;
        return write_term(d, term->operands[holds ? 1 : 2]);
    }
    d->writer.status = tl_fail(d->writer.err, TL_ERR_UNSUPPORTED, "its options are not known");
    return NULL;
}

/* `refuse('why')`, for the options that a formula does not cover. */
static bool refuses(deriver *d, const tl_term *term) {
    if (strcmp(term->name, "aten::refuse") != 0) return false;
    d->writer.status = tl_fail(d->writer.err, TL_ERR_UNSUPPORTED, "%s", term->operands[0]->name);
    return true;
}

static tl_var *write_new_term(deriver *d, const tl_term *term) {
    const tl_entry *entry = term->kind < TL_TERM_CALL ? &d->step->entries[term->index] : NULL;
    switch (term->kind) {
    case TL_TERM_CONSTANT:
        return term->name ? write_string(d, term->name, (int64_t)strlen(term->name))
                          : constant(d, term->constant);
    case TL_TERM_SUM: d->has_read_sum = true; return d->sum ? d->sum : constant(d, tl_none());
    case TL_TERM_RANK: return constant(d, tl_int(entry->rank));
    case TL_TERM_DTYPE: return constant(d, tl_int(entry->dtype));
    case TL_TERM_GIVEN: return constant(d, tl_bool(entry->tag != TL_TAG_NONE));
    case TL_TERM_IS_TENSOR: return constant(d, tl_bool(entry->tag == TL_TAG_TENSOR));
    case TL_TERM_CHOICE: return write_choice(d, term);
    case TL_TERM_AGAIN: return write_again(d, write_term(d, term->operands[0]));
    case TL_TERM_CALL:
    case TL_TERM_LIST: break;
    default: return write_of_place(d, term->kind, term->index);
    }
    if (term->kind == TL_TERM_CALL && refuses(d, term)) return NULL;
    tl_var *operands[TL_MOST_TERM_OPERANDS];
    for (int i = 0; i < term->operand_count; i++) operands[i] = write_term(d, term->operands[i]);
    if (term->kind == TL_TERM_LIST) return tl_write_list(&d->writer, operands, term->operand_count);
    return tl_write_call(&d->writer, term->name, NULL, term->index, operands, term->operand_count);
}

static tl_var *write_term(deriver *d, const tl_term *term) {
    if (has_failed(d)) return NULL;
    if (!d->known[term->id] || term->needs.sum) d->known[term->id] = write_new_term(d, term);
    return d->known[term->id];
}

static void accumulate(deriver *d, tl_var **total, tl_var *gradient) {
    *total = *total ? TL_WRITE(&d->writer, "aten::add", *total, gradient) : gradient;
}

static bool mixes_dtypes(const tl_step *step, const tl_entry *with) {
    for (const tl_entry *entry = step->entries; entry < step->entries + step->entry_count; entry++)
        if (entry->tag == TL_TAG_TENSOR && tl_dtype_is_inexact(entry->dtype) &&
            entry->dtype != with->dtype)
            return true;
    return false;
}

static void deliver(deriver *d, const tl_entry *entry, tl_var *gradient) {
    if (has_failed(d) || !entry->is_wanted || tl_is_constant_of(gradient, TL_TAG_NONE)) return;
    if (tl_is_broadcast(d->step, entry))
        gradient =
            TL_WRITE(&d->writer, "aten::sum_to_size", gradient, parameter(d, entry->shape_slot));
    if (mixes_dtypes(d->step, entry))
        gradient = TL_WRITE(&d->writer, "aten::to", gradient, constant(d, tl_int(entry->dtype)));
    tl_var **total = gradient_at(d, entry->origin);
    if (d->has_read_sum) *total = NULL;
    accumulate(d, total, gradient);
}

static bool is_wanted(tl_step *step, int place) {
    int count;
    const tl_entry *members = tl_members(step, place, &count);
    for (int i = 0; i < count; i++)
        if (members[i].is_wanted) return true;
    return false;
}

/* The places of the results that have a gradient. */
static uint32_t reached_results(const deriver *d) {
    const tl_operator *op = d->step->rule->op;
    uint32_t reached = 0;
    for (int place = op->arg_count; place < op->arg_count + op->result_count; place++) {
        int count;
        const tl_entry *members = tl_members(d->step, place, &count);
        for (int i = 0; i < count; i++)
            reached |= (uint32_t)(*gradient_of(d, &members[i]) != NULL) << place;
    }
    return reached;
}

/* Why the step cannot give this argument its gradient, or NULL. */
static const char *obstacle(const deriver *d, int place, uint32_t reached) {
    const tl_step *step = d->step;
    tl_term_needs needs = {0};
    for (int i = 0; i < step->rule->op->arg_count; i++)
        if (step->rule->clauses[i]) tl_add_needs(&needs, step->rule->clauses[i]->needs);
    if (!needs.gradients) return "it has no derivative";
    if (!step->rule->clauses[place]) return "it has no derivative for this argument";
    if (reached & ~needs.gradients) return "it has no derivative for one of its results";
    for (const tl_entry *entry = step->entries; entry < step->entries + step->entry_count; entry++)
        if (entry->tag == TL_TAG_COMPLEX ||
            (entry->tag == TL_TAG_TENSOR && tl_dtype_is_complex(entry->dtype)))
            return "complex numbers have no derivatives here";
    return NULL;
}

static void derive_argument(deriver *d, int place, uint32_t reached) {
    const char *reason = obstacle(d, place, reached);
    if (reason) {
        d->writer.status = tl_fail(d->writer.err, TL_ERR_UNSUPPORTED, "%s", reason);
        return;
    }
    int count;
    const tl_entry *members = tl_members(d->step, place, &count);
    bool has_items = d->step->entries[place].has_items;
    d->sum = has_items ? NULL : *gradient_at(d, members->origin);
    d->has_read_sum = false;
    tl_var *gradient = write_term(d, d->step->rule->clauses[place]);
    const tl_node *items = has_items ? tl_write_unpacking(&d->writer, gradient, count) : NULL;
    for (int i = 0; i < count; i++) deliver(d, &members[i], items ? items->outputs[i] : gradient);
}

static void derive_step(deriver *d, tl_step *step) {
    const tl_operator *op = step->rule->op;
    d->step = step;
    d->writer.source = step->source;
    memset((void *)d->known, 0, sizeof d->known);
    uint32_t reached = reached_results(d);
    for (int place = 0; reached && place < op->arg_count; place++) {
        if (is_wanted(step, place)) derive_argument(d, place, reached);
        if (d->writer.status == TL_ERR_UNSUPPORTED) {
            tl_error reason = *d->writer.err;
            tl_error_set(d->writer.err, "%s cannot be differentiated with respect to '%s': %.200s",
                         op->name, op->args[place].name, reason.message);
            tl_locate_source(d->writer.err, step->source);
        }
        if (has_failed(d)) return;
    }
}

static bool takes_part(tl_edge edge) { return edge.step && edge.step->is_visited; }

static void derive_pass(deriver *d) {
    const tl_backward *pass = d->pass;
    tl_writer *writer = &d->writer;
    tl_write_parameter(writer, tl_none());
    for (size_t i = 0; i < pass->parameter_count; i++)
        tl_write_parameter(writer, pass->parameters[i]);
    d->gradients =
        tl_written(writer, TL_ARENA_NEW(&d->scratch, tl_var *, (size_t)pass->gradient_count));
    tl_var **results = tl_written(writer, TL_ARENA_NEW(&d->scratch, tl_var *, pass->targets.count));
    if (!results) return;
    for (size_t i = 0; i < pass->roots.count; i++)
        if (takes_part(pass->roots.at[i]))
            accumulate(d, gradient_at(d, pass->roots.at[i]), parameter(d, (int32_t)i));
    for (size_t s = pass->step_count; !has_failed(d) && s-- > 0;)
        if (pass->steps[s]->runs) derive_step(d, pass->steps[s]);
    for (size_t i = 0; i < pass->targets.count; i++) {
        tl_edge target = pass->targets.at[i];
        results[i] = takes_part(target) && *gradient_at(d, target) ? *gradient_at(d, target)
                                                                   : constant(d, tl_none());
    }
    tl_var *list = tl_write_list(writer, results, (int)pass->targets.count);
    if (list && !tl_add_input(writer->graph, writer->graph->body->yield, list))
        tl_written(writer, NULL);
}

tl_status tl_derive_graph(const tl_backward *pass, tl_graph *graph) {
    deriver d = {.writer = {.graph = graph, .err = pass->err}, .pass = pass};
    derive_pass(&d);
    tl_arena_release(&d.scratch);
    return d.writer.status;
}
