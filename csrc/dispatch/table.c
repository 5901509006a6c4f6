#include "dispatch/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/os/process.h"
#include "base/os/sync.h"
#include "dispatch/schema.h"

#define TL_FAMILY(name) extern const tl_op_family tl_family_##name;
#include "operator_families.inc"
#undef TL_FAMILY

static const tl_op_family *const families[] = {
#define TL_FAMILY(name) &tl_family_##name,
#include "operator_families.inc" /* NOLINT(readability-duplicate-include) */
#undef TL_FAMILY
};

enum { BUCKET_COUNT = 4096, MAX_NAME_LENGTH = 128 };

/* Overloads share a bucket, since a name is hashed without its namespace "aten::" and its overload.
 */
typedef struct link {
    const tl_operator *op;
    const struct link *next;
} link;

static struct {
    tl_mutex lock;
    bool ready;
    tl_arena arena;
    tl_operator *operators;
    size_t count;
    const link *buckets[BUCKET_COUNT];
} table = {.lock = TL_MUTEX_INIT};

static const char *without_aten(const char *name) {
    return strncmp(name, "aten::", 6) == 0 ? name + 6 : name;
}

static const link **bucket_of(const char *name) {
    name = without_aten(name);
    return &table.buckets[tl_hash_bytes(name, strcspn(name, ".")) % BUCKET_COUNT];
}

static tl_status build_table(tl_error *err) {
    size_t count = 0;
    for (size_t f = 0; f < TL_COUNT_OF(families); f++) count += families[f]->count;
    table.operators = TL_ARENA_NEW(&table.arena, tl_operator, count);
    link *links = TL_ARENA_NEW(&table.arena, link, count);
    if (!table.operators || !links) return tl_fail_memory(err);
    tl_operator *op = table.operators;
    for (size_t f = 0; f < TL_COUNT_OF(families); f++) {
        for (size_t r = 0; r < families[f]->count; r++, op++) {
            const tl_op *row = &families[f]->rows[r];
            tl_status status = tl_parse_schema(row->schema, &table.arena, op, err);
            if (status != TL_OK) {
                tl_error_append(err, " in %s", row->schema);
                return status;
            }
            op->row = row;
            op->family = families[f]->name;
        }
    }
    for (size_t i = count; i-- > 0;) {
        const link **bucket = bucket_of(table.operators[i].name);
        /* Overloads share their name, so that its address tells them from others. */
        const link *overload = *bucket;
        while (overload && strcmp(overload->op->name, table.operators[i].name) != 0)
            overload = overload->next;
        if (overload) table.operators[i].name = overload->op->name;
        links[i] = (link){&table.operators[i], *bucket};
        *bucket = &links[i];
    }
    table.count = count;
    return TL_OK;
}

tl_status tl_initialize(tl_error *err) {
    if (__atomic_load_n(&table.ready, __ATOMIC_ACQUIRE)) return TL_OK;
    tl_status status = TL_OK;
    tl_mutex_lock(&table.lock);
    if (!table.ready) {
        status = tl_select_isa(tl_environment("TVMLITE_ISA"), err);
        if (status == TL_OK) status = build_table(err);
        if (status != TL_OK) tl_arena_release(&table.arena);
        __atomic_store_n(&table.ready, status == TL_OK, __ATOMIC_RELEASE);
    }
    tl_mutex_unlock(&table.lock);
    return status;
}

const tl_operator *tl_all_operators(size_t *count) {
    *count = table.count;
    return table.operators;
}

const tl_operator *tl_find_operator(const char *full_name) {
    const char *wanted = without_aten(full_name);
    for (const link *at = *bucket_of(full_name); at; at = at->next)
        if (strcmp(without_aten(at->op->full_name), wanted) == 0) return at->op;
    return NULL;
}

/* "aten::add_.Tensor" -> "aten::add.Tensor", and "aten::__iand__" -> "aten::__and__". */
static bool functional_name(const char *name, char functional[MAX_NAME_LENGTH]) {
    size_t length = strcspn(name, ".");
    if (length < 2 || name[length - 1] != '_' || strlen(name) >= MAX_NAME_LENGTH) return false;
    const char *dropped = name + length - 1;
    if (name[length - 2] == '_') {
        dropped = strstr(name, "__i");
        if (!dropped) return false;
        dropped += 2;
    }
    snprintf(functional, MAX_NAME_LENGTH, "%.*s%s", (int)(dropped - name), name, dropped + 1);
    return true;
}

static bool is_tensor(const tl_parameter *parameter) {
    return strcmp(parameter->type, "Tensor") == 0;
}

/* Computing and copying is right only for an operator that makes new tensors and nothing else. */
static bool has_form(const tl_operator *op, tl_form form) {
    if (form == TL_FORM_PLAIN) return true;
    if (op->written_args || op->variadic_args || op->variadic_results || op->result_count == 0)
        return false;
    for (int i = 0; i < op->result_count; i++)
        if (!is_tensor(&op->results[i]) || op->results[i].alias_set) return false;
    return form == TL_FORM_OUT ||
           (op->result_count == 1 && op->arg_count > 0 && is_tensor(op->args));
}

bool tl_find_callee(const char *name, tl_callee *callee) {
    char functional[MAX_NAME_LENGTH];
    *callee = (tl_callee){tl_find_operator(name), TL_FORM_PLAIN};
    if (!callee->op && functional_name(name, functional))
        *callee = (tl_callee){tl_find_operator(functional), TL_FORM_IN_PLACE};
    return callee->op && has_form(callee->op, callee->form);
}

/* The names that tl_callee_named has seen, by their address. A thread claims a free slot by setting
 * `name`, and publishes the callee by setting `op` last. */
static struct known_name {
    const char *name;
    const tl_operator *op;
    tl_form form;
} known_names[4096];

tl_callee tl_callee_named(const char *name) {
    enum { MOST_PROBES = 16 };
    size_t first = (size_t)((uint64_t)(uintptr_t)name * 0x9e3779b97f4a7c15U >> 40);
    struct known_name *claimed = NULL;
    for (size_t at = first; at < first + MOST_PROBES && !claimed; at++) {
        struct known_name *slot = &known_names[at % TL_COUNT_OF(known_names)];
        const char *held = __atomic_load_n(&slot->name, __ATOMIC_RELAXED);
        if (held == name) {
            const tl_operator *op = __atomic_load_n(&slot->op, __ATOMIC_ACQUIRE);
            if (op) return (tl_callee){op, slot->form};
            break;
        }
        if (!held && __atomic_compare_exchange_n(&slot->name, &held, name, false, __ATOMIC_RELAXED,
                                                 __ATOMIC_RELAXED))
            claimed = slot;
    }
    tl_callee callee;
    if (!tl_find_callee(name, &callee)) callee.op = NULL;
    if (claimed) {
        claimed->form = callee.form;
        __atomic_store_n(&claimed->op, callee.op, __ATOMIC_RELEASE);
    }
    return callee;
}

bool tl_next_overload(const char *name, tl_callee *callee) {
    char functional[MAX_NAME_LENGTH];
    for (; callee->form <= TL_FORM_OUT; callee->form++, callee->op = NULL) {
        bool is_in_place = callee->form == TL_FORM_IN_PLACE;
        if (is_in_place && !functional_name(name, functional)) continue;
        const char *wanted = is_in_place ? functional : name;
        /* A bucket is in the order of the table. */
        for (const link *at = *bucket_of(wanted); at; at = at->next) {
            if ((callee->op && at->op <= callee->op) || strcmp(at->op->name, wanted) != 0 ||
                !has_form(at->op, callee->form))
                continue;
            callee->op = at->op;
            return true;
        }
    }
    return false;
}

static int fixed_arg_count(tl_callee callee) {
    const tl_operator *op = callee.op;
    return callee.form == TL_FORM_OUT ? op->first_out_arg + op->result_count : op->arg_count;
}

static bool marked_written(tl_callee callee, int i) {
    if (callee.form == TL_FORM_IN_PLACE) return i == 0;
    if (callee.form == TL_FORM_OUT) return i >= callee.op->first_out_arg;
    return i < callee.op->arg_count && callee.op->args[i].is_written;
}

bool tl_callee_accepts(tl_callee callee, int arg_count, int result_count) {
    const tl_operator *op = callee.op;
    int wanted = fixed_arg_count(callee);
    return (op->variadic_args ? arg_count >= wanted : arg_count == wanted) &&
           (op->variadic_results ? result_count >= op->result_count
                                 : result_count == op->result_count);
}

static bool fits(tl_callee callee, const tl_operator *wanted) {
    const tl_operator *op = callee.op;
    if (!has_form(op, callee.form) || fixed_arg_count(callee) != wanted->arg_count ||
        op->variadic_args != wanted->variadic_args || op->result_count != wanted->result_count)
        return false;
    for (int i = 0; i < wanted->arg_count; i++) {
        bool is_out = callee.form == TL_FORM_OUT && i >= op->first_out_arg;
        if (strcmp(wanted->args[i].type, is_out ? "Tensor" : op->args[i].type) != 0) return false;
        if (wanted->args[i].is_written != marked_written(callee, i)) return false;
    }
    return true;
}

/* Where overloads differ only in their names, the one with the same name wins. */
static bool find_fitting(const char *name, tl_form form, const tl_operator *wanted,
                         tl_callee *callee) {
    const char *overload = wanted->full_name + strlen(wanted->name);
    *callee = (tl_callee){NULL, form};
    for (const link *at = *bucket_of(name); at; at = at->next) {
        if (strcmp(at->op->name, name) != 0 || !fits((tl_callee){at->op, form}, wanted)) continue;
        if (!callee->op || strcmp(at->op->full_name + strlen(name), overload) == 0)
            callee->op = at->op;
    }
    return callee->op != NULL;
}

tl_status tl_resolve_schema(const char *schema, tl_callee *callee, tl_error *err) {
    tl_arena arena = {0};
    tl_operator wanted;
    char functional[MAX_NAME_LENGTH];
    tl_status status = tl_parse_schema(schema, &arena, &wanted, err);
    if (status == TL_OK && !find_fitting(wanted.name, TL_FORM_PLAIN, &wanted, callee) &&
        !find_fitting(wanted.name, TL_FORM_OUT, &wanted, callee) &&
        !(functional_name(wanted.name, functional) &&
          find_fitting(functional, TL_FORM_IN_PLACE, &wanted, callee)))
        status =
            tl_fail(err, TL_ERR_UNSUPPORTED, "the operator %s is not supported", wanted.full_name);
    tl_arena_release(&arena);
    return status;
}

void tl_print_callee_name(tl_text *text, tl_callee callee) {
    const char *name = callee.op->name, *dunder = strstr(name, "::__");
    if (callee.form != TL_FORM_IN_PLACE) tl_text_put(text, name);
    else if (dunder) tl_text_printf(text, "%.*s::__i%s", (int)(dunder - name), name, dunder + 4);
    else tl_text_printf(text, "%s_", name);
}

void tl_print_schema(tl_text *text, tl_callee callee) {
    const tl_operator *op = callee.op;
    if (callee.form == TL_FORM_PLAIN) {
        tl_text_put(text, op->row->schema);
        return;
    }
    tl_print_callee_name(text, callee);
    tl_text_printf(text, "%s(", op->full_name + strlen(op->name));
    char alias_set = 'a';
    for (int i = 0; i < fixed_arg_count(callee); i++) {
        if (i > 0) tl_text_put(text, ", ");
        if (!marked_written(callee, i))
            tl_text_printf(text, "%s %s", op->args[i].type, op->args[i].name);
        else
            tl_text_printf(text, "Tensor(%c!) %s", alias_set++,
                           callee.form == TL_FORM_OUT ? "out" : "self");
    }
    tl_text_put(text, ") -> (");
    for (int i = 0; i < op->result_count; i++)
        tl_text_printf(text, "%sTensor(%c!)", i ? ", " : "", 'a' + i);
    tl_text_put(text, ")");
}
