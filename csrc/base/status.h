/* How the core reports failure: a returned code, and a message in memory that the caller owns. */
#ifndef TL_BASE_STATUS_H
#define TL_BASE_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum tl_status {
    TL_OK = 0,
    TL_ERR_RUNTIME,     /* PyTorch raises here too; the script's own `raise` included */
    TL_ERR_UNSUPPORTED, /* PyTorch can do this and we cannot, or not exactly */
    TL_ERR_ARGUMENT,    /* a call does not fit its signature */
    TL_ERR_FORMAT,      /* a file or a graph is damaged, too new or beyond a limit */
    TL_ERR_IO,          /* the operating system refused to read or write */
    TL_ERR_MEMORY,
    TL_ERR_INTERRUPTED, /* the host's poll asked to stop */
    TL_ERR_INTERNAL,    /* a fault of ours */
    TL_DECLINED,        /* no error: a region's operator leaves the work to its plain subgraph */
} tl_status;

enum { TL_MESSAGE_CAPACITY = 2048 };

typedef struct tl_error {
    char message[TL_MESSAGE_CAPACITY];
} tl_error;

#define TL_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define TL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TL_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TL_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Replaces the message, or adds to its end. What does not fit is cut, and may end inside a UTF-8
 * sequence. */
__attribute__((cold)) void tl_error_set(tl_error *err, const char *format, ...) TL_PRINTF(2, 3);
__attribute__((cold)) void tl_error_append(tl_error *err, const char *format, ...) TL_PRINTF(2, 3);

/* Sets the message and evaluates to `status`: `return tl_fail(err, TL_ERR_RUNTIME, "...")`. A
 * macro, so that compilers and analysers see which status comes back. */
#define tl_fail(err, status, ...) (tl_error_set((err), __VA_ARGS__), (tl_status)(status))
#define tl_fail_memory(err) tl_fail((err), TL_ERR_MEMORY, "out of memory")

/* Returns early on failure, so use it only while nothing is owned. */
#define TL_TRY(expression)                                                                         \
    do {                                                                                           \
        tl_status tl_try_status = (expression);                                                    \
        if (TL_UNLIKELY(tl_try_status != TL_OK)) return tl_try_status;                             \
    } while (0)

#endif
