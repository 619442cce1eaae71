#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "oneflow/backends/cpu/lapack.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/numeric_attrs.h"

// Matrices are column-major here, as LAPACK wants them and as inference lays the results out.
namespace oneflow::cpu {
namespace {

constexpr ErrorKind kLinAlgError = ErrorKind::kLinAlg;

template <class T>
constexpr auto Pick(auto* for_float, auto* for_double) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

// One matrix of the first input, and its share of each output.
template <class T>
struct Problem {
  template <class Element = T>
  Element* out(size_t output) const {
    return call.out[output].as<Element>() + index * (call.out[output].numel() / count);
  }
  int64_t size() const { return int64_t{rows} * columns; }
  int least() const { return std::min(rows, columns); }
  std::vector<T> Copied() const { return {a, a + size()}; }
  // LAPACK may loop for ever on these, or print a complaint.
  void RequireFinite() const {
    Require<kLinAlgError>(std::all_of(a, a + size(), [](T x) { return std::isfinite(x); }),
                          "matrix ", index, " holds NaN or an infinity");
  }
  void RequireConverged(int info) const {
    Require<kLinAlgError>(info == 0, "the iteration did not converge for matrix ", index);
  }

  const KernelCall& call;
  int64_t count;
  int64_t index;
  const T* a;
  int rows;
  int columns;
  int pitch;
};

template <template <class> class Solver>
void ForEachMatrix(const KernelCall& call) {
  const TensorArg& in = call.in[0];
  const int64_t count = Product({in.shape.begin(), in.shape.end() - 2});
  const auto rows = static_cast<int>(in.shape[in.rank() - 2]);
  const auto columns = static_cast<int>(in.shape.back());
  const Staged a =
      Staged::Input(call.stream, in, in.dtype, Layout::DimLast(in.shape, in.rank() - 2));
  VisitFloatType(in.dtype, [&]<class T>(T) {
    const Solver<T> solver{call};
    const int64_t size = int64_t{rows} * columns;
    ParallelFor(count, GrainFor(16 * size), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        solver({call, count, i, a.as<T>() + i * size, rows, columns, std::max(rows, 1)});
    });
  });
}

// Calls `routine(work, &length)` to ask for the length of its work space, and again to do the work.
template <class T>
void WithWork(const auto& routine) {
  T wanted = 0;
  int length = -1;
  routine(&wanted, &length);
  // A float may have rounded the answer down.
  const double enough = static_cast<double>(wanted) * (1 + 1e-6) + 1;
  Require(enough >= 1 && enough < INT32_MAX, "the matrix is too large to factor");
  length = static_cast<int>(enough);
  std::vector<T> work(length);
  routine(work.data(), &length);
}

template <class T>
void SetIdentity(T* matrix, int64_t rows, int64_t columns) {
  std::fill_n(matrix, rows * columns, 0);
  for (int64_t i = 0; i < std::min(rows, columns); ++i) matrix[i * rows + i] = 1;
}

template <class T>
struct Lu {
  void operator()(const Problem<T>& p) const {
    auto* const pivots = p.template out<int>(1);
    auto* const order = p.template out<int64_t>(2);
    int& info = *p.template out<int>(3) = 0;
    std::copy_n(p.a, p.size(), p.out(0));
    if (p.size() > 0)
      Pick<T>(sgetrf_, dgetrf_)(&p.rows, &p.columns, p.out(0), &p.pitch, pivots, &info);
    std::iota(order, order + p.rows, 0);
    for (int i = 0; i < p.least(); ++i) {
      pivots[i] = std::clamp(pivots[i], i + 1, p.rows);
      std::swap(order[i], order[pivots[i] - 1]);
    }
    Require<kLinAlgError>(info == 0 || !call.attrs.As<FactorAttrs>().check, "matrix ", p.index,
                          " is singular: pivot ", info, " is zero");
  }
  const KernelCall& call;
};

template <class T>
struct Cholesky {
  void operator()(const Problem<T>& p) const {
    T* const l = p.out(0);
    int& info = *p.template out<int>(1) = 0;
    std::copy_n(p.a, p.size(), l);
    if (p.size() > 0) Pick<T>(spotrf_, dpotrf_)("L", &p.rows, l, &p.pitch, &info, 1);
    for (int64_t j = 0; j < p.columns; ++j) {
      std::fill_n(l + j * p.rows, j, 0);
      // OpenBLAS lets a NaN pass.
      if (info == 0 && std::isnan(l[j * p.rows + j])) info = static_cast<int>(j + 1);
    }
    Require<kLinAlgError>(info == 0 || !call.attrs.As<FactorAttrs>().check, "matrix ", p.index,
                          " is not positive definite: its leading minor of order ", info,
                          " is not");
  }
  const KernelCall& call;
};

template <class T>
struct Triangular {
  explicit Triangular(const KernelCall& call) : attrs(call.attrs.As<TriangularAttrs>()) {
    Copy(call.out[0], call.in[1]);
  }
  void operator()(const Problem<T>& p) const {
    Pick<T>(cblas_strsm, cblas_dtrsm)(
        CblasColMajor, CblasLeft, attrs.upper ? CblasUpper : CblasLower, CblasNoTrans,
        attrs.unit_diagonal ? CblasUnit : CblasNonUnit, p.rows,
        static_cast<int>(p.call.out[0].shape.back()), 1, p.a, p.pitch, p.out(0), p.pitch);
  }
  TriangularAttrs attrs;
};

template <class T>
struct Qr {
  void operator()(const Problem<T>& p) const {
    const auto inner = static_cast<int>(call.out[0].shape.back());
    const int reflectors = p.least();
    T* const q = p.out(0);
    if (reflectors == 0) return SetIdentity(q, p.rows, inner);
    std::vector<T> a = p.Copied();
    std::vector<T> tau(reflectors);
    int info = 0;
    WithWork<T>([&](T* work, const int* length) {
      Pick<T>(sgeqrf_, dgeqrf_)(&p.rows, &p.columns, a.data(), &p.pitch, tau.data(), work, length,
                                &info);
    });
    T* r = p.out(1);
    for (int64_t j = 0; j < p.columns; ++j) {
      for (int64_t i = 0; i < inner; ++i) *r++ = i <= j ? a[j * p.rows + i] : 0;
    }
    std::copy_n(a.data(), int64_t{p.rows} * reflectors, q);
    WithWork<T>([&](T* work, const int* length) {
      Pick<T>(sorgqr_, dorgqr_)(&p.rows, &inner, &reflectors, q, &p.pitch, tau.data(), work, length,
                                &info);
    });
  }
  const KernelCall& call;
};

// `job` is "N" for no vectors, "S" for the reduced ones and "A" for all.
template <class T>
void DecomposeSingular(const Problem<T>& p, const char* job, T* s, T* u, T* vh) {
  p.RequireFinite();
  const int vh_rows = *job == 'A' ? p.columns : p.least();
  Require(*job == 'N' || p.least() < 23000, "the matrix is too large to factor");
  std::vector<T> a = p.Copied();
  std::vector<int> integers(8 * int64_t{p.least()});
  int info = 0;
  WithWork<T>([&](T* work, const int* length) {
    Pick<T>(sgesdd_, dgesdd_)(job, &p.rows, &p.columns, a.data(), &p.pitch, s, u, &p.pitch, vh,
                              &vh_rows, work, length, integers.data(), &info, 1);
  });
  p.RequireConverged(info);
}

template <class T>
struct Svd {
  void operator()(const Problem<T>& p) const {
    const auto attrs = call.attrs.As<DecompositionAttrs>();
    if (!attrs.vectors) return DecomposeSingular<T>(p, "N", p.out(0), nullptr, nullptr);
    if (p.size() > 0)
      return DecomposeSingular(p, attrs.complete ? "A" : "S", p.out(0), p.out(1), p.out(2));
    SetIdentity(p.out(1), p.rows, p.rows);
    SetIdentity(p.out(2), p.columns, p.columns);
  }
  const KernelCall& call;
};

template <class T>
struct PseudoInverse {
  explicit PseudoInverse(const KernelCall& call)
      : absolute(Staged::Input(call.stream, call.in[1], DType::kFloat64)),
        relative(Staged::Input(call.stream, call.in[2], DType::kFloat64)) {}
  void operator()(const Problem<T>& p) const {
    const int least = p.least();
    std::vector<T> s(least);
    std::vector<T> u(int64_t{p.rows} * least);
    std::vector<T> vh(int64_t{least} * p.columns);
    DecomposeSingular(p, "S", s.data(), u.data(), vh.data());
    const double cutoff =
        std::max(absolute.as<double>()[p.index], relative.as<double>()[p.index] * s[0]);
    for (int64_t k = 0; k < least; ++k) {
      for (int64_t i = k * p.rows; i < (k + 1) * p.rows; ++i)
        u[i] = s[k] > cutoff ? u[i] / s[k] : 0;
    }
    // The column-major U S^-1 Vh is the row-major pseudo-inverse.
    Pick<T>(cblas_sgemm, cblas_dgemm)(CblasColMajor, CblasNoTrans, CblasNoTrans, p.rows, p.columns,
                                      least, 1, u.data(), p.rows, vh.data(), least, 0, p.out(0),
                                      p.rows);
  }
  Staged absolute;
  Staged relative;
};

template <class T>
struct Eigh {
  void operator()(const Problem<T>& p) const {
    const bool vectors = call.attrs.As<DecompositionAttrs>().vectors;
    Require(!vectors || p.rows < 32000, "the matrix is too large to factor");
    std::vector<T> a = p.Copied();
    for (int64_t j = 0; j < p.columns; ++j) std::fill_n(a.data() + j * p.rows, j, 0);
    Problem<T> lower = p;
    lower.a = a.data();
    lower.RequireFinite();
    const int num_integers = 3 + 5 * p.rows;
    std::vector<int> integers(num_integers);
    int info = 0;
    WithWork<T>([&](T* work, const int* length) {
      Pick<T>(ssyevd_, dsyevd_)(vectors ? "V" : "N", "L", &p.rows, a.data(), &p.pitch, p.out(0),
                                work, length, integers.data(), &num_integers, &info, 1, 1);
    });
    p.RequireConverged(info);
    if (vectors) std::ranges::copy(a, p.out(1));
  }
  const KernelCall& call;
};

template <class T>
struct Eig {
  void operator()(const Problem<T>& p) const {
    p.RequireFinite();
    const bool vectors = call.attrs.As<DecompositionAttrs>().vectors;
    const int64_t n = p.rows;
    std::vector<T> a = p.Copied();
    std::vector<T> real(n);
    std::vector<T> imaginary(n);
    std::vector<T> packed(vectors ? n * n : 1);
    int info = 0;
    WithWork<T>([&](T* work, const int* length) {
      Pick<T>(sgeev_, dgeev_)("N", vectors ? "V" : "N", &p.rows, a.data(), &p.pitch, real.data(),
                              imaginary.data(), nullptr, &p.pitch, packed.data(), &p.pitch, work,
                              length, &info, 1, 1);
    });
    p.RequireConverged(info);
    for (int64_t j = 0; j < n; ++j) {
      p.out(0)[2 * j] = real[j];
      p.out(0)[2 * j + 1] = imaginary[j];
      // Two conjugate vectors share two columns: the first one's real and imaginary part.
      const T* const first = packed.data() + (vectors ? (imaginary[j] < 0 ? j - 1 : j) * n : 0);
      for (int64_t i = 0; vectors && i < n; ++i) {
        T* const pair = p.out(1) + 2 * (i * n + j);
        pair[0] = first[i];
        pair[1] = imaginary[j] == 0 ? 0 : imaginary[j] > 0 ? first[n + i] : -first[n + i];
      }
    }
  }
  const KernelCall& call;
};

const CpuKernel kLu("lu_factor", ForEachMatrix<Lu>);
const CpuKernel kCholesky("cholesky", ForEachMatrix<Cholesky>);
const CpuKernel kTriangular("solve_triangular", ForEachMatrix<Triangular>);
const CpuKernel kQr("qr", ForEachMatrix<Qr>);
const CpuKernel kSvd("svd", ForEachMatrix<Svd>);
const CpuKernel kPseudoInverse("pinv", ForEachMatrix<PseudoInverse>);
const CpuKernel kEigh("eigh", ForEachMatrix<Eigh>);
const CpuKernel kEig("eig", ForEachMatrix<Eig>);

}  // namespace
}  // namespace oneflow::cpu
