/* What stands in for an unsupported node in a program that was compiled with strict=False. */
#ifndef TL_OPS_LANGUAGE_UNSUPPORTED_H
#define TL_OPS_LANGUAGE_UNSUPPORTED_H

#define TL_UNSUPPORTED_OPERATOR "tl::unsupported"

/* Its message has the node's label between these two. */
#define TL_REACHED_BEFORE_LABEL "the call reached "
#define TL_REACHED_AFTER_LABEL ", which tvmlite does not support"

#endif
