/* Reads the text that tl_print_graph writes, so that a test can give a pass exactly the graph that
 * it means. The text is a `graph`, which becomes the root's `forward`, and any functions it calls:
 *
 *   graph(%self: Model, %x: Tensor):
 *     %y: Tensor = tl::call_function("twice", %x)  # line 3
 *     return(%y)
 *   function twice(%x: Tensor):
 *     %y: Tensor = aten::mul(%x, 2)
 *     return(%y)
 *
 * A function named Class.method is a method. The inputs' types choose an operator's overload,
 * unless its name has one (aten::mul.Scalar).
 *
 * The printer leaves some things out, and those cannot come back. A tensor, <float32[2, 3]>, is
 * read as zeros; any named type is read as a class; the root has no fields; and a region, or a
 * constant that was cut short, is an error. */
#ifndef TL_FRONTEND_TEXT_PARSE_H
#define TL_FRONTEND_TEXT_PARSE_H

#include "ir/script.h"

/* Fails with TL_ERR_FORMAT and the number of the line. */
tl_status tl_parse_ir(const char *text, tl_script **out, tl_error *err);

#endif
