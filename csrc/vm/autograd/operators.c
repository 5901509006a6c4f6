/* The operators with which a script differentiates itself. A call that has no tape runs as under
 * no_grad, and nothing in it requires gradients. */
#include <inttypes.h>

#include "base/alloc.h"
#include "ops/derivative.h"
#include "vm/autograd/backward.h"

static tl_status origin_of(const tl_call *call, tl_value tensor, tl_edge *origin) {
    tl_tape *tape = tl_tape_of(call->exec);
    *origin = (tl_edge){0};
    return tape ? tl_origin_of(tape, tensor.tensor, origin, call->err) : TL_OK;
}

/* Modes and questions. */

static tl_status run_set_mode(tl_call *call) {
    tl_tape *tape = tl_tape_of(call->exec);
    if (call->result_count) call->results[0] = tl_bool(tape && tape->is_enabled);
    if (tape && call->arg_count) tape->is_enabled = tl_arg_bool(call, 0);
    return TL_OK;
}

enum question { REQUIRES_GRAD, IS_LEAF, RETAINS_GRAD, GRAD };

static tl_status run_question(tl_call *call) {
    tl_edge origin;
    TL_TRY(origin_of(call, call->args[0], &origin));
    bool is_leaf = !origin.step || origin.step->entry_count == 1;
    switch (call->op->variant) {
    case REQUIRES_GRAD: return tl_return(call, tl_bool(origin.step != NULL));
    case IS_LEAF: return tl_return(call, tl_bool(is_leaf));
    case RETAINS_GRAD: return tl_return(call, tl_bool(!is_leaf && tl_entry_at(origin)->retains));
    default: break;
    }
    if (!origin.step && call->exec->recorder)
        return tl_refuse_if_weight(tl_tape_of(call->exec), tl_arg_tensor(call, 0), call->err);
    const tl_tensor *grad = origin.step ? tl_entry_at(origin)->grad : NULL;
    return grad ? tl_return(call, tl_tensor_value(grad)) : TL_OK;
}

static tl_status run_retain_grad(tl_call *call) {
    tl_edge origin;
    TL_TRY(origin_of(call, call->args[0], &origin));
    TL_REQUIRE(call, origin.step, "can't retain_grad on Tensor that has requires_grad=False");
    tl_entry_at(origin)->retains = true;
    return TL_OK;
}

static tl_status run_nothing(tl_call *call) {
    return call->result_count ? tl_return(call, call->args[0]) : TL_OK;
}

/* Backward passes. */

/* The gradient that a pass starts from, given the script's or None. */
static tl_value seed_for(tl_call *call, tl_value output, tl_value given) {
    const tl_layout *layout = &output.tensor->layout;
    if (tl_is_tensor(given)) {
        tl_value sizes = tl_make_ints(call, layout->sizes, layout->rank);
        return tl_cast(call, TL_DO(call, "sum_to_size", given, sizes), layout->dtype);
    }
    if (tl_numel(layout) != 1 && call->status == TL_OK)
        call->status = tl_raise(call, "grad can be implicitly created only for scalar outputs");
    return TL_DO(call, "ones_like", output);
}

/* `given` is a list, or None. */
static tl_status find_roots(tl_call *call, tl_backward *pass, const tl_list *outputs,
                            tl_value given, bool allows_constants) {
    bool are_given = given.tag == TL_TAG_LIST && given.list->count > 0;
    TL_REQUIRE(call, !are_given || given.list->count == outputs->count,
               "got %" PRId64 " tensors and %" PRId64 " gradients", outputs->count,
               given.list->count);
    tl_value *seeds = tl_scratch(call, outputs->count, sizeof *seeds);
    if (!seeds) return TL_ERR_MEMORY;
    pass->seeds = seeds;
    for (int64_t i = 0; i < outputs->count; i++) {
        tl_edge origin;
        TL_TRY(origin_of(call, outputs->items[i], &origin));
        TL_REQUIRE(call, origin.step || allows_constants,
                   "element %" PRId64
                   " of tensors does not require grad and does not have a grad_fn. "
                   "Call requires_grad_() on the input in the script, or use tvmlite.vjp",
                   i);
        TL_TRY(tl_append_edge(&pass->roots, origin, call->err));
        seeds[i] = seed_for(call, outputs->items[i], are_given ? given.list->items[i] : tl_none());
    }
    return call->status;
}

/* `flags` is the position of retain_graph, which create_graph follows. */
static tl_status start_pass(tl_call *call, int flags, tl_backward *pass) {
    tl_tape *tape = tl_tape_of(call->exec);
    if (!tape) return tl_refuse(call, "only a method can take gradients");
    bool creates_graph = tl_arg_bool(call, flags + 1);
    *pass = (tl_backward){.method = tape->method,
                          .keeps_saved =
                              tl_has_arg(call, flags) ? tl_arg_bool(call, flags) : creates_graph,
                          .tape = creates_graph ? tape : NULL,
                          .host = call->exec->host,
                          .err = call->err};
    return TL_OK;
}

/* The script may write them, and ours share memory in other places than PyTorch's do. */
static tl_status separate_gradients(tl_call *call, tl_list *gradients) {
    for (tl_value *item = gradients->items; item < gradients->items + gradients->count; item++) {
        if (!tl_is_tensor(*item) || tl_owns_its_memory(item->tensor)) continue;
        tl_value copy = tl_retain(TL_DO(call, "clone", *item));
        tl_release(*item);
        *item = copy;
    }
    return call->status;
}

static tl_status take_gradients(tl_call *call, tl_backward *pass) {
    const tl_list *inputs = tl_arg_list(call, 1);
    bool allows_unused = tl_arg_bool(call, 5);
    TL_REQUIRE(call, inputs->count > 0, "grad requires non-empty inputs");
    for (int64_t i = 0; i < inputs->count; i++) {
        tl_edge origin;
        TL_TRY(origin_of(call, inputs->items[i], &origin));
        if (!origin.step)
            TL_TRY(tl_refuse_if_weight(tl_tape_of(call->exec), inputs->items[i].tensor, call->err));
        TL_REQUIRE(call, origin.step,
                   "One of the differentiated Tensors does not require grad. Call requires_grad_() "
                   "on it in the script, or pass a torch tensor that requires gradients");
        TL_TRY(tl_append_edge(&pass->targets, origin, call->err));
    }
    /* In PyTorch, what follows from weights alone requires gradients too. */
    TL_TRY(find_roots(call, pass, tl_arg_list(call, 0), call->args[2], pass->method->has_weights));
    TL_TRY(tl_run_backward(pass, call->results));
    for (int64_t i = 0; i < inputs->count; i++)
        TL_REQUIRE(call, allows_unused || !tl_is_none(call->results[0].list->items[i]),
                   "The differentiated Tensor at index %" PRId64
                   " appears to not have been used in the "
                   "graph. Set allow_unused=True if this is the desired behavior",
                   i);
    return separate_gradients(call, call->results[0].list);
}

static tl_status add_retaining_results(tl_backward *pass, tl_step *step, void *data) {
    (void)data;
    for (int32_t e = 0; e < step->entry_count; e++)
        if (step->entries[e].retains)
            TL_TRY(tl_append_edge(&pass->targets, (tl_edge){step, e}, pass->err));
    return TL_OK;
}

/* As in PyTorch, a leaf's is added to in place unless the sum is itself recorded. */
static tl_status add_to_grad(tl_call *call, tl_edge target, tl_value gradient, bool is_recorded) {
    tl_entry *entry = tl_entry_at(target);
    const char *adder = is_recorded || target.step->entry_count > 1 ? "add.Tensor" : "add_.Tensor";
    tl_value total = entry->grad ? TL_DO(call, adder, tl_tensor_value(entry->grad), gradient)
                                 : TL_DO(call, "clone", gradient);
    if (call->status != TL_OK) return call->status;
    tl_retain(total);
    tl_tensor_release(entry->grad);
    entry->grad = total.tensor;
    return TL_OK;
}

static tl_status accumulate_gradients(tl_call *call, tl_backward *pass) {
    tl_value outputs = call->args[0], given = call->args[1], gradients;
    if (tl_is_tensor(outputs)) {
        outputs = TL_LIST(call, outputs);
        given = TL_LIST(call, given);
        if (call->status != TL_OK) return call->status;
    }
    TL_TRY(find_roots(call, pass, outputs.list, given, pass->method->has_weights));
    TL_TRY(tl_visit_steps(pass, add_retaining_results, NULL));
    TL_TRY(tl_run_backward(pass, &gradients));
    tl_keep(call, gradients);
    for (size_t i = 0; call->status == TL_OK && i < pass->targets.count; i++)
        if (tl_is_tensor(gradients.list->items[i]))
            TL_TRY(add_to_grad(call, pass->targets.at[i], gradients.list->items[i],
                               pass->tape != NULL));
    return call->status;
}

static tl_status run_pass(tl_call *call) {
    bool gives_gradients = call->result_count > 0;
    tl_backward pass;
    TL_TRY(start_pass(call, gives_gradients ? 3 : 2, &pass));
    tl_tape *tape = tl_tape_of(call->exec);
    bool was_enabled = tape->is_enabled;
    tape->is_enabled = pass.tape != NULL;
    tl_status status =
        gives_gradients ? take_gradients(call, &pass) : accumulate_gradients(call, &pass);
    tape->is_enabled = was_enabled;
    tl_free(pass.roots.at);
    tl_free(pass.targets.at);
    return status;
}

#define MODE (TL_SIDE_EFFECT | TL_NEVER_RAISES | TL_METADATA_ONLY)
#define ASKS (TL_SIDE_EFFECT | TL_METADATA_ONLY | TL_SEES_IDENTITY)
#define PASS (TL_SIDE_EFFECT | TL_SEES_IDENTITY | TL_MAY_ALIAS)
#define GRAPH_FLAGS "bool? retain_graph=None, bool create_graph=False"

static const tl_op rows[] = {
    {TL_DIRECT(
        "aten::grad(Tensor[] outputs, Tensor[] inputs, Tensor?[]? grad_outputs=None, " GRAPH_FLAGS
        ", bool allow_unused=False) -> Tensor?[]",
        PASS, run_pass)},
    {TL_DIRECT("aten::backward(Tensor self, Tensor? gradient=None, " GRAPH_FLAGS ") -> ()",
               PASS | TL_MAY_WRITE, run_pass)},
    {TL_DIRECT(
        "aten::backward.TensorList(Tensor[] tensors, Tensor?[]? grad_tensors=None, " GRAPH_FLAGS
        ") -> ()",
        PASS | TL_MAY_WRITE, run_pass)},
    {TL_DIRECT("prim::grad(Tensor a) -> Tensor(*)", ASKS | TL_MAY_ALIAS, run_question),
     .variant = GRAD},
    {TL_DIRECT("prim::requires_grad(Tensor a) -> bool", ASKS, run_question),
     .variant = REQUIRES_GRAD},
    {TL_DIRECT("aten::is_leaf(Tensor self) -> bool", ASKS, run_question), .variant = IS_LEAF},
    {TL_DIRECT("aten::retains_grad(Tensor a) -> bool", ASKS, run_question),
     .variant = RETAINS_GRAD},
    {TL_DIRECT("aten::retain_grad(Tensor(a!) self) -> ()", ASKS, run_retain_grad)},
    {TL_DIRECT("aten::is_grad_enabled() -> bool", MODE, run_set_mode)},
    {TL_DIRECT("aten::set_grad_enabled(bool val) -> ()", MODE, run_set_mode)},
    /* Gives the mode that it replaces. */
    {TL_DIRECT("tl::swap_grad_mode(bool val) -> bool", MODE, run_set_mode)},
    /* See passes/autograd.h and vm/autograd/regions.h. */
    {TL_DIRECT("tl::lost_grad_modes(str reason) -> ()", MODE, run_nothing)},
    {TL_DIRECT("tl::keep(...) -> ()", MODE, run_nothing)},
    {TL_DIRECT("tl::requires_grad_(Tensor(a!) self, bool requires_grad) -> Tensor(a!)", ASKS,
               run_nothing),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
    {TL_DIRECT("tl::detach_(Tensor(a!) self) -> Tensor(a!)", ASKS, run_nothing),
     TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
};
TL_OPERATORS(autograd, rows);
