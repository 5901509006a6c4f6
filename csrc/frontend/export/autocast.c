/* The casts of PyTorch's autocast on a CPU, which an exported graph leaves out. */
#include "frontend/export/importer.h"

/* These run in the region's dtype, or in the widest of their operands', or call such operators. In
 * each case that is the dtype of the result, which the graph records. */
static const char cast_like_result[] =
    "_addmm_activation _convolution _native_multi_head_attention addbmm addmm baddbmm bmm cat "
    "chain_matmul concat concatenate conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d "
    "conv_transpose3d cross_entropy_loss einsum index_copy inner linalg_matmul linalg_matrix_power "
    "linalg_multi_dot linalg_vecdot linear matmul matrix_power mm nll_loss_nd pad prelu "
    "scaled_dot_product_attention stack tensordot";

static const char cast_to_float32[] =
    "_lu_with_info adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy "
    "binary_cross_entropy_with_logits cdist cholesky qr cholesky_inverse cholesky_solve cosine_embedding_loss "
    "ctc_loss fake_quantize_per_tensor_affine fft_fft fft_fft2 fft_fftn fft_hfft fft_ifft fft_ifft2 "
    "fft_ifftn fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn "
    "fractional_max_pool2d fractional_max_pool3d geqrf grid_sampler grid_sampler_2d grid_sampler_3d "
    "hinge_embedding_loss huber_loss inverse kl_div l1_loss linalg_cholesky linalg_cholesky_ex "
    "linalg_cond linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh linalg_householder_product "
    "linalg_inv linalg_inv_ex linalg_lstsq linalg_matrix_rank linalg_qr linalg_solve linalg_svd "
    "linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve margin_ranking_loss max_pool3d "
    "max_unpool2d max_unpool3d mse_loss multi_margin_loss multilabel_margin_loss nanquantile "
    "nll_loss nll_loss2d orgqr ormqr pinverse poisson_nll_loss polar prod quantile reflection_pad1d "
    "reflection_pad2d replication_pad1d replication_pad2d replication_pad3d smooth_l1_loss "
    "soft_margin_loss stft svd trace triangular_solve triplet_margin_loss view_as_complex";

/* These cast for some of their inner steps and not for others. */
static const char cast_inside[] = "_transformer_encoder_layer_fwd gru gru_cell lstm lstm_cell "
                                  "rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell";

static bool is_eligible(int dtype) {
    return dtype == TL_FLOAT32 || dtype == TL_FLOAT16 || dtype == TL_BFLOAT16;
}

void tl_enter_autocast(tl_importer *in, const tl_json *node) {
    enum { DEVICE, DTYPE, ENABLED };
    tl_autocast *outer = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, tl_autocast, 1));
    if (outer) *outer = in->autocast;
    in->autocast.outer = outer;
    const tl_json *enabled = tl_json_get(tl_argument_at(node, ENABLED), "as_bool");
    bool is_enabled = !enabled || tl_json_is_true(enabled);
    if (tl_text_is(tl_json_text(tl_json_get(tl_argument_at(node, DEVICE), "as_string")), "cpu"))
        in->autocast.casts = is_enabled;
    in->autocast.checks |= is_enabled;
}

void tl_leave_autocast(tl_importer *in) {
    if (in->autocast.outer) in->autocast = *in->autocast.outer;
}

bool tl_choose_autocast(tl_importer *in, const tl_json *node, const char *name) {
    if (!in->autocast.casts || !name) return true;
    const tl_json *result = tl_json_item(tl_json_get(node, "outputs"), 0);
    int result_type = tl_recorded_dtype(in, tl_argument_name(result));
    if (tl_is_listed(name, cast_to_float32)) in->autocast.operand_type = TL_FLOAT32;
    else if (tl_is_listed(name, cast_like_result) && is_eligible(result_type))
        in->autocast.operand_type = result_type;
    return !tl_is_listed(name, cast_inside);
}

tl_var *tl_autocast_operand(tl_importer *in, tl_var *tensor, const char *name) {
    int wanted = in->autocast.operand_type;
    if (wanted == TL_NO_DTYPE) return tensor;
    int dtype = tl_recorded_dtype(in, name);
    if (dtype == wanted || !is_eligible(dtype)) return tensor;
    return tl_import_cast(in, tensor, tl_build_int(&in->builder, wanted));
}

void tl_check_autocast_result(tl_importer *in, const tl_json *output) {
    int dtype = in->autocast.checks ? tl_recorded_dtype(in, tl_argument_name(output)) : TL_NO_DTYPE;
    if (dtype != TL_NO_DTYPE)
        TL_BUILD(&in->builder, "tl::check_autocast", NULL, tl_import_argument(in, output),
                 tl_build_int(&in->builder, dtype));
}
