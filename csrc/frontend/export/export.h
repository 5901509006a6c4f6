/* Programs that torch.export makes: from a .pt2 archive, or from the same JSON in memory.
 *
 * The script has one method, `forward`. It takes and returns the structures that the program was
 * exported with, and begins with the checks that PyTorch makes outside the graph. */
#ifndef TL_FRONTEND_EXPORT_EXPORT_H
#define TL_FRONTEND_EXPORT_EXPORT_H

#include "frontend/archive/zip.h"
#include "ir/script.h"

/* True for every layout of .pt2, and for an AOTInductor package that holds no program. */
bool tl_is_exported_archive(const tl_zip *zip);
tl_status tl_read_exported_archive(tl_zip *zip, tl_script **out, tl_error *err);

/* `transcript` holds the program's JSON, the JSON of its weights' config, and then the
 * storages as tensors of bytes. A `path_name` in the config is the number of a storage. The script
 * takes over the storages. */
tl_status tl_read_exported_transcript(const tl_list *transcript, tl_script **out, tl_error *err);

#endif
