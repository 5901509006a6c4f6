/* What to do instead, for the parts of PyTorch that we refuse. */
#ifndef TL_FRONTEND_ADVICE_H
#define TL_FRONTEND_ADVICE_H

/* Static text, chosen by words in the name of an operator or a class, or in a label such as "a
 * sparse tensor". NULL if we have none. */
const char *tl_advice_for(const char *label);

#endif
