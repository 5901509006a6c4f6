/* Reading the places in a user's code that PyTorch records with a node. */
#ifndef TL_FRONTEND_SOURCES_H
#define TL_FRONTEND_SOURCES_H

#include "ir/graph.h"

/* Whether a file is one of PyTorch's own, such as torch/nn/modules/linear.py. */
bool tl_is_pytorch_file(const char *file, size_t length);

/* The source of a traced node is a Python stack: lines of "file(line): function", innermost first.
 */
bool tl_is_trace_stack(const char *text, size_t length);
/* Sets the file and line of `source` to the innermost frame in the model's own code, or else to the
 * innermost of all. False means no memory. */
bool tl_read_trace_stack(tl_arena *arena, const char *text, size_t length, tl_source *source);

#endif
