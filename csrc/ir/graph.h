/* The IR: A-normal form with explicit order. Every result is a variable that is defined once; If
 * and Loop own blocks; mutation stays as the script wrote it.
 *
 * Everything but control flow is a call of a row in the operator table. These have no schema in
 * PyTorch, or need more than it says, and have rows of our own:
 *
 *   prim::ListConstruct(...) -> t[]          prim::ListUnpack(t[] list) -> ...
 *   prim::TupleConstruct(...) -> Any         prim::TupleUnpack(Any tup) -> ...
 *   prim::DictConstruct(...) -> Any          (keys and values in turn)
 *   prim::GetAttr(Any object, str name) -> Any
 *   prim::SetAttr(Any(a!) object, str name, Any value) -> ()
 *   prim::CreateObject(str class_name) -> Any
 *   prim::isinstance(Any value, Any type) -> bool       (a constant of TL_TAG_TYPE)
 */
#ifndef TL_IR_GRAPH_H
#define TL_IR_GRAPH_H

#include "base/arena.h"
#include "dispatch/table.h"
#include "values/type.h"

typedef struct tl_graph tl_graph;
typedef struct tl_block tl_block;
typedef struct tl_node tl_node;
typedef struct tl_var tl_var;

/* How deep blocks may nest; walks over them recurse. */
enum { TL_MAX_BLOCK_DEPTH = 1000 };

/* Where a node came from. It lives in the module's arena; any member may be NULL or 0. */
typedef struct tl_source {
    const char *file;
    int line;
    const char *text;  /* that line of the script */
    const char *scope; /* the submodule's path: "layer1.0.conv1" */
    /* For the linker: the node is of a trace that has been saved, which turned its Python numbers
     * into plain tensors. */
    bool is_saved_trace;
} tl_source;

/* An input of a node, and a link in its variable's list of uses. */
typedef struct tl_use {
    tl_var *var;
    tl_node *user;
    struct tl_use *previous, *next;
} tl_use;

/* A node's output, a block's parameter, or a constant, which no node defines and every block sees.
 */
struct tl_var {
    int id; /* below the graph's var_count: an index for side tables */
    const tl_type *type;
    const char *name;  /* from the script; may be NULL */
    tl_node *producer; /* of an output */
    tl_block *owner;   /* of a parameter */
    int index;         /* among those outputs or parameters */
    bool is_constant;
    /* A constant that stands for prim::Uninitialized: None, of any type, passed on but never read.
     */
    bool is_undefined;
    tl_value constant; /* frozen; the graph holds a reference */
    tl_use *uses;
    int use_count;
};

typedef enum tl_node_kind {
    TL_NODE_CALL,
    /* Input: the condition. Two blocks without parameters yield the outputs. */
    TL_NODE_IF,
    /* Inputs: the most trips, the first condition, then the carried values. The block takes (trip,
     * carried...) and yields (condition, carried...). The outputs are the last carried values. */
    TL_NODE_LOOP,
    /* A faster way to do what its one block does. The block, which has no parameters and reads the
     * enclosing variables, is the meaning, and all that analyses need to look at. The VM calls
     * `callee` with the inputs and `payload`, and runs the block only if that declines. */
    TL_NODE_REGION,
    /* Something that we cannot run, an error only if it outlives dead branches. It may read, write
     * and alias all of its inputs. */
    TL_NODE_UNSUPPORTED,
    /* The last node of every block; its inputs are the block's results. */
    TL_NODE_YIELD,
} tl_node_kind;

struct tl_node {
    tl_node_kind kind;
    int id; /* below the graph's node_count */
    tl_callee callee;
    /* Of an unsupported node, the operator: "aten::foo.bar". Of a call that a pass has lowered, the
     * name that it had in the source: "aten::clone". Otherwise NULL. */
    const char *label;
    const char *advice;      /* of an unsupported node: what to do instead; may be NULL */
    const void *payload;     /* of a region: immutable, in the graph's arena */
    uint64_t late_inputs;    /* of a region: see tl_site.late_args */
    const tl_source *source; /* may be NULL */
    int input_count, output_count, block_count;
    tl_use *inputs;
    tl_var **outputs;
    tl_block *blocks[2];
    tl_block *block; /* the one that it is in; NULL while it is in none */
    tl_node *previous, *next;
};

struct tl_block {
    tl_node *owner; /* NULL for a graph's body */
    int parameter_count;
    tl_var **parameters;
    tl_node *first;
    tl_node *yield; /* the last node */
};

/* One method. The body's parameters are the root object and then the arguments, and it yields one
 * value. Types, sources, names and labels are static or the module's; the arena owns all else. */
struct tl_graph {
    tl_arena arena;
    tl_block *body;
    int var_count, node_count;
    /* Set by the last passes: what the VM may compile while it runs (regions/loop/loop.h). */
    bool compiles_loops, compiles_body, allows_machine_code;
};

static inline tl_var *tl_input(const tl_node *node, int i) { return node->inputs[i].var; }

/* Whether the node calls one of these operators: TL_CALLS(node, "aten::len.t", "aten::len.any").
 * Each is a literal with a full name, as tl_callee_named takes it. Where several operators could do
 * the same thing, ask for facts instead (analysis/operator_facts.h). */
#define TL_CALLS(node, ...) tl_calls_any((node), (const char *const[]){__VA_ARGS__, NULL})
bool tl_calls_any(const tl_node *node, const char *const *names);

/* The call that defines `var`, if TL_CALLS accepts it for this name; otherwise NULL. */
tl_node *tl_defined_by(const tl_var *var, const char *name);
/* The input of a call for the schema's argument of this name; NULL if there is none. */
tl_var *tl_named_input(const tl_node *node, const char *name);

static inline bool tl_is_constant_of(const tl_var *var, tl_tag tag) {
    return var->is_constant && !var->is_undefined && var->constant.tag == tag;
}

static inline bool tl_is_constant_int(const tl_var *var, int64_t value) {
    return tl_is_constant_of(var, TL_TAG_INT) && var->constant.i == value;
}
/* An int or a float. */
static inline bool tl_is_constant_number(const tl_var *var, double value) {
    return (tl_is_constant_of(var, TL_TAG_INT) || tl_is_constant_of(var, TL_TAG_FLOAT)) &&
           tl_number_as_float(var->constant) == value;
}
/* Accepts NULL. */
static inline bool tl_is_constant_bool(const tl_var *var, bool value) {
    return var && tl_is_constant_of(var, TL_TAG_BOOL) && (var->constant.i != 0) == value;
}
static inline bool tl_is_tensor_var(const tl_var *var) { return var->type->kind == TL_TYPE_TENSOR; }
static inline bool tl_block_is_empty(const tl_block *block) { return block->first == block->yield; }

/* The node after this one in a walk over all of `block`, from `block->first` on: a node comes
 * before what its blocks hold, and yields are visited too. NULL at the end. */
tl_node *tl_walk_next(const tl_node *node, const tl_block *block);
#define TL_EACH_NODE(node, block)                                                                  \
    for (tl_node *node = (block)->first; node; node = tl_walk_next(node, (block)))

/* Building. NULL or false means no memory; the graph is then fit only for tl_graph_free. */

/* With an empty body that has no parameters and yields nothing. */
tl_graph *tl_graph_new(void);
tl_graph *tl_graph_clone(const tl_graph *graph);
/* Accepts NULL. */
void tl_graph_free(tl_graph *graph);

/* Retains and freezes `value`. */
tl_var *tl_constant_new(tl_graph *graph, tl_value value, const tl_type *type);
tl_var *tl_undefined_new(tl_graph *graph, const tl_type *type);

/* In no block yet, and with no outputs. An If, a Loop and a region come with their empty blocks. */
tl_node *tl_node_new(tl_graph *graph, tl_node_kind kind, tl_var *const *inputs, int input_count);
tl_var *tl_add_output(tl_graph *graph, tl_node *node, const tl_type *type);
tl_var *tl_add_parameter(tl_graph *graph, tl_block *block, const tl_type *type);
/* On a block's yield, this adds a result. */
bool tl_add_input(tl_graph *graph, tl_node *node, tl_var *var);
/* A copy of `node` and its blocks, in no block yet. `copies` has an entry for every variable of the
 * node's graph: an input with one is replaced by it, and what the node defines is entered. */
tl_node *tl_node_copy(tl_graph *graph, const tl_node *node, tl_var **copies);

/* Editing; none of these allocates. */

/* Takes `node` out of the block that it is in, if any. Before a yield is the end of a block. */
void tl_insert_before(tl_node *node, tl_node *position);
void tl_set_input(tl_node *node, int i, tl_var *var);
void tl_replace_uses(tl_var *old, tl_var *replacement);
void tl_remove_input(tl_node *node, int i);
/* These three are for what is no longer used. */
void tl_remove_output(tl_node *node, int i);
void tl_remove_parameter(tl_block *block, int i);
void tl_remove_node(tl_node *node);

#endif
