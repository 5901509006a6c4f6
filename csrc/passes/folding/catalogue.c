#include "passes/folding/catalogue.h"

#include "base/alloc.h"
#include "ir/script.h"
#include "values/mapping.h"
#include "values/quantized.h"
#include "values/walk.h"

/* An entry that has a value until folding shows whether to keep it. It owns its name, and
 * borrows the rest from the objects in `pages`. */
typedef struct draft {
    tl_list *entry;
    const tl_object *owner;
    tl_value name;
    bool may_be_let_go;
} draft;

typedef struct cataloguer {
    tl_module *module;
    tl_error *err;
    tl_arena arena;
    tl_map classes; /* by name */
    /* Dicts by address: the fields that a method reads, each object of the root with its page of
     * the catalogue, and what the folded module holds. */
    tl_value reads, pages, held;
    draft *drafts;
    size_t draft_count, draft_capacity;
} cataloguer;

static bool has_address(tl_value dict, const void *address) {
    return tl_dict_find(dict.dict, tl_address_key(address)) != NULL;
}

/* Follows chains of reads from the root. */
static tl_status note_reads(cataloguer *c, const tl_graph *graph) {
    tl_object **objects = TL_ARENA_NEW(&c->arena, tl_object *, graph->var_count);
    if (!objects) return tl_fail_memory(c->err);
    objects[graph->body->parameters[0]->id] = c->module->root.object;
    TL_EACH_NODE(node, graph->body) {
        if (!TL_CALLS(node, "prim::GetAttr")) continue;
        const tl_object *owner = objects[tl_input(node, 0)->id];
        if (!owner || !tl_is_constant_of(tl_input(node, 1), TL_TAG_STRING)) continue;
        const tl_value *field = tl_dict_find(owner->fields, tl_input(node, 1)->constant);
        if (!field) continue;
        if (tl_has_attributes(*field)) objects[node->outputs[0]->id] = field->object;
        else TL_TRY(tl_dict_set(c->reads.dict, tl_address_key(field), tl_none(), c->err));
    }
    return TL_OK;
}

/* Fields are nearly always declared in the order that the object has them, so the search starts
 * after the last one found. */
static const tl_type *declared_type(const tl_class *class, const tl_string *name, int *next) {
    for (int i = 0; class && i < class->field_count; i++) {
        int at = (*next + i) % class->field_count;
        if (!tl_string_is(name, class->fields[at].name)) continue;
        *next = at + 1;
        return class->fields[at].type;
    }
    return NULL;
}

/* `entry` is borrowed from the page. */
static tl_status add_entry(cataloguer *c, tl_object *page, const tl_dict_entry *field,
                           const tl_type *type, tl_list **entry) {
    tl_value tuple;
    TL_TRY(tl_tuple_new(2, &tuple, c->err));
    tuple.list->items[0] =
        (tl_value){.tag = TL_TAG_TYPE, .type = type ? type : tl_simple_type(TL_TYPE_ANY)};
    tuple.list->items[1] = tl_retain(field->value);
    *entry = tuple.list;
    tl_status status = tl_dict_set(page->fields, field->key, tuple, c->err);
    tl_release(tuple);
    return status;
}

static tl_status add_draft(cataloguer *c, const tl_object *owner, const tl_dict_entry *field,
                           const tl_type *type, tl_object *page) {
    if (!tl_grow((void *)&c->drafts, &c->draft_capacity, c->draft_count + 1, sizeof(draft)))
        return tl_fail_memory(c->err);
    draft *added = &c->drafts[c->draft_count++];
    *added = (draft){NULL, owner, tl_retain(field->key),
                     c->module->lacks_methods || has_address(c->reads, &field->value)};
    return add_entry(c, page, field, type, &added->entry);
}

/* Starts the page with what an earlier catalogue, from a file, and the class have to say. */
static tl_status add_known_entries(cataloguer *c, tl_value earlier, const tl_class *class,
                                   tl_object *page) {
    const tl_dict_entry *field;
    tl_list *entry;
    if (earlier.tag == TL_TAG_OBJECT)
        for (int64_t at = 0; (field = tl_dict_next(earlier.object->fields, &at));)
            TL_TRY(tl_dict_set(page->fields, field->key, field->value, c->err));
    if (class && class->constants.tag == TL_TAG_DICT)
        for (int64_t at = 0; (field = tl_dict_next(class->constants.dict, &at));)
            TL_TRY(add_entry(c, page, field, NULL, &entry));
    return TL_OK;
}

static tl_status page_of(cataloguer *c, tl_value object, tl_value earlier, int depth,
                         tl_value *page);

static tl_status fill_page(cataloguer *c, const tl_object *object, tl_value earlier, int depth,
                           tl_object *page) {
    const tl_class *class = tl_map_find_name(&c->classes, object->class_name->bytes);
    TL_TRY(add_known_entries(c, earlier, class, page));
    int next_field = 0;
    const tl_dict_entry *field;
    for (int64_t at = 0; (field = tl_dict_next(object->fields, &at));) {
        if (field->key.string->bytes[0] == '#') continue;
        const tl_value *found = tl_dict_find(page->fields, field->key);
        tl_value known = found ? *found : tl_none(), inner;
        const tl_type *type = declared_type(class, field->key.string, &next_field);
        if (!tl_has_attributes(field->value)) {
            TL_TRY(add_draft(c, object, field, type ? type : tl_entry_type(known), page));
        } else {
            TL_TRY(page_of(c, field->value, known, depth + 1, &inner));
            TL_TRY(tl_dict_set(page->fields, field->key, inner, c->err));
        }
    }
    return TL_OK;
}

/* `page` is borrowed. */
static tl_status page_of(cataloguer *c, tl_value object, tl_value earlier, int depth,
                         tl_value *page) {
    const tl_value *made = tl_dict_find(c->pages.dict, object);
    if (made) {
        *page = *made;
        return TL_OK;
    }
    if (depth > TL_MAX_NESTING)
        return tl_fail(c->err, TL_ERR_UNSUPPORTED, "the model's objects nest more than %d deep",
                       TL_MAX_NESTING);
    TL_TRY(tl_object_new(TL_TAG_OBJECT, object.object->class_name, page, c->err));
    tl_status status = fill_page(c, object.object, earlier, depth, page->object);
    if (status == TL_OK) status = tl_dict_set(c->pages.dict, object, *page, c->err);
    tl_release(*page);
    return status;
}

static void let_go(tl_list *entry) { tl_release(entry->items[--entry->count]); }

static tl_status settle_constant(cataloguer *c, const draft *constant) {
    tl_value value = constant->entry->items[1], parts;
    if (!tl_is_tensor(value) && value.tag < TL_TAG_LIST) return TL_OK;
    TL_TRY(tl_dict_new(&parts, c->err));
    tl_status status = tl_gather_parts(value, parts.dict, c->err);
    bool costs = false;
    const tl_dict_entry *part;
    for (int64_t at = 0; (part = tl_dict_next(parts.dict, &at));) {
        if (!tl_is_tensor(part->value)) continue;
        const tl_storage *storage = part->value.tensor->storage;
        costs |= storage->bytes > TL_ALWAYS_KEPT_BYTES && !has_address(c->held, storage);
        tl_evict_storage(storage); /* folding may have read it */
    }
    tl_release(parts);
    if (costs && constant->may_be_let_go) let_go(constant->entry);
    return status;
}

static tl_status settle_drafts(cataloguer *c) {
    TL_TRY(tl_gather_parts(c->module->root, c->held.dict, c->err));
    for (const draft *d = c->drafts; d && d < c->drafts + c->draft_count; d++)
        if (has_address(c->held, d->owner) && tl_dict_find(d->owner->fields, d->name))
            let_go(d->entry);
    TL_TRY(tl_gather_constants(c->module, c->held.dict, c->err));
    for (const draft *d = c->drafts; d && d < c->drafts + c->draft_count; d++)
        if (d->entry->count > 1) TL_TRY(settle_constant(c, d));
    return TL_OK;
}

static tl_status make_catalogue(cataloguer *c, tl_status (*fold)(tl_module *, tl_error *)) {
    tl_module *module = c->module;
    TL_TRY(tl_dict_new(&c->reads, c->err));
    TL_TRY(tl_dict_new(&c->pages, c->err));
    TL_TRY(tl_dict_new(&c->held, c->err));
    for (const tl_class *class = module->classes; class; class = class->next)
        if (!tl_map_set_name(&c->classes, &c->arena, class->name, (void *)class))
            return tl_fail_memory(c->err);
    for (int m = 0; m < module->method_count; m++) TL_TRY(note_reads(c, module->methods[m].graph));
    tl_value catalogue;
    TL_TRY(page_of(c, module->root, module->catalogue, 0, &catalogue));
    TL_TRY(fold(module, c->err));
    TL_TRY(settle_drafts(c));
    tl_release(module->catalogue);
    module->catalogue = tl_retain(catalogue);
    tl_freeze(catalogue);
    return TL_OK;
}

tl_status tl_fold_with_catalogue(tl_module *module, tl_status (*fold)(tl_module *, tl_error *),
                                 tl_error *err) {
    if (module->root.tag != TL_TAG_OBJECT) return fold(module, err);
    cataloguer c = {.module = module, .err = err};
    tl_status status = make_catalogue(&c, fold);
    tl_release(c.reads);
    tl_release(c.pages);
    tl_release(c.held);
    for (size_t i = 0; i < c.draft_count; i++) tl_release(c.drafts[i].name);
    tl_free(c.drafts);
    tl_arena_release(&c.arena);
    return status;
}

static tl_status trim_entry(tl_value entry, const tl_dict *storages, tl_value held, tl_error *err) {
    tl_value parts;
    TL_TRY(tl_dict_new(&parts, err));
    tl_status status = tl_gather_parts(*tl_entry_value(entry), parts.dict, err);
    bool costs = false;
    const tl_dict_entry *part;
    for (int64_t at = 0; (part = tl_dict_next(parts.dict, &at));)
        costs |= tl_dict_find(storages, part->key) && !tl_dict_find(held.dict, part->key);
    tl_release(parts);
    if (costs) let_go(entry.list);
    return status;
}

static tl_status trim_entries(tl_value page, const tl_dict *storages, tl_value held,
                              tl_error *err) {
    const tl_dict_entry *field;
    for (int64_t at = 0; (field = tl_dict_next(page.object->fields, &at));) {
        bool is_new_page =
            field->value.tag == TL_TAG_OBJECT && !has_address(held, field->value.object);
        if (tl_entry_value(field->value)) TL_TRY(trim_entry(field->value, storages, held, err));
        if (!is_new_page) continue;
        TL_TRY(tl_dict_set(held.dict, tl_address_key(field->value.object), tl_none(), err));
        TL_TRY(trim_entries(field->value, storages, held, err));
    }
    return TL_OK;
}

tl_status tl_trim_catalogue(tl_module *module, const tl_dict *storages, tl_error *err) {
    if (module->catalogue.tag != TL_TAG_OBJECT) return TL_OK;
    tl_value held; /* by the program; and the pages that are done */
    TL_TRY(tl_dict_new(&held, err));
    tl_status status = tl_gather_parts(module->root, held.dict, err);
    if (status == TL_OK) status = tl_gather_constants(module, held.dict, err);
    if (status == TL_OK) status = trim_entries(module->catalogue, storages, held, err);
    tl_release(held);
    return status;
}
