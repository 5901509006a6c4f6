/* Conversion: from the plain description of a model to a module in IR form, one to one.
 *
 * A description is a tree of values, in which tuples and lists are the same and `?` marks what may
 * be None. A field named after a table's row is that row's position; a row of `types` or `values`
 * names only rows before it.
 *
 *   description  (name, [type], [value], [source], [operator], root value, value that lists the
 *                 enum members, [method])
 *   type         (tl_type_kind, [type], class name?, [field name])
 *   value        ("plain", None or a number, a string, or a tensor of bytes that is a storage)
 *                ("device", name)  ("type", type)
 *                ("list" | "tuple", [value])  ("dict", [key and value in turn])
 *                ("object" | "enum", [field name and value in turn], class name)
 *                ("tensor", value of the storage, offset, dtype, [size], [stride], is wrapped)
 *   source       (file?, line, text?, scope?)
 *   operator     ("call" | "unsupported" | "if" | "loop", schema?, label?, advice?)
 *   method       (name, is required, [argument], result type, [variable], [block])
 *   argument     (name, type, is keyword-only, default value?)
 *   variable     ("defined", type, name?)  ("constant", type, value)  ("undefined", type, None)
 *   block        ([parameter variable], [node], [result variable]); the first one is the body
 *   node         (operator, [input variable], [output variable], [block], source?)
 *
 * A call of a schema that we lack becomes an unsupported node with that label and advice. */
#ifndef TL_FRONTEND_DESCRIPTION_CONVERT_H
#define TL_FRONTEND_DESCRIPTION_CONVERT_H

#include "ir/module.h"

/* The caller owns `*out`, which takes over the description's storages and strings, so release the
 * description before another thread sees it. A malformed one fails with TL_ERR_FORMAT. */
tl_status tl_convert(tl_value description, tl_module **out, tl_error *err);

#endif
