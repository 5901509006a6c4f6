/* What the files of this folder share while they turn a program's JSON into a graph. Failures stick
 * in the builder, as frontend/builder.h describes. */
#ifndef TL_FRONTEND_EXPORT_IMPORTER_H
#define TL_FRONTEND_EXPORT_IMPORTER_H

#include <string.h>

#include "frontend/archive/json.h"
#include "frontend/builder.h"

typedef struct tl_vars {
    int count;
    tl_var **at;
} tl_vars;

/* One graph of the program. A nested graph sees none of the outer names, except those that start
 * with "#": a live program's are the tensors that nested graphs hold themselves. */
typedef struct tl_name_scope {
    const tl_json *graph;
    tl_map vars;
    const struct tl_name_scope *outermost;
} tl_name_scope;

typedef struct tl_autocast {
    bool casts;       /* the CPU's autocast is on */
    bool checks;      /* some device's is, so results are held to the dtypes that were recorded */
    int operand_type; /* the dtype that tensors take as they are looked up, or TL_NO_DTYPE */
    const struct tl_autocast *outer; /* what the end of the region brings back, or NULL */
} tl_autocast;
enum { TL_NO_DTYPE = -1 };

typedef struct tl_importer {
    tl_builder builder;
    tl_arena *scratch;
    const tl_json *program;
    tl_name_scope *scope;
    tl_autocast autocast;
    int test_depth;         /* how many tests of a while_loop the current graph is in */
    bool is_for_empty_scan; /* the graph is a second copy, which a scan of no rows runs */
    tl_map batches;         /* by variable, for batching.c */
} tl_importer;

#define TL_ANY_TYPE tl_simple_type(TL_TYPE_ANY)
#define TL_BOOL_TYPE tl_simple_type(TL_TYPE_BOOL)
#define TL_INT_TYPE tl_simple_type(TL_TYPE_INT)
#define TL_FLOAT_TYPE tl_simple_type(TL_TYPE_FLOAT)
#define TL_TENSOR_TYPE tl_simple_type(TL_TYPE_TENSOR)

static inline bool tl_import_failed(const tl_importer *in) { return in->builder.status != TL_OK; }
#define tl_import_damaged(in, ...)                                                                 \
    tl_builder_fail(&(in)->builder, TL_ERR_FORMAT, "the exported program is damaged: " __VA_ARGS__)
#define tl_import_refuse(in, ...) tl_builder_fail(&(in)->builder, TL_ERR_UNSUPPORTED, __VA_ARGS__)

/* Both accept NULL for `text`. */
static inline bool tl_text_is(const char *text, const char *wanted) {
    return text && strcmp(text, wanted) == 0;
}
/* What follows `prefix` in `text`, or NULL if it starts otherwise. */
static inline const char *tl_text_after(const char *text, const char *prefix) {
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}
/* Whether `word` is in a list such as "add sub". */
bool tl_is_listed(const char *word, const char *words);

/* values.c: arguments, and the names that they use. */

/* In the scratch arena. After a failure they are empty. */
tl_vars tl_new_vars(tl_importer *in, int count);
tl_vars tl_joined_vars(tl_importer *in, tl_vars first, tl_vars second);
const char *tl_import_text(tl_importer *in, const char *format, ...) TL_PRINTF(2, 3);
/* Enters `meaning` in a map that lives in the scratch arena. */
void tl_import_remember(tl_importer *in, tl_map *map, const char *name, void *meaning);

/* PyTorch's own number for a ScalarType of the JSON, or TL_NO_DTYPE. */
int tl_dtype_from_json(const tl_json *number);
/* The name in an argument that stands for one variable; NULL for a literal or a list. */
const char *tl_argument_name(const tl_json *argument);
/* The same, for what is under an argument's tag or is an item there. */
const char *tl_name_in(const tl_json *payload);
const tl_type *tl_list_type(tl_importer *in, const tl_type *item);
const tl_type *tl_argument_type(const tl_json *argument);
/* The dtype that a tensor had when the current graph was traced, or TL_NO_DTYPE. */
int tl_recorded_dtype(const tl_importer *in, const char *name);

/* With NULL for `var`, the name is of a result that we do not compute, and its use is refused. */
void tl_define_name(tl_importer *in, const char *name, tl_var *var);
/* NULL if the name has no value. */
tl_var *tl_find_name(const tl_importer *in, const char *name);
tl_var *tl_import_argument(tl_importer *in, const tl_json *argument);
/* The items of a list, or else the one value. */
tl_vars tl_import_items(tl_importer *in, const tl_json *argument);
tl_var *tl_import_list(tl_importer *in, const tl_type *item_type, tl_vars items);
tl_var *tl_import_ints(tl_importer *in, const int64_t *ints, int count);
tl_var *tl_import_float(tl_importer *in, double number);
tl_var *tl_import_cast(tl_importer *in, tl_var *tensor, tl_var *dtype);
/* Gives a node's `outputs` the results in turn. Each name in a list takes one result. */
void tl_define_outputs(tl_importer *in, const tl_json *outputs, tl_vars results);

/* graphs.c: writes the graph's nodes where the builder is, and gives its results. */
tl_vars tl_import_graph(tl_importer *in, const tl_json *graph, tl_vars inputs);
/* A call of one of our rows, whose outputs are left to the caller. */
tl_node *tl_import_node(tl_importer *in, const char *row, tl_var *const *inputs, int count);
void tl_import_unsupported(tl_importer *in, const tl_json *node, const char *label,
                           const char *advice);

/* The `arg` of the node's input with this name or at this position, or NULL. */
const tl_json *tl_named_argument(const tl_json *node, const char *name);
static inline const tl_json *tl_argument_at(const tl_json *node, int i) {
    return tl_json_get(tl_json_item(tl_json_get(node, "inputs"), i), "arg");
}
static inline const tl_json *tl_graph_in(const tl_json *argument) {
    return tl_json_get(tl_json_get(argument, "as_graph"), "graph");
}

/* Each of these converts a node. */

/* graphs.c, which chooses among the rest. */
void tl_import_any_node(tl_importer *in, const tl_json *node);
/* calls.c. `target` is such as "aten.add.Tensor". With `skipped` inputs before the operator's own,
 * the rest go by position, and the first output is left to the caller. */
void tl_import_call(tl_importer *in, const tl_json *node, const char *target, int skipped);
/* control_flow.c. `name` is such as "cond". */
void tl_import_higher_order(tl_importer *in, const tl_json *node, const char *name);
/* dim_order.c. `name` is such as "_clone_dim_order.default". */
void tl_import_dim_order(tl_importer *in, const tl_json *node, const char *name);
/* foreach.c. `name` is such as "add_", for _foreach_add_. False if we lack it. */
bool tl_import_foreach(tl_importer *in, const tl_json *node, const char *name);
/* flex_attention.c. It gives the node's results. */
tl_vars tl_import_flex_attention(tl_importer *in, const tl_json *node);

/* calls.c */

/* What a target such as "aten.add.Tensor" names, where that is plain; otherwise `op` is NULL. */
tl_callee tl_callee_of_target(tl_importer *in, const char *target);
/* Calls the overload of `name` that fits, and gives its one tensor; NULL if none fits. `keywords`
 * has NULL for an operand that goes by position. */
tl_var *tl_import_own_call(tl_importer *in, const char *name, const char *const *keywords,
                           tl_vars operands);

/* batching.c: vmap. */

/* A node that marks the beginning or the end of a transform. `name` is such as "_add_batch_dim". */
void tl_import_transform(tl_importer *in, const tl_json *node, const char *name);
/* Converts the node if a batch is among its operands, and says whether it did. */
bool tl_import_on_batches(tl_importer *in, const tl_json *node, tl_callee callee);
/* What a name of `var` means to the node that is being converted. */
tl_var *tl_current_meaning(const tl_importer *in, tl_var *var);
/* Gives `tensor`, which is from now on a batch with `1 << level` in `levels` for each leading dim.
 */
tl_var *tl_mark_batch(tl_importer *in, tl_var *tensor, uint32_t levels);
/* As plain tensors that broadcast. With `promotes`, their dtypes promote as their items' would. */
tl_vars tl_align_batches(tl_importer *in, tl_vars tensors, bool promotes);

/* arithmetic.c: one of Python's functions on numbers, by its plain name: "floordiv", "sym_max".
 * NULL with no failure means that it is unknown, or does not take that many operands. */
tl_var *tl_import_arithmetic(tl_importer *in, const char *function, tl_var *const *operands,
                             int count);

/* autocast.c. `name` is the operator's, such as "linear". */

/* The node's inputs begin with the device, the dtype and whether the region is enabled. */
void tl_enter_autocast(tl_importer *in, const tl_json *node);
void tl_leave_autocast(tl_importer *in);
/* Sets `operand_type` for one call. False means that we cannot cast it as PyTorch does. */
bool tl_choose_autocast(tl_importer *in, const tl_json *node, const char *name);
tl_var *tl_autocast_operand(tl_importer *in, tl_var *tensor, const char *name);
void tl_check_autocast_result(tl_importer *in, const tl_json *output);

/* sources.c */

/* Sets the builder's source to the node's. */
void tl_import_source(tl_importer *in, const tl_json *node);
/* The class of the exported module, as far as the nodes tell. */
const char *tl_exported_class_name(tl_importer *in, const tl_json *graph);

#endif
