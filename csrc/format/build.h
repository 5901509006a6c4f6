/* From a model in any form to an instance, under the options that a user gives. */
#ifndef TL_FORMAT_BUILD_H
#define TL_FORMAT_BUILD_H

#include "frontend/link/link.h"
#include "vm/program.h"

typedef struct tl_build_options {
    tl_options passes;
    tl_link_options link;
    /* Dotted paths of attributes that stay assignable. That of a submodule stands for all in it. */
    const char *const *mutable_paths;
    int mutable_count;
    /* Whether what is unsupported raises only when a call reaches it. */
    bool is_lenient;
    /* NULL, or the width to narrow weights to: "float16", "bfloat16", "int8" or "int4". */
    const char *weights;
} tl_build_options;

#define TL_DEFAULT_BUILD_OPTIONS ((tl_build_options){.passes = {.optimize = true}})

/* Takes `module`, also when it fails. A name in the options that the model lacks
 * fails with TL_ERR_ARGUMENT. As with tl_compile_module, the caller looks for unsupported nodes. */
tl_status tl_build_module(tl_module *module, const tl_build_options *options, tl_instance **out,
                          tl_error *err);

#endif
