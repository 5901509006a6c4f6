/* An elementwise operator on its own: a tiling of one formula. */
#include "dispatch/exec.h"
#include "tiles/tiling.h"

/* The arguments' base pointers follow the result's. */
enum { RESULT_BASE = 0, FIRST_ARG_BASE = 1 };

tl_status tl_plan_elementwise(tl_call *call) {
    tl_formula formula;
    const tl_site *site = call->site;
    bool takes_late = (call->op->flags & TL_LATE_SCALARS) && !site->is_one_off;
    uint64_t late_args = takes_late ? site->callee.op->scalar_args & ~site->constant_args : 0;
    TL_TRY(tl_derive_formula(call->op->data, call->args, late_args, &formula,
                             tl_plan_result(call, 0), call->err));
    if (site->callee.form == TL_FORM_OUT && (formula.flags & TL_EXACT_OUT)) {
        tl_dtype out = tl_arg_layout(call, site->callee.op->first_out_arg)->dtype;
        TL_REQUIRE(call, out == formula.result_dtype, "`out=` is %s, and must be %s",
                   tl_dtype_name(out), tl_dtype_name(formula.result_dtype));
    }
    const tl_layout *destination = tl_plan_any_destination(call);
    tl_tiling *tiling = tl_tiling_new(call, destination, 1, formula.arity);
    if (!tiling) return TL_ERR_MEMORY;
    int inputs[TL_MAX_ARITY], value = 0;
    for (int i = 0; i < formula.arity; i++) {
        const tl_operand *operand = &formula.operands[i];
        inputs[i] = operand->arg;
        if (tl_is_tensor(operand->value))
            inputs[i] = tl_tiling_read(tiling, &operand->value.tensor->layout,
                                       (tl_address){.base = FIRST_ARG_BASE + operand->arg});
    }
    TL_TRY(tl_tiling_apply(tiling, &formula, inputs, &value));
    tl_tiling_write(tiling, value, destination, (tl_address){.base = RESULT_BASE}, true);
    tl_tiling_finish(tiling);
    return TL_OK;
}

tl_status tl_run_elementwise(tl_call *call) {
    char *bases[FIRST_ARG_BASE + TL_MAX_ARITY];
    bases[RESULT_BASE] = tl_result_tensor(call, 0)->data;
    for (int i = 0; i < call->arg_count; i++)
        if (tl_is_tensor(call->args[i])) bases[FIRST_ARG_BASE + i] = call->args[i].tensor->data;
    TL_TRY(tl_tiling_bind(call->plan, call->args, call->err));
    return tl_tiling_run(call->plan, bases, call->err);
}
