/* Pickle is a program for a stack machine. Here a container can be filled only until something else
 * can see it, so none can come to hold itself, and each one's depth and size are known as it is
 * built. PyTorch writes no other kind. */
#include "frontend/archive/pickle.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "frontend/archive/rebuild.h"
#include "frontend/packed_state.h"

typedef enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    DICT = 'd',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    LIST = 'l',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
} opcode;

/* An entry of the stack or of the memo. It owns its value. */
typedef struct item {
    tl_value value;
    tl_bulk bulk;
    bool is_class; /* the value is the name of a script class */
    bool is_open;  /* it may still be filled */
    uint32_t memo; /* on the stack: one more than its place in the memo, or 0 */
} item;

typedef struct machine {
    const uint8_t *start, *at, *end;
    tl_zip *zip;
    const char *name;
    const char *folder; /* of the tensors; NULL for a plain pickle */
    const tl_pickle_classes *classes;
    tl_error *err;
    item *stack, *memo;
    size_t *marks;
    size_t height, stack_capacity, memo_count, memo_capacity, mark_count, mark_capacity;
} machine;

#define fail_malformed(m, fault)                                                                   \
    tl_fail_damaged((m)->err, "its pickle '%s' " fault ", at byte %td", (m)->name,                 \
                    (m)->at - (m)->start)

static tl_status take_bytes(machine *m, uint64_t length, const char **bytes) {
    if (length > (uint64_t)(m->end - m->at)) return fail_malformed(m, "ends early");
    *bytes = (const char *)m->at;
    m->at += length;
    return TL_OK;
}

static tl_status take_unsigned(machine *m, size_t length, uint64_t *number) {
    const char *bytes;
    TL_TRY(take_bytes(m, length, &bytes));
    *number = 0;
    memcpy(number, bytes, length);
    return TL_OK;
}

/* The stack. */

/* Takes the item's value, also when it fails. */
static tl_status push(machine *m, item pushed) {
    if (!tl_grow((void *)&m->stack, &m->stack_capacity, m->height + 1, sizeof pushed)) {
        tl_release(pushed.value);
        return tl_fail_memory(m->err);
    }
    m->stack[m->height++] = pushed;
    return TL_OK;
}

static tl_status push_value(machine *m, tl_value value) { return push(m, (item){.value = value}); }

static void drop(machine *m, size_t count) {
    while (count-- > 0) tl_release(m->stack[--m->height].value);
}

/* Takes `result`, and puts it in place of the top `count` items. */
static tl_status replace(machine *m, size_t count, item result) {
    drop(m, count);
    return push(m, result);
}

static size_t count_above_mark(const machine *m) {
    return m->height - (m->mark_count ? m->marks[m->mark_count - 1] : 0);
}

/* The first of the top `count` items. */
static tl_status operands(machine *m, size_t count, item **first) {
    if (count > count_above_mark(m)) return fail_malformed(m, "lacks an operand");
    *first = m->stack + m->height - count;
    return TL_OK;
}

static tl_status push_mark(machine *m) {
    if (!tl_grow((void *)&m->marks, &m->mark_capacity, m->mark_count + 1, sizeof *m->marks))
        return tl_fail_memory(m->err);
    m->marks[m->mark_count++] = m->height;
    return TL_OK;
}

static tl_status pop_mark(machine *m, size_t *count) {
    if (m->mark_count == 0) return fail_malformed(m, "lacks a mark");
    *count = count_above_mark(m);
    m->mark_count--;
    return TL_OK;
}

/* The memo. Writers number its entries upwards, from 0 or 1. */

static tl_status put(machine *m, size_t index_bytes) {
    uint64_t index;
    item *top;
    TL_TRY(take_unsigned(m, index_bytes, &index));
    TL_TRY(operands(m, 1, &top));
    if (index < m->memo_count || index > (uint64_t)(m->at - m->start) || top->memo)
        return fail_malformed(m, "numbers its values out of order");
    if (!tl_grow((void *)&m->memo, &m->memo_capacity, index + 1, sizeof *top))
        return tl_fail_memory(m->err);
    while (m->memo_count < index) m->memo[m->memo_count++] = (item){0};
    top->memo = (uint32_t)index + 1;
    m->memo[m->memo_count++] = *top;
    tl_retain(top->value);
    return TL_OK;
}

static tl_status get(machine *m, size_t index_bytes) {
    uint64_t index;
    TL_TRY(take_unsigned(m, index_bytes, &index));
    if (index >= m->memo_count || !m->memo[index].memo)
        return fail_malformed(m, "uses a value that it has not made");
    item *entry = &m->memo[index];
    entry->is_open = false;
    return push(m, (item){tl_retain(entry->value), entry->bulk, .is_class = entry->is_class});
}

/* Scalars. */

static tl_status push_int(machine *m, size_t length, bool is_signed) {
    uint64_t number;
    if (length > sizeof number) return fail_malformed(m, "holds an int of more than 64 bits");
    TL_TRY(take_unsigned(m, length, &number));
    if (is_signed && length > 0 && length < sizeof number && number >> (8 * length - 1))
        number |= UINT64_MAX << 8 * length;
    return push_value(m, tl_int((int64_t)number));
}

static tl_status push_float(machine *m) {
    uint64_t bits;
    TL_TRY(take_unsigned(m, sizeof bits, &bits));
    return push_value(m, (tl_value){.tag = TL_TAG_FLOAT, .i = (int64_t)__builtin_bswap64(bits)});
}

static tl_status push_string(machine *m) {
    uint64_t length;
    const char *bytes;
    tl_value string;
    TL_TRY(take_unsigned(m, 4, &length));
    TL_TRY(take_bytes(m, length, &bytes));
    TL_TRY(tl_string_new(bytes, (int64_t)length, &string, m->err));
    return push_value(m, string);
}

/* Containers. */

static tl_status add_parts(machine *m, tl_bulk *whole, const item *parts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tl_bulk part = {parts[i].bulk.depth, m->folder ? parts[i].bulk.parts : 0};
        if (!tl_add_bulk(whole, part, m->folder ? TL_MAX_VALUE_PARTS : INT64_MAX))
            return tl_fail(m->err, TL_ERR_FORMAT,
                           "a value in the file's '%s' is beyond the limit of %d levels of nesting "
                           "or %d parts",
                           m->name, TL_MAX_NESTING, TL_MAX_VALUE_PARTS);
    }
    return TL_OK;
}

/* The container under the top `count` items, which it is about to hold. */
static tl_status open_container(machine *m, tl_tag tag, size_t count, item **container) {
    TL_TRY(operands(m, count + 1, container));
    item *top = *container, *remembered = top->memo ? &m->memo[top->memo - 1] : top;
    if (top->value.tag != tag || !top->is_open) return fail_malformed(m, "fills the wrong value");
    if (!remembered->is_open) return fail_malformed(m, "holds a value that holds itself");
    TL_TRY(add_parts(m, &top->bulk, top + 1, count));
    remembered->bulk = top->bulk;
    return TL_OK;
}

static tl_status set_pairs(machine *m, tl_dict *dict, const item *pairs, size_t count) {
    if (count % 2) return fail_malformed(m, "has a key with no value");
    for (size_t i = 0; i < count; i += 2)
        TL_TRY(tl_dict_set(dict, pairs[i].value, pairs[i + 1].value, m->err));
    return TL_OK;
}

static tl_status add_items(machine *m, tl_value container, const item *items, size_t count) {
    if (container.tag == TL_TAG_DICT) return set_pairs(m, container.dict, items, count);
    TL_TRY(tl_list_reserve(container.list, container.list->count + (int64_t)count, m->err));
    for (size_t i = 0; i < count; i++)
        TL_TRY(tl_list_append(container.list, tl_retain(items[i].value), m->err));
    return TL_OK;
}

static tl_status fill(machine *m, tl_tag tag, size_t count) {
    item *container;
    TL_TRY(open_container(m, tag, count, &container));
    TL_TRY(add_items(m, container->value, container + 1, count));
    drop(m, count);
    return TL_OK;
}

/* Of the top `count` items. */
static tl_status make_container(machine *m, tl_tag tag, size_t count) {
    item *items, made = {.is_open = true};
    TL_TRY(operands(m, count, &items));
    TL_TRY(add_parts(m, &made.bulk, items, count));
    TL_TRY(tag == TL_TAG_DICT ? tl_dict_new(&made.value, m->err)
                              : tl_list_new(0, &made.value, m->err));
    made.value.tag = tag;
    tl_status status = add_items(m, made.value, items, count);
    if (status == TL_OK) return replace(m, count, made);
    tl_release(made.value);
    return status;
}

/* Does `step` with the items above the last mark. */
static tl_status with_marked(machine *m, tl_status (*step)(machine *, tl_tag, size_t), tl_tag tag) {
    size_t count;
    TL_TRY(pop_mark(m, &count));
    return step(m, tag, count);
}

/* Names, and what is made with them. */

static tl_status take_line(machine *m, const char **line, int *length) {
    const uint8_t *end = memchr(m->at, '\n', (size_t)(m->end - m->at));
    if (!end) return fail_malformed(m, "ends early");
    *length = (int)(end - m->at);
    return take_bytes(m, (uint64_t)*length + 1, line);
}

/* A module and a name in it, a line each. */
static tl_status push_global(machine *m) {
    const char *module, *name;
    int module_length, name_length;
    TL_TRY(take_line(m, &module, &module_length));
    TL_TRY(take_line(m, &name, &name_length));
    tl_text qualified = {0};
    tl_text_printf(&qualified, "%.*s.%.*s", module_length, module, name_length, name);
    item global = {0};
    tl_status status = qualified.failed ? tl_fail_memory(m->err) : TL_OK;
    if (status == TL_OK) {
        global.is_class =
            m->classes && strncmp(qualified.bytes, "__torch__.", strlen("__torch__.")) == 0;
        status = global.is_class ? tl_string_new(qualified.bytes, (int64_t)qualified.length,
                                                 &global.value, m->err)
                                 : tl_find_rebuilder(qualified.bytes, &global.value, m->err);
    }
    tl_text_release(&qualified);
    return status == TL_OK ? push(m, global) : status;
}

/* An enum's class is applied to the bare value of a member. */
static tl_status reduce(machine *m) {
    item *callee;
    TL_TRY(operands(m, 2, &callee));
    item result = {.bulk = callee[1].bulk};
    TL_TRY(callee->is_class ? m->classes->find_member(m->classes->data, callee->value.string,
                                                      callee[1].value, &result.value, m->err)
                            : tl_rebuild(callee->value, callee[1].value, &result.value, m->err));
    if (result.value.tag < TL_TAG_LIST) result.bulk = (tl_bulk){0};
    else if (result.bulk.depth > 0) result.bulk.depth--; /* the tuple of arguments is gone */
    result.is_open = result.value.tag == TL_TAG_DICT && result.value.counted->references == 1;
    return replace(m, 2, result);
}

static tl_status new_object(machine *m) {
    item *class_name, object = {.is_open = true};
    TL_TRY(operands(m, 2, &class_name));
    if (!class_name->is_class) return fail_malformed(m, "makes an object of what is no class");
    TL_TRY(tl_object_new(TL_TAG_OBJECT, class_name->value.string, &object.value, m->err));
    return replace(m, 2, object);
}

static tl_status set_state(machine *m, tl_value object, tl_value state) {
    if (tl_is_packed_class(object.object->class_name->bytes))
        return tl_set_packed_state(object, state, m->err);
    tl_status status = m->classes->set_state(m->classes->data, object, state, m->err);
    /* A quantised layer's __setstate__ only packs its state, which fails if that does not fit. */
    for (int64_t i = 0; status != TL_OK && state.tag == TL_TAG_TUPLE && i < state.list->count; i++)
        if (tl_is_quantized(state.list->items[i])) return tl_blame_the_file(status, m->err);
    return status;
}

static tl_status build(machine *m) {
    item *target;
    TL_TRY(operands(m, 2, &target));
    /* A state dict has attributes besides its items, which mean nothing here. */
    if (target->value.tag != TL_TAG_DICT) {
        /* Usually the state's dict becomes the object, and adds no level. */
        if (target[1].value.tag == TL_TAG_DICT && target[1].bulk.depth > 0) target[1].bulk.depth--;
        TL_TRY(open_container(m, TL_TAG_OBJECT, 1, &target));
        target->is_open = false;
        TL_TRY(set_state(m, target->value, target[1].value));
    }
    drop(m, 1);
    return TL_OK;
}

static tl_status load_storage(machine *m) {
    item *id, storage = {0};
    TL_TRY(operands(m, 1, &id));
    if (!m->folder) return fail_malformed(m, "holds a tensor");
    TL_TRY(tl_rebuild_storage(m->zip, m->folder, id->value, &storage.value, m->err));
    return replace(m, 1, storage);
}

static tl_status step(machine *m, opcode code) {
    uint64_t number;
    switch (code) {
    case PROTO: return take_unsigned(m, 1, &number);
    case MARK: return push_mark(m);
    case BINPUT: return put(m, 1);
    case LONG_BINPUT: return put(m, 4);
    case BINGET: return get(m, 1);
    case LONG_BINGET: return get(m, 4);
    case NONE: return push_value(m, tl_none());
    case NEWTRUE:
    case NEWFALSE: return push_value(m, tl_bool(code == NEWTRUE));
    case BININT1: return push_int(m, 1, false);
    case BININT2: return push_int(m, 2, false);
    case BININT: return push_int(m, 4, true);
    case LONG1: TL_TRY(take_unsigned(m, 1, &number)); return push_int(m, number, true);
    case BINFLOAT: return push_float(m);
    case BINUNICODE: return push_string(m);
    case EMPTY_TUPLE: return make_container(m, TL_TAG_TUPLE, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return make_container(m, TL_TAG_TUPLE, 1 + code - TUPLE1);
    case TUPLE: return with_marked(m, make_container, TL_TAG_TUPLE);
    case EMPTY_LIST: return make_container(m, TL_TAG_LIST, 0);
    case LIST: return with_marked(m, make_container, TL_TAG_LIST);
    case APPEND: return fill(m, TL_TAG_LIST, 1);
    case APPENDS: return with_marked(m, fill, TL_TAG_LIST);
    case EMPTY_DICT: return make_container(m, TL_TAG_DICT, 0);
    case DICT: return with_marked(m, make_container, TL_TAG_DICT);
    case SETITEM: return fill(m, TL_TAG_DICT, 2);
    case SETITEMS: return with_marked(m, fill, TL_TAG_DICT);
    case GLOBAL: return push_global(m);
    case REDUCE: return reduce(m);
    case NEWOBJ: return new_object(m);
    case BUILD: return build(m);
    case BINPERSID: return load_storage(m);
    default: return fail_malformed(m, "has an opcode that PyTorch does not write");
    }
}

static tl_status run(machine *m, tl_value *out) {
    for (;;) {
        uint64_t code;
        TL_TRY(take_unsigned(m, 1, &code));
        if (code == STOP) break;
        TL_TRY(step(m, (opcode)code));
    }
    if (m->height != 1) return fail_malformed(m, "does not end with one value");
    *out = tl_retain(m->stack[0].value);
    return TL_OK;
}

static tl_status unpickle(machine *m, const tl_record *record, tl_value *out) {
    tl_arena arena = {0};
    const char *bytes;
    tl_status status = tl_zip_read(m->zip, record, &arena, &bytes, m->err);
    if (status == TL_OK && !tl_grow((void *)&m->stack, &m->stack_capacity, 1, sizeof *m->stack))
        status = tl_fail_memory(m->err);
    if (status == TL_OK) {
        m->name = record->name;
        m->start = m->at = (const uint8_t *)bytes;
        m->end = m->start + record->size;
        status = run(m, out);
    }
    drop(m, m->height);
    for (size_t i = 0; i < m->memo_count; i++) tl_release(m->memo[i].value);
    tl_free(m->stack);
    tl_free(m->memo);
    tl_free(m->marks);
    tl_arena_release(&arena);
    return status;
}

tl_status tl_unpickle(tl_zip *zip, const char *name, const tl_pickle_classes *classes,
                      tl_value *out, tl_error *err) {
    const tl_record *record = tl_zip_find(zip, "%s.pkl", name);
    if (!record) return tl_fail_damaged(err, "its record '%s.pkl' is missing", name);
    return unpickle(&(machine){.zip = zip, .folder = name, .classes = classes, .err = err}, record,
                    out);
}

tl_status tl_unpickle_plain(tl_zip *zip, const tl_record *record, tl_value *out, tl_error *err) {
    return unpickle(&(machine){.zip = zip, .err = err}, record, out);
}
