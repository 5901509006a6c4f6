/* From a program's JSON and its tensors to a script. */
#ifndef TL_FRONTEND_EXPORT_PROGRAM_H
#define TL_FRONTEND_EXPORT_PROGRAM_H

#include "frontend/archive/json.h"
#include "ir/script.h"

/* Refuses a program whose schema is not one that we know. */
tl_status tl_check_exported_schema(const tl_json *program, tl_error *err);
/* `tensors` has the weights and the constants by name. */
tl_status tl_import_program(const tl_json *program, const tl_dict *tensors, tl_arena *scratch,
                            tl_script **out, tl_error *err);

#endif
