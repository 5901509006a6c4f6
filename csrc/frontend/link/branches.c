/* The tests and branches that stand for what a script decides at run time. Cases follow each other
 * and never nest, so that a container of many modules stays within the limit on depth. */
#include "frontend/link/linker.h"

tl_node *tl_begin_when(tl_linker *linker, tl_var *condition) {
    tl_node *when = tl_build_control(&linker->builder, TL_NODE_IF, &condition, 1);
    tl_enter_block(&linker->builder, when, 0);
    return when;
}

tl_node *tl_begin_unless(tl_linker *linker, tl_var *condition) {
    tl_builder *builder = &linker->builder;
    return tl_begin_when(linker, condition ? TL_BUILD(builder, "aten::__not__",
                                                      tl_simple_type(TL_TYPE_BOOL), condition)
                                           : tl_build_bool(builder, true));
}

tl_var *tl_end_when(tl_linker *linker, tl_node *when, const tl_type *type, tl_var *result,
                    tl_var *otherwise) {
    tl_builder *builder = &linker->builder;
    tl_leave_block(builder, &result, type ? 1 : 0);
    if (!type) return NULL;
    tl_enter_block(builder, when, 1);
    tl_leave_block(builder, &otherwise, 1);
    return tl_build_output(builder, when, type);
}

tl_var *tl_either(tl_linker *linker, tl_var *earlier, tl_var *condition) {
    if (!earlier) return condition;
    return TL_BUILD(&linker->builder, "aten::__or__.bool", tl_simple_type(TL_TYPE_BOOL), earlier,
                    condition);
}

tl_var *tl_unless_none(tl_linker *linker, tl_var *value, tl_var *otherwise, const tl_type *type) {
    tl_builder *builder = &linker->builder;
    tl_var *is_given = TL_BUILD(builder, "aten::__isnot__", tl_simple_type(TL_TYPE_BOOL), value,
                                tl_build_none(builder));
    return tl_end_when(linker, tl_begin_when(linker, is_given), type, value, otherwise);
}

void tl_link_refusal(tl_linker *linker, const char *before, const char *name, const char *after) {
    tl_builder *builder = &linker->builder;
    tl_text message = {0};
    tl_text_printf(&message, "%s%s%s", before, name, after);
    TL_BUILD(builder, "tl::refuse", NULL,
             tl_build_string(builder, message.failed ? NULL : message.bytes));
    tl_text_release(&message);
}
