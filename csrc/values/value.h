/* A TorchScript value: a tag, and a number or a counted reference. */
#ifndef TL_VALUES_VALUE_H
#define TL_VALUES_VALUE_H

#include "base/status.h"

typedef enum tl_tag {
    TL_TAG_NONE = 0,
    TL_TAG_BOOL, /* `i` is 0 or 1 */
    TL_TAG_INT,  /* dtypes, layouts and memory formats too */
    TL_TAG_FLOAT,
    TL_TAG_TYPE, /* the operand of isinstance; the module owns it */
    /* The rest are counted. */
    TL_TAG_TENSOR,
    TL_TAG_COMPLEX,
    TL_TAG_STRING,
    TL_TAG_DEVICE, /* `string` is its name: "cpu" */
    TL_TAG_LIST,
    TL_TAG_TUPLE, /* `list` holds the items */
    TL_TAG_DICT,
    TL_TAG_OBJECT, /* a module or an instance of a script class */
    TL_TAG_ENUM,   /* `object` has the fields "name" and "value" */
    TL_TAG_COUNT,
} tl_tag;

/* The first member of every counted thing. One thread at a time uses it, unless it is frozen: then
 * it never changes again, and its count is atomic. A program's constants are frozen. */
typedef struct tl_counted {
    uint32_t references;
    bool frozen;
} tl_counted;

/* Whether its holder may change it with nobody noticing. */
static inline bool tl_has_one_holder(const tl_counted *counted) {
    return !counted->frozen && counted->references == 1;
}

typedef struct tl_tensor tl_tensor;
typedef struct tl_complex tl_complex;
typedef struct tl_string tl_string;
typedef struct tl_list tl_list;
typedef struct tl_dict tl_dict;
typedef struct tl_object tl_object;
typedef struct tl_type tl_type;

/* All zeros is None. A function borrows the values that it is given unless it says that it takes
 * them, and the caller owns what a `_new` function makes. */
typedef struct tl_value {
    tl_tag tag;
    union {
        int64_t i;
        double f;
        const tl_type *type;
        tl_counted *counted;
        tl_tensor *tensor;
        tl_complex *boxed;
        tl_string *string;
        tl_list *list;
        tl_dict *dict;
        tl_object *object;
    };
} tl_value;

static inline tl_value tl_none(void) { return (tl_value){.tag = TL_TAG_NONE}; }
static inline tl_value tl_bool(bool b) { return (tl_value){.tag = TL_TAG_BOOL, .i = b}; }
static inline tl_value tl_int(int64_t i) { return (tl_value){.tag = TL_TAG_INT, .i = i}; }
static inline tl_value tl_float(double f) { return (tl_value){.tag = TL_TAG_FLOAT, .f = f}; }
/* Leaves the count alone. */
static inline tl_value tl_tensor_value(const tl_tensor *tensor) {
    return (tl_value){.tag = TL_TAG_TENSOR, .tensor = (tl_tensor *)tensor};
}

static inline bool tl_is_none(tl_value value) { return value.tag == TL_TAG_NONE; }
static inline bool tl_is_tensor(tl_value value) { return value.tag == TL_TAG_TENSOR; }
static inline bool tl_is_counted(tl_value value) { return value.tag >= TL_TAG_TENSOR; }

/* Frees a value whose count has reached zero. */
void tl_destroy(tl_value value);

static inline tl_value tl_retain(tl_value value) {
    if (!tl_is_counted(value)) return value;
    if (TL_UNLIKELY(value.counted->frozen))
        __atomic_add_fetch(&value.counted->references, 1, __ATOMIC_RELAXED);
    else value.counted->references++;
    return value;
}

static inline void tl_release(tl_value value) {
    if (!tl_is_counted(value)) return;
    uint32_t left = TL_UNLIKELY(value.counted->frozen)
                        ? __atomic_sub_fetch(&value.counted->references, 1, __ATOMIC_ACQ_REL)
                        : --value.counted->references;
    if (left == 0) tl_destroy(value);
}

/* Freezes the value and all that it holds, and marks the storage of its tensors constant. */
void tl_freeze(tl_value value);

/* "Tensor", "int", "list", ... for messages. */
const char *tl_tag_name(tl_tag tag);

#endif
