#include "format/sections.h"

#include <string.h>

#include "values/walk.h"

typedef struct section {
    const char *name;
    size_t member; /* of tl_module: a value, which is None if the section is absent */
    tl_tag tag;
    bool holds_strings;
    bool is_essential; /* a reader that does not know it must refuse the file */
} section;

static const section sections[] = {
    {"attributes", offsetof(tl_module, catalogue), .tag = TL_TAG_OBJECT},
    {"extra_files", offsetof(tl_module, extra_files), TL_TAG_DICT, .holds_strings = true},
    {"mutable", offsetof(tl_module, mutable_paths), TL_TAG_LIST, .holds_strings = true,
     .is_essential = true},
};
#define EACH_SECTION(s) for (const section *s = sections; s < sections + TL_COUNT_OF(sections); s++)

static tl_value *value_of(const tl_module *module, const section *which) {
    return (tl_value *)((const char *)module + which->member);
}

void tl_put_sections(tl_encoder *encoder, tl_text *out, const tl_module *module) {
    int count = 0;
    EACH_SECTION(s) count += !tl_is_none(*value_of(module, s));
    tl_put_number(out, count);
    EACH_SECTION(s) {
        if (tl_is_none(*value_of(module, s))) continue;
        tl_put_name(encoder, out, s->name);
        tl_put_number(out, s->is_essential);
        tl_put_value(encoder, out, *value_of(module, s));
    }
}

static bool fits(const section *which, tl_value value) {
    const tl_value *item;
    for (int64_t at = 0; which->holds_strings && (item = tl_next_item(value, &at));)
        if (item->tag != TL_TAG_STRING) return false;
    return value.tag == which->tag;
}

static tl_status keep_section(tl_decoder *d, const char *name, bool is_essential, tl_value value) {
    EACH_SECTION(s) {
        if (strcmp(s->name, name) != 0) continue;
        if (!fits(s, value) || !tl_is_none(*value_of(d->module, s)))
            return tl_fail_damaged(d->err, "its section '%s' is malformed", name);
        tl_freeze(value);
        *value_of(d->module, s) = tl_retain(value);
        return TL_OK;
    }
    if (!is_essential) return TL_OK;
    return tl_fail(d->err, TL_ERR_FORMAT,
                   "the file needs '%s', which is newer than this release: upgrade tvmlite", name);
}

tl_status tl_get_sections(tl_decoder *d) {
    int count;
    TL_TRY(tl_get_count(d, &count));
    for (int i = 0; i < count; i++) {
        const char *name;
        bool is_essential;
        tl_value value;
        TL_TRY(tl_get_name(d, &name));
        TL_TRY(tl_get_flag(d, &is_essential));
        TL_TRY(tl_get_value(d, &value));
        tl_status status = keep_section(d, name, is_essential, value);
        tl_release(value);
        TL_TRY(status);
    }
    return TL_OK;
}
