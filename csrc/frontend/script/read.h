/* Reads a TorchScript archive, as torch.jit.load does on the CPU: its code, constants and objects.
 */
#ifndef TL_FRONTEND_SCRIPT_READ_H
#define TL_FRONTEND_SCRIPT_READ_H

#include "frontend/archive/zip.h"
#include "ir/script.h"

/* What runs a scripted __setstate__, which takes the passes and the VM. */
typedef struct tl_state_runner {
    /* Calls `function` with `object` and `state`, which are borrowed. Every function that it can
     * reach is in the script. */
    tl_status (*run)(void *data, tl_script *script, const tl_function *function, tl_value object,
                     tl_value state, tl_error *err);
    void *data;
} tl_state_runner;

/* The script holds only the code that the root's methods and hooks can reach, and nothing of `zip`
 * but its storages. Code that is malformed or ill typed fails with TL_ERR_FORMAT. An operator or a
 * C++ class that we lack is no failure here: it becomes an unsupported node. */
tl_status tl_read_script(tl_zip *zip, const tl_state_runner *runner, tl_script **out,
                         tl_error *err);

#endif
