/* From the way that a type is written to the type. */
#include "frontend/script/definitions.h"
#include "frontend/script/types.h"

static bool is_word(const char *word, size_t length, const char *text) {
    return word[0] == text[0] && strncmp(word, text, length) == 0 && !text[length];
}

const tl_type *tl_type_of_word(tl_reader *reader, const char *word, size_t length) {
    static const struct {
        const char *word;
        tl_type_kind kind;
    } simple[] = {
        {"Tensor", TL_TYPE_TENSOR},   {"int", TL_TYPE_INT},       {"bool", TL_TYPE_BOOL},
        {"float", TL_TYPE_FLOAT},     {"Scalar", TL_TYPE_NUMBER}, {"number", TL_TYPE_NUMBER},
        {"str", TL_TYPE_STRING},      {"NoneType", TL_TYPE_NONE}, {"Device", TL_TYPE_DEVICE},
        {"complex", TL_TYPE_COMPLEX}, {"Any", TL_TYPE_ANY},       {"tuple", TL_TYPE_ANY},
        {"SymInt", TL_TYPE_INT},      {"QScheme", TL_TYPE_INT},   {"Generator", TL_TYPE_ANY},
    };
    /* Those with no name stand for every enum or class. No operator of ours gives the others. */
    static const struct {
        const char *word;
        tl_type pattern;
    } opaque[] = {
        {"AnyEnumType", {.kind = TL_TYPE_ENUM}},
        {"AnyClassType", {.kind = TL_TYPE_OBJECT}},
        {"Storage", {TL_TYPE_OBJECT, .name = "torch.Storage"}},
        {"Stream", {TL_TYPE_OBJECT, .name = "torch.Stream"}},
        {"RRef", {TL_TYPE_OBJECT, .name = "torch.RRef"}},
    };
    for (size_t i = 0; i < TL_COUNT_OF(simple); i++)
        if (is_word(word, length, simple[i].word)) return tl_simple_type(simple[i].kind);
    for (size_t i = 0; i < TL_COUNT_OF(opaque); i++)
        if (is_word(word, length, opaque[i].word))
            return tl_defined_type(reader, &opaque[i].pattern, NULL);
    if (is_word(word, length, "list")) return tl_list_type(reader, tl_simple_type(TL_TYPE_ANY));
    const tl_name *name = tl_intern_name(reader, word, length);
    const tl_definition *definition = name ? tl_find_definition(reader, name->text) : NULL;
    return definition ? definition->type : NULL;
}

/* NULL if it is not one that we know. */
static const tl_type *generic_type(tl_reader *reader, const tl_syntax *subscript) {
    const tl_syntax *generic = subscript->subject, *first = subscript->items;
    int count = subscript->count;
    if (count == 1 && first->kind == TL_SYNTAX_TUPLE && first->count == 0)
        count = 0; /* Tuple[()] */
    const tl_type **items = TL_READER_NEW(reader, const tl_type *, count);
    if (!items) return NULL;
    for (int i = 0; i < count; i++, first = first->next)
        items[i] = tl_annotated_type(reader, first);
    if (tl_is_name(generic, "Tuple")) return tl_container_type(reader, TL_TYPE_TUPLE, items, count);
    if (tl_is_name(generic, "Dict") && count == 2)
        return tl_container_type(reader, TL_TYPE_DICT, items, count);
    if (tl_is_name(generic, "Union") && count > 0) {
        for (int i = 1; i < count; i++) items[0] = tl_union_type(reader, items[0], items[i]);
        return items[0];
    }
    if (count != 1) return NULL;
    if (tl_is_name(generic, "List")) return tl_list_type(reader, items[0]);
    if (tl_is_name(generic, "Optional")) return tl_optional_type(reader, items[0]);
    if (tl_is_name(generic, "Future")) return items[0];
    if (tl_is_name(generic, "Await")) return tl_await_type(reader, items[0]);
    return tl_is_name(generic, "RRef") ? tl_annotated_type(reader, generic) : NULL;
}

static const tl_type *find_type(tl_reader *reader, const tl_syntax *annotation) {
    char path[TL_MAX_PATH_LENGTH];
    if (annotation->kind == TL_SYNTAX_PLAIN && tl_is_none(annotation->plain))
        return tl_simple_type(TL_TYPE_NONE);
    if (annotation->kind == TL_SYNTAX_SUBSCRIPT) return generic_type(reader, annotation);
    if (!tl_spell_path(annotation, path)) return NULL;
    const tl_type *type = tl_type_of_word(reader, path, strlen(path));
    if (!type) tl_reject(reader, annotation->at, "the type %s is not defined", path);
    return type;
}

const tl_type *tl_annotated_type(tl_reader *reader, const tl_syntax *annotation) {
    const tl_type *type = tl_descend(reader, annotation->at) ? find_type(reader, annotation) : NULL;
    reader->depth--;
    if (!type) tl_reject(reader, annotation->at, "expected a type");
    return type ? type : tl_unknown_type;
}
