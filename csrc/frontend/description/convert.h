/* The front end for live TorchScript: from the plain description that Python writes of a model, to
 * a script. Its graphs are PyTorch's own, node by node, with their calls.
 *
 * A description is a tree of values, in which tuples and lists are the same and `?` marks what may
 * be None. A type, a source, an operator, a function or a block is named by its position in its
 * table, and a type or a shared value names only those before it.
 *
 *   description  ([type], [shared value], [source], [operator], [class], [function], root value?,
 *                 [function that is a hook before forward], [function that is one after it],
 *                 whether PyTorch is 2.14 or later)
 *   type         (tl_type_kind, [type], class name?, [field name])
 *   value        None, a number, a string, or a tensor of bytes that is a storage
 *                ("shared", position)  ("device", name)  ("refused", label, advice?)
 *                ("list" | "tuple", [value])  ("dict", [(key, value)])
 *                ("object" | "enum", [(field name, value)], class name)
 *                ("tensor", value of the storage, offset, dtype, [size], [stride])
 *   source       (PyTorch's source range, the text of a traced line, its module hierarchy, whether
 *                 the node has the types of a trace's example)
 *   operator     (PyTorch's kind of node, its schema?)
 *   class        (name, tl_class_kind, [(field name, type)], value that is a dict of constants)
 *   function     (class name?, name, signature?, [block]); the first block is the body
 *   signature    ([argument], result type)
 *   argument     (name, type, is keyword-only, [default value]?, length of a BroadcastingList or 0)
 *   block        ([definition], [node], [id of a result])
 *   definition   (id, type, PyTorch's name for it)
 *   node         (operator, attribute?, [id of an input], [definition], [block], source?)
 *
 * With no root, the model is the first function. A node with no source has that of the node before
 * it. These nodes have an attribute:
 *
 *   prim::Constant                       the value
 *   prim::GetAttr, prim::SetAttr         the field's name
 *   prim::CallMethod                     (class name, method's name)
 *   prim::CallFunction, prim::fork,
 *   prim::awaitable, prim::PythonOp      the function's name
 *   prim::isinstance                     [type?], where None stands for every tuple */
#ifndef TL_FRONTEND_DESCRIPTION_CONVERT_H
#define TL_FRONTEND_DESCRIPTION_CONVERT_H

#include "ir/script.h"

/* The caller owns `*out`, which takes over the description's storages and strings, so release the
 * description before another thread sees it. A malformed one fails with TL_ERR_FORMAT. */
tl_status tl_convert_description(tl_value description, tl_script **out, tl_error *err);

#endif
