/* Building a direct operator out of others.
 *
 *   tl_value peak = TL_DO(call, "amax", self, dims, tl_bool(true));
 *   return tl_return(call, TL_DO(call, "exp", TL_DO(call, "sub.Tensor", self, peak)));
 *
 * The operators that it calls are its parts, and each keeps its plans from one call to the next.
 *
 * What these functions return is borrowed until the call ends. The first failure is kept in
 * call->status; from then on they do nothing and give an empty 1-d float32 tensor, whose layout is
 * safe to read. Check call->status before you touch elements or read a value as anything else. */
#ifndef TL_DISPATCH_COMPOSE_H
#define TL_DISPATCH_COMPOSE_H

#include "dispatch/op.h"

/* `name` is a literal: the schema's name, with its overload and without "aten::". "add_.Tensor" is
 * the in-place form of "add.Tensor". Arguments left out at the end take their defaults. Several
 * results come as a tuple. A number may stand for a Tensor, as in Python. */
tl_value tl_do(tl_call *call, const char *name, const tl_value *args, int count);
#define TL_VALUES(...)                                                                             \
    (const tl_value[]){__VA_ARGS__}, (int)(sizeof((tl_value[]){__VA_ARGS__}) / sizeof(tl_value))
#define TL_DO(call, name, ...) tl_do((call), (name), TL_VALUES(__VA_ARGS__))

/* An item of a tuple or a list that TL_DO gave. */
tl_value tl_item(tl_call *call, tl_value sequence, int64_t index);
/* Returns the items of a tuple as the operator's results. */
tl_status tl_return_items(tl_call *call, tl_value tuple);

tl_value tl_make_list(tl_call *call, const tl_value *items, int64_t count);
tl_value tl_make_tuple(tl_call *call, const tl_value *items, int64_t count);
tl_value tl_make_ints(tl_call *call, const int64_t *ints, int64_t count);
tl_value tl_make_string(tl_call *call, const char *text);
/* Uninitialised. */
tl_value tl_make_tensor(tl_call *call, const tl_layout *layout);
/* A 0-d tensor that is promoted as a Python number is. */
tl_value tl_wrap_number(tl_call *call, tl_value number);
/* The tensor itself if it has this dtype, or else a copy in its dim order. */
tl_value tl_cast(tl_call *call, tl_value tensor, tl_dtype dtype);
#define TL_LIST(call, ...) tl_make_list((call), TL_VALUES(__VA_ARGS__))
#define TL_TUPLE(call, ...) tl_make_tuple((call), TL_VALUES(__VA_ARGS__))
#define TL_INTS(call, ...)                                                                         \
    tl_make_ints((call), (const int64_t[]){__VA_ARGS__},                                           \
                 sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Takes a value that the operator owns, and releases it when the call ends. */
tl_value tl_keep(tl_call *call, tl_value owned);
/* For loops, whose temporaries would pile up: releases all that was made since the mark. Retain
 * what must outlast it. */
size_t tl_mark(const tl_call *call);
void tl_release_to_mark(tl_call *call, size_t mark);

#endif
