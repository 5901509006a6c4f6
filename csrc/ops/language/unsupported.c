#include "ops/language/unsupported.h"

#include "dispatch/op.h"

static tl_status run_unsupported(tl_call *call) {
    const char *advice = tl_arg_string(call, 1);
    return tl_refuse(call, TL_REACHED_BEFORE_LABEL "%s" TL_REACHED_AFTER_LABEL "%s%s",
                     tl_arg_string(call, 0), *advice ? ": " : "", advice);
}

static const tl_op rows[] = {
    {TL_DIRECT(TL_UNSUPPORTED_OPERATOR "(str label, str advice) -> ...", TL_SIDE_EFFECT,
               run_unsupported)},
};
TL_OPERATORS(unsupported, rows);
