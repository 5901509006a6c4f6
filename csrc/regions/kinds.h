/* The last part of optimizing: each kind of region takes what it can. */
#ifndef TL_REGIONS_KINDS_H
#define TL_REGIONS_KINDS_H

#include "passes/pipeline.h"

/* The names that tl_options.disabled accepts, each once, those of the regions' passes last; NULL
 * past the end. */
const char *tl_pass_name(int index);

/* For a graph that tl_optimize_graph has finished with. Adds to `report` as that does, with the
 * calls that no region could take under the name "missed". */
tl_status tl_form_regions(tl_module *module, tl_graph *graph, const tl_options *options,
                          tl_text *report, tl_error *err);

#endif
