#include "passes/pass.h"

const tl_pass *const tl_fusion_passes[] = {NULL};
