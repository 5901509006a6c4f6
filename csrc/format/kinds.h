/* Telling what a file is from its content. Any kind that holds no program for us fails with
 * TL_ERR_FORMAT, and a message that says what the file is and what to do instead. */
#ifndef TL_FORMAT_KINDS_H
#define TL_FORMAT_KINDS_H

#include "frontend/archive/zip.h"

typedef enum tl_file_kind { TL_FILE_COMPILED, TL_FILE_ARCHIVE } tl_file_kind;
tl_status tl_identify_file(const tl_file_source *source, tl_file_kind *kind, tl_error *err);

/* Always fails: for an archive that is neither TorchScript nor an exported program. */
tl_status tl_refuse_archive(tl_zip *zip, tl_error *err);

#endif
