/* The process: its environment, its standard streams and its end. */
#ifndef TL_BASE_OS_PROCESS_H
#define TL_BASE_OS_PROCESS_H

#include <stddef.h>
#include <stdint.h>

/* NULL if the variable is unset or empty. */
const char *tl_environment(const char *name);

/* Differs from process to process. It is no secret. */
uint64_t tl_entropy(void);

void tl_write_output(const char *text, size_t length);
void tl_write_warning(const char *message);

/* `function` runs at exit, before the destructors of the libraries that are loaded by now. */
void tl_on_exit(void (*function)(void));

#endif
