/* Each file in kernels/simd/ is compiled once per instruction set and exports a table of kernels.
 *
 *   kernels/foo.h:       typedef struct tl_foo_kernels { ... } tl_foo_kernels;
 *                        TL_DECLARE_KERNELS(tl_foo_kernels, tl_foo)
 *   kernels/simd/foo.c:  const tl_foo_kernels TL_FOR_THIS_ISA(tl_foo) = { ... };
 *   a caller:            tl_foo()->kernel(...);
 */
#ifndef TL_KERNELS_ISA_H
#define TL_KERNELS_ISA_H

#include "base/cpu.h"

#define TL_ISA_EXTERN(isa, type, table) extern const type table##_##isa;
#define TL_ISA_ADDRESS(isa, table) &table##_##isa,
#define TL_DECLARE_KERNELS(type, table)                                                            \
    TL_ISAS(TL_ISA_EXTERN, type, table)                                                            \
    static inline const type *table(void) {                                                        \
        static const type *const by_isa[] = {TL_ISAS(TL_ISA_ADDRESS, table)};                      \
        return by_isa[tl_active_isa];                                                              \
    }

/* The same for a file named integer_*.c, which is also compiled with dot-product instructions. */
#define TL_DOT_EXTERN(isa, type, table) extern const type table##_##isa##_dot;
#define TL_DOT_ADDRESS(isa, table) [TL_ISA_COUNT + TL_ISA_##isa] = &table##_##isa##_dot,
#define TL_DECLARE_INTEGER_KERNELS(type, table)                                                    \
    TL_ISAS(TL_ISA_EXTERN, type, table)                                                            \
    TL_NATIVE_ISAS(TL_DOT_EXTERN, type, table)                                                     \
    static inline const type *table(void) {                                                        \
        static const type *const by_isa[2 * TL_ISA_COUNT] = {                                      \
            TL_ISAS(TL_ISA_ADDRESS, table) TL_NATIVE_ISAS(TL_DOT_ADDRESS, table)};                 \
        return by_isa[tl_active_isa + (tl_uses_dot_products ? TL_ISA_COUNT : 0)];                  \
    }

/* The build defines TL_THIS_ISA as the set's name. */
#define TL_PASTE_ISA(name, isa) name##_##isa
#define TL_EXPAND_ISA(name, isa) TL_PASTE_ISA(name, isa)
#define TL_FOR_THIS_ISA(name) TL_EXPAND_ISA(name, TL_THIS_ISA)

#endif
