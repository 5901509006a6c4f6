/* The flow of references through all methods at once, starting from the values in the root.
 *
 * Each field of an object is a place of its own. A method reaches a known field by a path of
 * attribute reads from the root, none of which is ever assigned.
 *
 * An object is fixed if that is the only way to it. It is loose if a method also returns it, stores
 * it or passes it on. A variable of unknown origin may then be that object, so a read from one may
 * give any of its fields, and an assignment to one may assign its field of the same name. */
#include "passes/folding/attributes.h"

#include "analysis/flow.h"
#include "base/alloc.h"
#include "ir/rewrite.h"
#include "values/quantized.h"
#include "values/walk.h"

/* A storage, a container, or a field of an object. */
typedef struct thing {
    const void *address; /* NULL for a free slot of the table */
    tl_value value;      /* borrowed */
    tl_place place;
    bool is_field, is_assigned, is_mutable, is_loose;
    enum { UNDECIDED, CONSTANT, STATE } verdict;
} thing;

typedef struct analysis {
    tl_module *module;
    tl_flow flow;
    thing *things; /* by address, with open addressing */
    size_t count, capacity;
    /* The names that are assigned on objects of unknown origin, as the keys of a dict. */
    tl_value stray_names;
    bool has_new_assignments;
} analysis;

static bool is_reference(tl_value value) { return (1U << value.tag) & TL_REFERENCE_TAGS; }

static const void *address_of(tl_value value) {
    return tl_is_tensor(value) ? (const void *)value.tensor->storage : value.counted;
}

static thing *slot_for(const analysis *a, const void *address) {
    size_t at = (size_t)tl_hash_bytes(&address, sizeof address);
    while (a->things[at % a->capacity].address && a->things[at % a->capacity].address != address)
        at++;
    return &a->things[at % a->capacity];
}

static thing *thing_of(const analysis *a, tl_value value) { return slot_for(a, address_of(value)); }

static bool add_thing(analysis *a, const void *address, tl_value value, bool is_field) {
    if (2 * (a->count + 1) > a->capacity) {
        analysis old = *a;
        thing *grown = tl_calloc(2 * old.capacity, sizeof(thing));
        if (!grown) return false;
        a->things = grown;
        a->capacity *= 2;
        for (size_t i = 0; i < old.capacity; i++)
            if (old.things[i].address) *slot_for(a, old.things[i].address) = old.things[i];
        tl_free(old.things);
    }
    tl_place place = {tl_flow_add_places(&a->flow, 1),
                      is_field || tl_is_quantized(value) ? TL_REFERENCE_TAGS : 1U << value.tag,
                      is_field || !tl_is_tensor(value) ? TL_REFERENCE_TAGS : 0};
    *slot_for(a, address) = (thing){address, value, place, .is_field = is_field};
    a->count++;
    return true;
}

static void loosen(analysis *a, tl_value value) {
    if (!is_reference(value) || thing_of(a, value)->is_loose) return;
    thing_of(a, value)->is_loose = true;
    const tl_value *item;
    for (int64_t at = 0; (item = tl_next_item(value, &at));) loosen(a, *item);
}

static bool enter_value(analysis *a, tl_value value) {
    if (!is_reference(value) || thing_of(a, value)->address) return true;
    if (!add_thing(a, address_of(value), value, false)) return false;
    const tl_value *item;
    for (int64_t at = 0; (item = tl_next_item(value, &at));) {
        bool is_field = value.tag == TL_TAG_OBJECT && at % 2 == 0;
        if ((is_field && !add_thing(a, item, *item, true)) || !enter_value(a, *item)) return false;
    }
    if (!tl_has_attributes(value)) loosen(a, value);
    return true;
}

/* Following paths of reads. `objects` gives, for each variable of a graph, the object that it
 * surely is; or None. */

static bool is_read(const tl_node *node) { return TL_CALLS(node, "prim::GetAttr"); }

/* The field that the node reads or assigns; NULL if it does neither, or its object is not known. */
static thing *field_of(const analysis *a, const tl_node *node, const tl_value *objects) {
    if (node->input_count < 2 || tl_input(node, 0)->is_constant) return NULL;
    tl_value object = objects[tl_input(node, 0)->id];
    if (object.tag != TL_TAG_OBJECT || !tl_is_constant_of(tl_input(node, 1), TL_TAG_STRING))
        return NULL;
    if (!is_read(node) && !TL_CALLS(node, "prim::SetAttr")) return NULL;
    const tl_value *field = tl_dict_find(object.object->fields, tl_input(node, 1)->constant);
    return field ? slot_for(a, field) : NULL;
}

static thing *owner_of(const analysis *a, const tl_node *node, const tl_value *objects) {
    return thing_of(a, objects[tl_input(node, 0)->id]);
}

static void mark_assigned(analysis *a, thing *field) {
    a->has_new_assignments |= !field->is_assigned && field->value.tag == TL_TAG_OBJECT;
    field->is_assigned = true;
    loosen(a, field->value);
}

static bool assigns_by_name(const tl_node *node) {
    return TL_CALLS(node, "prim::SetAttr") && tl_is_constant_of(tl_input(node, 1), TL_TAG_STRING);
}

static tl_status follow_paths(analysis *a, const tl_graph *graph, tl_value *objects,
                              tl_error *err) {
    objects[graph->body->parameters[0]->id] = a->module->root;
    TL_EACH_NODE(node, graph->body) {
        if (node->kind == TL_NODE_UNSUPPORTED) continue;
        thing *field = field_of(a, node, objects);
        for (int i = field ? 1 : 0; i < node->input_count; i++)
            loosen(a, objects[tl_input(node, i)->id]);
        if (is_read(node)) {
            bool is_sure = field && !field->is_assigned && field->value.tag == TL_TAG_OBJECT;
            objects[node->outputs[0]->id] = is_sure ? field->value : tl_none();
        } else if (field) {
            mark_assigned(a, field);
        } else if (assigns_by_name(node) &&
                   !tl_defined_by(tl_input(node, 0), "prim::CreateObject")) {
            TL_TRY(tl_dict_set(a->stray_names.dict, tl_input(node, 1)->constant, tl_none(), err));
        }
    }
    return TL_OK;
}

static bool is_object(const thing *t) {
    return t->address && !t->is_field && t->value.tag == TL_TAG_OBJECT;
}

static bool may_be_assigned_astray(const analysis *a, const thing *object, tl_value name) {
    return object->is_loose && tl_dict_find(a->stray_names.dict, name);
}

/* A path through a field that turns out to be assigned is not known after all, so this repeats. */
static tl_status find_assigned_fields(analysis *a, tl_value *objects, tl_error *err) {
    do {
        a->has_new_assignments = false;
        tl_value *own = objects;
        for (int m = 0; m < a->module->method_count; m++) {
            TL_TRY(follow_paths(a, a->module->methods[m].graph, own, err));
            own += a->module->methods[m].graph->var_count;
        }
        for (size_t i = 0; i < a->capacity; i++) {
            const thing *object = &a->things[i];
            const tl_dict_entry *entry;
            for (int64_t at = 0;
                 is_object(object) && (entry = tl_dict_next(object->value.object->fields, &at));)
                if (may_be_assigned_astray(a, object, entry->key))
                    mark_assigned(a, slot_for(a, &entry->value));
        }
    } while (a->has_new_assignments);
    return TL_OK;
}

/* A user may assign the field; if it holds an object, the fields of that instead. */
static void mark_mutable(analysis *a, const tl_value *field) {
    thing *place = slot_for(a, field);
    if (place->is_mutable) return;
    place->is_mutable = true;
    if (!tl_has_attributes(*field)) {
        place->is_assigned = true;
        return;
    }
    const tl_dict_entry *inner;
    for (int64_t at = 0; (inner = tl_dict_next(field->object->fields, &at));)
        mark_mutable(a, &inner->value);
}

static void add_method(analysis *a, const tl_graph *graph, const tl_value *objects,
                       tl_place outside) {
    int first = tl_flow_add_places(&a->flow, graph->var_count);
    for (int i = 0; i < graph->body->parameter_count; i++)
        tl_flow_pass(&a->flow, i == 0 ? thing_of(a, a->module->root)->place : outside,
                     tl_place_of(first, graph->body->parameters[i]));
    TL_EACH_NODE(node, graph->body) {
        const thing *field = field_of(a, node, objects);
        if (field && is_read(node))
            tl_flow_pass(&a->flow, field->place, tl_place_of(first, node->outputs[0]));
        else if (field) tl_flow_pass(&a->flow, tl_place_of(first, tl_input(node, 2)), field->place);
        else if (assigns_by_name(node))
            tl_flow_put(&a->flow, tl_place_of(first, tl_input(node, 2)),
                        tl_place_of(first, tl_input(node, 0)));
        else tl_flow_add_node(&a->flow, first, node);
    }
}

static void add_items(analysis *a, const thing *container) {
    const tl_value *item;
    for (int64_t at = 0; (item = tl_next_item(container->value, &at));)
        if (is_reference(*item)) tl_flow_put(&a->flow, thing_of(a, *item)->place, container->place);
}

static void add_fields(analysis *a, const thing *object) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(object->value.object->fields, &at));) {
        tl_place field = slot_for(a, &entry->value)->place;
        if (is_reference(entry->value))
            tl_flow_pass(&a->flow, thing_of(a, entry->value)->place, field);
        if (object->is_loose) tl_flow_put(&a->flow, field, object->place);
        if (may_be_assigned_astray(a, object, entry->key))
            tl_flow_take(&a->flow, object->place, field);
    }
}

/* Verdicts. */

static bool is_written(const analysis *a, const thing *t) {
    return tl_flow_fate(&a->flow, t->place) & TL_FATE_WRITTEN;
}

static bool is_constant(const analysis *a, tl_value value) {
    if (!is_reference(value) || value.counted->frozen) return true;
    thing *t = thing_of(a, value);
    if (t->verdict != UNDECIDED) return t->verdict == CONSTANT;
    t->verdict = STATE;
    if (is_written(a, t)) return false;
    const tl_value *item;
    for (int64_t at = 0; (item = tl_next_item(value, &at));)
        if ((value.tag == TL_TAG_OBJECT && slot_for(a, item)->is_assigned) ||
            !is_constant(a, *item))
            return false;
    t->verdict = CONSTANT;
    return true;
}

static void replace_reads(const analysis *a, tl_pass_context *context, tl_value *objects) {
    const tl_block *body = context->graph->body;
    for (tl_node *node = body->first, *next; node; node = next) {
        next = tl_walk_next(node, body);
        const thing *field = field_of(a, node, objects);
        if (!is_read(node) || node->output_count != 1) continue;
        tl_var *output = node->outputs[0];
        if (!field || field->is_assigned || is_written(a, owner_of(a, node, objects)))
            objects[output->id] = tl_none();
        else if (is_constant(a, field->value))
            tl_replace_node(context, node, tl_new_constant(context, field->value, output->type));
    }
}

/* Marks what is to leave before any of it is released, since verdicts look inside values. */
static void remove_constant_fields(const analysis *a) {
    for (size_t i = 0; i < a->capacity; i++) {
        thing *t = &a->things[i];
        if (!t->address) continue;
        bool constant = !t->is_assigned && is_constant(a, t->value);
        t->verdict = constant ? CONSTANT : STATE;
    }
    thing *root = thing_of(a, a->module->root);
    if (!a->module->root.counted->frozen) root->verdict = STATE;
    for (size_t i = 0; i < a->capacity; i++) {
        const thing *t = &a->things[i];
        if (!is_object(t) || t->is_loose || t->verdict == CONSTANT) continue;
        tl_dict *fields = t->value.object->fields;
        tl_dict_entry *entry;
        for (int64_t at = 0; (entry = tl_dict_next(fields, &at));)
            if (slot_for(a, &entry->value)->verdict == CONSTANT) tl_dict_remove(fields, entry->key);
    }
}

/* `objects` has an entry for each variable of each method in turn. */
static tl_status fold(analysis *a, tl_value *objects, bool *changed, tl_error *err) {
    tl_module *module = a->module;
    if (!enter_value(a, module->root)) return tl_fail_memory(err);
    const tl_value *path;
    for (int64_t at = 0; (path = tl_next_item(module->mutable_paths, &at));) {
        const tl_dict_entry *field = tl_field_at(module->root, path->string->bytes, NULL);
        if (field) mark_mutable(a, &field->value);
    }
    TL_TRY(find_assigned_fields(a, objects, err));
    for (size_t i = 0; i < a->capacity; i++) {
        if (is_object(&a->things[i])) add_fields(a, &a->things[i]);
        else if (a->things[i].address && !a->things[i].is_field) add_items(a, &a->things[i]);
    }
    tl_place outside = tl_flow_add_outside(&a->flow);
    tl_value *own = objects;
    for (int m = 0; m < module->method_count; m++) {
        add_method(a, module->methods[m].graph, own, outside);
        own += module->methods[m].graph->var_count;
    }
    TL_TRY(tl_flow_solve(&a->flow, err));
    own = objects;
    for (int m = 0; m < module->method_count; m++) {
        tl_pass_context context = {.module = module, .graph = module->methods[m].graph, .err = err};
        int var_count = context.graph->var_count;
        replace_reads(a, &context, own);
        if (context.out_of_memory) return tl_fail_memory(err);
        *changed |= context.change_count > 0;
        own += var_count;
    }
    remove_constant_fields(a);
    return TL_OK;
}

tl_status tl_fold_attributes(tl_module *module, bool *changed, tl_error *err) {
    enum { FIRST_CAPACITY = 64 };
    if (module->root.tag != TL_TAG_OBJECT) return TL_OK;
    size_t var_count = 0;
    for (int m = 0; m < module->method_count; m++)
        var_count += (size_t)module->methods[m].graph->var_count;
    analysis a = {module, .things = tl_calloc(FIRST_CAPACITY, sizeof(thing)),
                  .capacity = FIRST_CAPACITY};
    tl_value *objects = tl_calloc(var_count, sizeof(tl_value));
    tl_status status = a.things && objects ? tl_dict_new(&a.stray_names, err) : tl_fail_memory(err);
    if (status == TL_OK) status = fold(&a, objects, changed, err);
    tl_release(a.stray_names);
    tl_free(objects);
    tl_free(a.things);
    tl_flow_release(&a.flow);
    return status;
}
