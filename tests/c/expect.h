/* The checks of the C tests. A failed one names itself and ends the program. */
#ifndef TL_TESTS_EXPECT_H
#define TL_TESTS_EXPECT_H

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);                   \
        exit(1);                                                                                   \
    } while (0)

#endif
