#include "frontend/advice.h"

#include <string.h>

#include "base/status.h"

/* The first row with a word that the label holds wins. */
static const struct {
    const char *words[4];
    const char *advice;
} rows[] = {
    {{"prim::PythonOp"},
     "it calls back into Python (@torch.jit.ignore, or an autograd.Function): write it in "
     "TorchScript, or mark it @torch.jit.unused if it never runs"},
    {{"quantize", "fbgemm_", "classes.rnn."},
     "this form of quantization is not supported: compile the float model, or quantize it with "
     "today's torch.ao.quantization"},
    {{"mkldnn", "MKLDNN", "Mkldnn"},
     "mkldnn tensors are not supported: compile the module from before "
     "torch.jit.optimize_for_inference or to_mkldnn"},
    {{"sparse"}, "sparse tensors are not supported: use dense ones (.to_dense())"},
    {{"nested tensor"}, "use a padded tensor and a mask"},
    {{"cuda", "cudnn", "a tensor on "},
     "only the CPU is supported: move the model there with .cpu(), and keep its tensors there"},
    {{"autocast"},
     "autocast is not supported: remove the block, and cast with .to(dtype) where needed"},
    {{"torch.classes."},
     "classes written in C++ are not supported: use tensors and TorchScript classes"},
};

const char *tl_advice_for(const char *label) {
    for (size_t r = 0; r < TL_COUNT_OF(rows); r++)
        for (size_t w = 0; w < TL_COUNT_OF(rows[r].words) && rows[r].words[w]; w++)
            if (strstr(label, rows[r].words[w])) return rows[r].advice;
    return NULL;
}
