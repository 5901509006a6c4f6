/* Special functions of one double. Poles and arguments out of range give what PyTorch's do. */
#ifndef TL_KERNELS_SPECIAL_SPECIAL_H
#define TL_KERNELS_SPECIAL_SPECIAL_H

/* gamma.c */

double tl_log_gamma(double x);
double tl_digamma(double x);
double tl_trigamma(double x);
/* For a whole `order` of 2 or more. */
double tl_polygamma(double x, double order);
/* The sum over k >= 0 of (k + q)^-s. */
double tl_hurwitz_zeta(double s, double q);
/* The regularised incomplete gamma functions P and Q. */
double tl_lower_gamma(double a, double x);
double tl_upper_gamma(double a, double x);

/* normal.c */

double tl_inverse_erf(double y);
/* exp(x^2) erfc(x). */
double tl_scaled_erfc(double x);
double tl_normal_cdf(double x);
double tl_log_normal_cdf(double x);
double tl_normal_quantile(double p);

/* airy.c */

double tl_airy_ai(double x);

#endif
