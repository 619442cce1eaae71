#pragma once

#include <cstddef>

// The LAPACK routines in OpenBLAS, which Debian ships no header for. They follow Fortran's
// convention: all by address, and the length of each text last.
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define ONEFLOW_LAPACK_ROUTINES(T, p)                                                             \
  void p##getrf_(const int* m, const int* n, T* a, const int* lda, int* pivots, int* info);       \
  void p##potrf_(const char* uplo, const int* n, T* a, const int* lda, int* info, size_t);        \
  void p##geqrf_(const int* m, const int* n, T* a, const int* lda, T* tau, T* work,               \
                 const int* lwork, int* info);                                                    \
  void p##orgqr_(const int* m, const int* n, const int* k, T* a, const int* lda, const T* tau,    \
                 T* work, const int* lwork, int* info);                                           \
  void p##gesdd_(const char* job, const int* m, const int* n, T* a, const int* lda, T* s, T* u,   \
                 const int* ldu, T* vt, const int* ldvt, T* work, const int* lwork, int* iwork,   \
                 int* info, size_t);                                                              \
  void p##syevd_(const char* job, const char* uplo, const int* n, T* a, const int* lda, T* w,     \
                 T* work, const int* lwork, int* iwork, const int* liwork, int* info, size_t,     \
                 size_t);                                                                         \
  void p##geev_(const char* left, const char* right, const int* n, T* a, const int* lda, T* wr,   \
                T* wi, T* vl, const int* ldvl, T* vr, const int* ldvr, T* work, const int* lwork, \
                int* info, size_t, size_t);

extern "C" {
ONEFLOW_LAPACK_ROUTINES(float, s)
ONEFLOW_LAPACK_ROUTINES(double, d)
}
// NOLINTEND(bugprone-macro-parentheses)
#undef ONEFLOW_LAPACK_ROUTINES
