/* Strings, lists, tuples, dicts and objects. */
#ifndef TL_VALUES_CONTAINERS_H
#define TL_VALUES_CONTAINERS_H

#include "values/value.h"

/* How deep values and types may nest in what comes from outside; walks over them recurse. */
enum { TL_MAX_NESTING = 256 };

/* Immutable bytes, with a NUL after them. TorchScript's strings are bytes too, UTF-8 by custom. */
struct tl_string {
    tl_counted counted;
    int64_t length;
    uint64_t known_hash; /* 0 until tl_string_hash is asked */
    char bytes[];
};

tl_status tl_string_new(const char *bytes, int64_t length, tl_value *out, tl_error *err);
tl_status tl_device_new(const char *name, tl_value *out, tl_error *err);
/* `a` and then `b`. With `a_is_dying`, the caller is about to drop `a`, which then grows in place
 * if nobody else holds it; so a loop that appends takes linear time. */
tl_status tl_join_strings(tl_string *a, const tl_string *b, bool a_is_dying, tl_value *out,
                          tl_error *err);
uint64_t tl_string_hash(const tl_string *string);
bool tl_string_is(const tl_string *string, const char *text);
bool tl_strings_equal(const tl_string *a, const tl_string *b);

/* A list or a tuple. It owns its items. */
struct tl_list {
    tl_counted counted;
    int64_t count, capacity;
    tl_value *items;
};

/* With `count` items that are None, for the caller to fill in. */
tl_status tl_list_new(int64_t count, tl_value *out, tl_error *err);
tl_status tl_tuple_new(int64_t count, tl_value *out, tl_error *err);
tl_status tl_int_list_new(const int64_t *ints, int64_t count, tl_value *out, tl_error *err);
tl_status tl_list_reserve(tl_list *list, int64_t capacity, tl_error *err);
/* Takes `item`, also when it fails. */
tl_status tl_list_append(tl_list *list, tl_value item, tl_error *err);

typedef struct tl_dict_entry {
    tl_value key, value;
} tl_dict_entry;

/* Keeps insertion order. Numbers, strings and devices are keys by value, tensors by identity. */
struct tl_dict {
    tl_counted counted;
    int64_t count;  /* live entries */
    int64_t used;   /* entries written so far, removed ones included: walk with tl_dict_next */
    int64_t oldest; /* all the entries before this one are removed */
    int64_t capacity;
    tl_dict_entry *entries;
    int32_t *index; /* 2 * capacity slots of open addressing */
};

tl_status tl_dict_new(tl_value *out, tl_error *err);
/* NULL if absent. The pointer holds until the dict changes. */
tl_value *tl_dict_find(const tl_dict *dict, tl_value key);
/* Retains both. */
tl_status tl_dict_set(tl_dict *dict, tl_value key, tl_value value, tl_error *err);
/* Whether it was there. */
bool tl_dict_remove(tl_dict *dict, tl_value key);
void tl_dict_clear(tl_dict *dict);
/* `for (int64_t at = 0; (entry = tl_dict_next(dict, &at));)` walks the entries in order. */
tl_dict_entry *tl_dict_next(const tl_dict *dict, int64_t *position);

/* A module, an instance of a script class, or a member of an enum. */
struct tl_object {
    tl_counted counted;
    tl_string *class_name; /* qualified */
    tl_dict *fields;       /* by name */
};

/* `tag` is TL_TAG_OBJECT or TL_TAG_ENUM. It starts with no fields. */
tl_status tl_object_new(tl_tag tag, tl_string *class_name, tl_value *out, tl_error *err);
/* NULL if absent. */
tl_value *tl_object_field(const tl_object *object, const char *name);

/* For tl_destroy. */
void tl_string_free(tl_string *string);
void tl_list_free(tl_list *list);
void tl_dict_free(tl_dict *dict);
void tl_object_free(tl_object *object);

#endif
