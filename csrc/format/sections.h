/* The named values that follow a file's methods from version 2 on. To store one more thing about a
 * module, give tl_module a member for it and add a row in sections.c. */
#ifndef TL_FORMAT_SECTIONS_H
#define TL_FORMAT_SECTIONS_H

#include "format/decoder.h"
#include "format/encoder.h"

void tl_put_sections(tl_encoder *encoder, tl_text *out, const tl_module *module);
tl_status tl_get_sections(tl_decoder *d);

#endif
