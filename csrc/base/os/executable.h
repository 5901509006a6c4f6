/* Memory for machine code. No page of it is ever writable and executable at once. */
#ifndef TL_BASE_OS_EXECUTABLE_H
#define TL_BASE_OS_EXECUTABLE_H

#include <stdbool.h>
#include <stddef.h>

/* A copy of the code that can be run and not written; NULL if the system gives none. */
void *tl_make_executable(const void *code, size_t bytes);
void tl_free_executable(void *code, size_t bytes);
/* False once the system has refused as a matter of policy. */
bool tl_may_make_executable(void);

#endif
