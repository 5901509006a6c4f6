/* The checks that follow from how the graph's inputs are described. Without them, an input of
 * another size would silently take the branches that were traced. */
#include <inttypes.h>

#include "frontend/export/structures.h"

/* A size of a tensor, or with a `dim` of -1 an int that was marked dynamic. */
typedef struct size_place {
    const tl_structure *leaf;
    int dim;
} size_place;

/* factor * symbol + offset: all that a user can declare a size to be. */
typedef struct linear_size {
    const char *symbol;
    int64_t factor, offset;
} linear_size;

typedef struct checker {
    tl_importer *in;
    const tl_json *graph;
    tl_map places_by_expression;
    tl_map symbols;
} checker;

/* The first size that a symbol occurs in, which decides its value. */
typedef struct symbol_value {
    size_place source;
    linear_size size;
} symbol_value;

const char *tl_dimension_text(tl_importer *in, const tl_structure *leaf, int64_t dim) {
    return tl_import_text(in, "dimension %" PRId64 " of %s", dim, leaf->path);
}

static const char *place_text(tl_importer *in, size_place place) {
    return place.dim < 0 ? place.leaf->path : tl_dimension_text(in, place.leaf, place.dim);
}

static tl_var *value_at(tl_importer *in, size_place place) {
    if (place.dim < 0) return place.leaf->var;
    return TL_BUILD(&in->builder, "size.int", TL_INT_TYPE, place.leaf->var,
                    tl_build_int(&in->builder, place.dim));
}

/* Expressions are in SymPy's long form: Add(Mul(Integer(2), Symbol('s0', ...)), Integer(1)). */

static const char *read_integer(const char *at, int64_t *value) {
    at = tl_text_after(at, "Integer(");
    bool is_negative = at && *at == '-';
    tl_json number;
    at = at ? tl_read_json_number(at + is_negative, &number) : NULL;
    if (!at || number.kind != TL_JSON_INT) return NULL;
    *value = is_negative ? -number.i : number.i;
    return tl_text_after(at, ")");
}

static const char *read_term(tl_importer *in, const char *at, linear_size *size) {
    const char *product = tl_text_after(at, "Mul(");
    if (product) at = tl_text_after(read_integer(product, &size->factor), ", ");
    at = tl_text_after(at, "Symbol('");
    if (!at) return NULL;
    size->symbol = tl_import_text(in, "%.*s", (int)strcspn(at, "'"), at);
    return tl_text_after(strchr(at, ')'), product ? "))" : ")");
}

static bool read_linear(tl_importer *in, const char *expression, linear_size *size) {
    *size = (linear_size){.factor = 1};
    const char *sum = tl_text_after(expression, "Add(");
    const char *at = read_term(in, sum ? sum : expression, size);
    if (sum) at = read_integer(tl_text_after(at, ", "), &size->offset);
    return tl_text_is(at, sum ? ")" : "") && size->factor > 0;
}

/* As SymPy prints it for people, with `symbol` for the symbol: "2*s0 + 1". */
static const char *short_form(tl_importer *in, linear_size size, const char *symbol) {
    const char *term =
        size.factor == 1 ? symbol : tl_import_text(in, "%" PRId64 "*%s", size.factor, symbol);
    if (size.offset == 0) return term;
    return tl_import_text(in, "%s %c %" PRId64, term, size.offset < 0 ? '-' : '+',
                          tl_wrapping_abs(size.offset));
}

static const char *expression_of(const tl_json *size) {
    return tl_json_text(tl_json_get(tl_json_get(size, "as_expr"), "expr_str"));
}

/* As in PyTorch, a least size of 2 or less is not enforced. */
static void find_range(tl_importer *in, const tl_json *size, int64_t *least, int64_t *most) {
    const tl_json *fixed = tl_json_get(size, "as_int"), *range = NULL;
    const char *expression = expression_of(size);
    linear_size linear;
    if (expression && read_linear(in, expression, &linear))
        range = tl_json_get(tl_json_get(in->program, "range_constraints"),
                            short_form(in, linear, linear.symbol));
    *least = tl_json_int_or(tl_json_get(range, "min_val"), 0);
    *least = tl_json_int_or(fixed, *least > 2 ? *least : INT64_MIN);
    *most = tl_json_int_or(fixed ? fixed : tl_json_get(range, "max_val"), INT64_MAX);
}

/* Each leaf by itself. */

static const tl_json *description_of(const checker *check, const char *table,
                                     const tl_json *placeholder) {
    return tl_json_get(tl_json_get(check->graph, table), tl_argument_name(placeholder));
}

static void check_tensor(const checker *check, const tl_structure *leaf,
                         const tl_json *placeholder) {
    tl_importer *in = check->in;
    const tl_json *meta = description_of(check, "tensor_values", placeholder);
    const tl_json *sizes = tl_json_get(meta, "sizes");
    int dtype = tl_dtype_from_json(tl_json_get(meta, "dtype")), rank = tl_json_count(sizes);
    if (!meta) tl_import_damaged(in, "the input %s is not described", leaf->path);
    if (!tl_dtype_exists(dtype))
        tl_import_refuse(in, "the input %s has a dtype that is not supported", leaf->path);
    if (tl_import_failed(in) ||
        !tl_builder_note(&in->builder, tl_check_rank(rank, in->builder.err)))
        return;
    int64_t least[TL_MAX_RANK], most[TL_MAX_RANK];
    for (int d = 0; d < rank; d++) find_range(in, &sizes->items[d], &least[d], &most[d]);
    TL_BUILD(&in->builder, "tl::check_tensor", NULL, leaf->var,
             tl_build_string(&in->builder, leaf->path), tl_build_int(&in->builder, dtype),
             tl_import_ints(in, least, rank), tl_import_ints(in, most, rank));
}

static void check_leaf(const checker *check, const tl_structure *leaf, const tl_json *placeholder) {
    tl_importer *in = check->in;
    tl_builder *builder = &in->builder;
    if (!tl_argument_name(placeholder)) {
        /* A live program can have an enum's member here, which is known by its name. */
        const char *member = tl_json_text(tl_json_get(placeholder, "as_enum"));
        TL_BUILD(builder, "tl::check_constant", NULL, leaf->var,
                 tl_build_string(builder, leaf->path),
                 member ? tl_build_string(builder, member) : tl_import_argument(in, placeholder));
    } else if (leaf->type->kind == TL_TYPE_TENSOR) {
        check_tensor(check, leaf, placeholder);
    } else if (leaf->type->kind == TL_TYPE_INT) {
        int64_t least, most;
        find_range(in, description_of(check, "sym_int_values", placeholder), &least, &most);
        TL_BUILD(builder, "tl::check_int", NULL, leaf->var, tl_build_string(builder, leaf->path),
                 tl_build_int(builder, least), tl_build_int(builder, most));
    }
}

/* Sizes that are tied to one another. */

static void require_equal(tl_importer *in, size_place place, tl_var *wanted, const char *rule,
                          const size_place *source) {
    tl_builder *builder = &in->builder;
    tl_var *size = value_at(in, place);
    tl_var *inputs[] = {
        TL_BUILD(builder, "eq.int", TL_BOOL_TYPE, size, wanted),
        tl_build_string(builder, tl_import_text(in, "%s to be %s", place_text(in, place), rule)),
        tl_build_string(builder, place_text(in, place)),
        size,
        source ? tl_build_string(builder, place_text(in, *source)) : NULL,
        source ? value_at(in, *source) : NULL};
    tl_build_call(builder, "tl::check_guard", NULL, inputs, source ? 6 : 4);
}

static tl_var *on_ints(tl_importer *in, const char *row, tl_var *a, int64_t b, int64_t neutral) {
    return b == neutral
               ? a
               : TL_BUILD(&in->builder, row, TL_INT_TYPE, a, tl_build_int(&in->builder, b));
}

static void tie_to_symbol(checker *check, size_place place, linear_size size) {
    tl_importer *in = check->in;
    void **slot = tl_built(
        &in->builder, tl_map_slot(&check->symbols, in->scratch, size.symbol, strlen(size.symbol)));
    if (!slot) return;
    symbol_value *symbol = *slot;
    bool is_new = !symbol;
    if (is_new) {
        if (!(*slot = symbol = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, symbol_value, 1))))
            return;
        *symbol = (symbol_value){place, size};
        if (size.factor == 1) return;
    }
    tl_var *root = on_ints(in, "sub.int", value_at(in, symbol->source), symbol->size.offset, 0);
    root = on_ints(in, "floordiv.int", root, symbol->size.factor, 1);
    tl_var *wanted =
        on_ints(in, "add.int", on_ints(in, "mul.int", root, size.factor, 1), size.offset, 0);
    const char *rule =
        is_new ? tl_import_text(in, "%s for a whole number n", short_form(in, size, "n"))
               : tl_import_text(in, "%s where %s is %s", short_form(in, size, "n"),
                                place_text(in, symbol->source), short_form(in, symbol->size, "n"));
    require_equal(in, place, wanted, rule, is_new ? NULL : &symbol->source);
}

/* Other expressions than these two kinds are among the guards. */
static void tie_size(checker *check, size_place place, const tl_json *size) {
    tl_importer *in = check->in;
    const char *expression = expression_of(size);
    if (!expression || tl_import_failed(in)) return;
    const size_place *twin = tl_map_find_name(&check->places_by_expression, expression);
    if (twin) {
        require_equal(in, place, value_at(in, *twin),
                      tl_import_text(in, "the same as %s", place_text(in, *twin)), twin);
        return;
    }
    size_place *first = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, size_place, 1));
    if (!first) return;
    *first = place;
    tl_import_remember(in, &check->places_by_expression, expression, first);
    linear_size linear;
    if (read_linear(in, expression, &linear)) tie_to_symbol(check, place, linear);
}

void tl_check_inputs(tl_importer *in, const tl_json *graph, const tl_inputs *inputs) {
    checker check = {.in = in, .graph = graph};
    for (int i = 0; i < inputs->leaf_count && !tl_import_failed(in); i++)
        check_leaf(&check, inputs->leaves[i], inputs->placeholders[i]);
    for (int i = 0; i < inputs->leaf_count && !tl_import_failed(in); i++) {
        const tl_structure *leaf = inputs->leaves[i];
        const tl_json *placeholder = inputs->placeholders[i];
        const tl_json *sizes =
            tl_json_get(description_of(&check, "tensor_values", placeholder), "sizes");
        for (int d = 0; d < tl_json_count(sizes); d++)
            tie_size(&check, (size_place){leaf, d}, &sizes->items[d]);
        tie_size(&check, (size_place){leaf, -1},
                 description_of(&check, "sym_int_values", placeholder));
    }
    const tl_json *guards = tl_json_get(in->program, "guards_code");
    for (int i = 0; i < tl_json_count(guards) && !tl_import_failed(in); i++) {
        if (guards->items[i].kind == TL_JSON_STRING)
            tl_check_guard(in, guards->items[i].text, inputs);
        else tl_import_damaged(in, "a guard is no string");
    }
}
