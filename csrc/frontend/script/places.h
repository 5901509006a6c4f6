/* The author's own source lines, from the debug record beside each file of code. */
#ifndef TL_FRONTEND_SCRIPT_PLACES_H
#define TL_FRONTEND_SCRIPT_PLACES_H

#include "frontend/script/reader.h"

/* The source of the node that is printed at `at`, in the script's arena; NULL if it has none. Where
 * the record is missing or damaged, that is the line of the file itself. */
const tl_source *tl_source_at(tl_reader *reader, tl_code *file, const char *at);

#endif
