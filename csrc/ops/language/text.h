/* Making strings, and writing values as TorchScript's str() does. */
#ifndef TL_OPS_LANGUAGE_TEXT_H
#define TL_OPS_LANGUAGE_TEXT_H

#include "base/text.h"
#include "dispatch/op.h"

static inline tl_status tl_return_bytes(tl_call *call, const char *bytes, int64_t length) {
    return tl_string_new(bytes, length, &call->results[0], call->err);
}

/* Releases the text, and returns it as the only result unless `status` is a failure. */
static inline tl_status tl_return_text(tl_call *call, tl_text *text, tl_status status) {
    if (status == TL_OK)
        status = text->failed ? tl_fail_memory(call->err)
                              : tl_return_bytes(call, tl_text_string(text), (int64_t)text->length);
    tl_text_release(text);
    return status;
}

static inline void tl_write_string(tl_text *text, const tl_string *string) {
    tl_text_append(text, string->bytes, (size_t)string->length);
}

tl_status tl_write_tensor(tl_call *call, tl_text *text, const tl_tensor *tensor);

#endif
