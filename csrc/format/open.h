/* The one way in for a file: .tvml, TorchScript (.pt, .ptl) or an exported program (.pt2). */
#ifndef TL_FORMAT_OPEN_H
#define TL_FORMAT_OPEN_H

#include "format/build.h"
#include "frontend/archive/source.h"

/* Tells the kind of file from its content, and reads and builds it. The instance keeps nothing of
 * the source, which may then change. */
tl_status tl_open_model(const tl_file_source *source, const tl_build_options *options,
                        tl_instance **out, tl_error *err);

#endif
