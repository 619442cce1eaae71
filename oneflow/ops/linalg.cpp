#include <cmath>

#include "oneflow/base/host.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/contraction.api.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/decompositions.api.h"
#include "oneflow/ops/factorizations.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/linalg.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/reduce.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

double EpsilonOf(DType dtype) { return dtype == DType::kFloat64 ? 0x1p-52 : 0x1p-23; }
Tensor DiagonalOf(const Tensor& matrices) { return Diagonal(matrices, 0, -2, -1); }

Tensor IdentityLike(const Tensor& a) {
  return Expand(Eye(a.size(-1), {}, TensorOptions::Like(a)), a.shape());
}

// 1 or -1.
Tensor Parity(const LuFactors& factors) {
  const Tensor& pivots = factors.pivots;
  const Tensor swaps = Sum(Ne(Sub(pivots, 1), Iota(pivots.size(-1), pivots)), Dims{-1});
  return Cast(Sub(1, Remainder(swaps, 2), 2), factors.lu.dtype());
}

Tensor DeterminantOf(const LuFactors& factors) {
  return Mul(Prod(DiagonalOf(factors.lu), -1), Parity(factors));
}

Tensor PermutationOf(const LuFactors& factors) {
  const Tensor places = Unsqueeze(Iota(factors.rows.size(-1), factors.rows), -1);
  return Cast(Eq(places, Unsqueeze(factors.rows, -2)), factors.lu.dtype());
}

Tensor RowsOf(const Tensor& matrices, const Tensor& rows) {
  const Dims shape = BroadcastShapes(matrices.shape(), Joined(rows.shape(), {1}));
  return Gather(Expand(matrices, shape), -2, Expand(Unsqueeze(rows, -1), shape));
}

void RequireRightSide(const Tensor& a, const Tensor& b) {
  RequireMatrices(b);
  Require(b.size(-2) == a.size(-2), "a right side of shape ", b.shape(),
          " does not fit matrices of shape ", a.shape());
}

Tensor SolveFactored(const Tensor& lu, const Tensor& rows, const Tensor& b) {
  return SolveLeft(lu, SolveLeft(lu, RowsOf(b, rows), false, /*unit_diagonal=*/true), true);
}

// A complex system is a real one of twice the size.
std::tuple<Tensor, Tensor> SolveMatrices(const Tensor& a, const Tensor& b, bool check) {
  RequireRightSide(a, b);
  if (IsComplex(a.dtype())) {
    RequireOneDType(a, b);
    const auto stacked = [](const Tensor& z) { return Cat({Real(z), Imag(z)}, -2); };
    const Tensor turned = Cat({Neg(Imag(a)), Real(a)}, -2);
    const auto [x, info] = SolveMatrices(Cat({stacked(a), turned}, -1), stacked(b), check);
    const int64_t size = a.size(-1);
    return {Complex(Narrow(x, -2, 0, size), Narrow(x, -2, size, size)), ClampMax(info, size)};
  }
  const LuFactors factors = FactorLu(a, check);
  return {SolveFactored(factors.lu, factors.rows, b), factors.info};
}

// Replays LAPACK's row swaps.
Tensor RowsFromPivots(const Tensor& pivots) {
  const Tensor others = Sub(Cast(pivots, DType::kInt64), 1);
  const Tensor rows = Clone(Expand(Iota(pivots.size(-1), pivots), pivots.shape()));
  for (int64_t i = 0; i < pivots.size(-1); ++i) {
    Host().check_signals();
    const Tensor own = Narrow(rows, -1, i, 1);
    const Tensor other = Narrow(others, -1, i, 1);
    const Tensor incoming = Gather(rows, -1, other);
    Scatter(rows, -1, other, Clone(own), Dest::InPlace(rows));
    CopyInPlace(own, incoming);
  }
  return rows;
}

struct Tolerances {
  Tolerances(const Tensor& a, const Operand& atol, const Operand& rtol) {
    RequireMatrices(a);
    const TensorOptions wide{DType::kFloat64, a.device()};
    const auto each = [&](const Operand& given) {
      return Expand(given.is_tensor() ? To(Detach(given.tensor()), wide) : Full({}, given, wide),
                    LeadingSizes(a, 2));
    };
    const auto size = static_cast<double>(std::max(a.size(-1), a.size(-2)));
    absolute = each(atol.present() ? atol : 0);
    relative =
        rtol.present() ? each(rtol) : Where(Gt(absolute, 0), 0, each(EpsilonOf(a.dtype()) * size));
  }
  Tensor RankOf(const Tensor& values) const {
    if (values.size(-1) == 0) return Sum(Gt(values, 0), Dims{-1});
    const Tensor least = Maximum(absolute, Mul(relative, Amax(Detach(values), Dims{-1})));
    return Sum(Gt(values, Unsqueeze(least, -1)), Dims{-1});
  }

  Tensor absolute;
  Tensor relative;
};

// The cheapest order of a chain of products, by dynamic programming over its stretches.
class Chain {
 public:
  explicit Chain(TensorList matrices)
      : matrices_(std::move(matrices)), count_(matrices_.ssize()), cuts_(count_ * count_) {
    std::vector<double> costs(cuts_.size(), 0);
    for (int64_t first = count_ - 2; first >= 0; --first) {
      Host().check_signals();
      for (int64_t last = first + 1; last < count_; ++last) {
        double& best = costs[first * count_ + last] = HUGE_VAL;
        for (int64_t cut = first; cut < last; ++cut) {
          const double cost = costs[first * count_ + cut] + costs[(cut + 1) * count_ + last] +
                              Size(first, 0) * Size(cut, 1) * Size(last, 1);
          if (cost >= best) continue;
          best = cost;
          cuts_[first * count_ + last] = cut;
        }
      }
    }
  }
  Tensor Multiply(int64_t first, int64_t last) const {
    if (first == last) return matrices_[first];
    const int64_t cut = cuts_[first * count_ + last];
    return Mm(Multiply(first, cut), Multiply(cut + 1, last));
  }

 private:
  double Size(int64_t matrix, int64_t dim) const {
    return static_cast<double>(matrices_[matrix].size(dim));
  }

  TensorList matrices_;
  int64_t count_;
  std::vector<int64_t> cuts_;
};

bool HoldsVectors(const Tensor& a, const Tensor& b) {
  return b.rank() == 1 || b.shape() == LeadingSizes(a, 1);
}

}  // namespace

Tensor LinalgCross(const Tensor& input, const Tensor& other, int64_t dim) {
  return Cross(input, other, dim);
}

Tensor LinalgVecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  RequireOneDType(x, y);
  return Sum(Mul(Conj(x), y), Dims{dim});
}

Tensor LinalgDiagonal(const Tensor& a, int64_t offset, int64_t dim1, int64_t dim2) {
  return Diagonal(a, offset, dim1, dim2);
}

Tensor LinalgMultiDot(TensorSpan tensors) {
  Require(tensors.size() >= 2 && tensors.size() <= 1024, "expected 2 to 1024 tensors, but got ",
          tensors.size());
  TensorList matrices(tensors.begin(), tensors.end());
  Dims added;
  if (matrices[0].rank() == 1) matrices[0] = Unsqueeze(matrices[0], added.emplace_back() = 0);
  if (matrices.back().rank() == 1)
    matrices.back() = Unsqueeze(matrices.back(), added.emplace_back() = 1);
  for (const Tensor& matrix : matrices)
    Require(matrix.rank() == 2, "expected matrices, but got the shape ", matrix.shape());
  return Squeeze(Chain(matrices).Multiply(0, matrices.ssize() - 1), added);
}

// A singular matrix's gradient is that of a neighbour whose zero pivots are tiny instead.
Tensor LinalgDet(const Tensor& a) {
  RequireSquare(a);
  const LuFactors factors = FactorLu(Detach(a), /*check=*/false);
  Tensor value = DeterminantOf(factors);
  if (!RecordsHistory({a})) return value;
  const Tensor size = Norm(factors.lu, 2, Dims{-2, -1}, /*keepdim=*/true);
  const Tensor tiny = Mul(Where(Eq(size, 0), 1, size), 4 * EpsilonOf(size.dtype()));
  const Tensor zero_pivots = Unsqueeze(Eq(DiagonalOf(factors.lu), 0), -2);
  const Tensor nudge = Where(zero_pivots, Mul(PermutationOf(factors), tiny), 0);
  const Tensor near = DeterminantOf(FactorLu(Add(a, nudge), /*check=*/false));
  return Sub(near, Where(Gt(factors.info, 0), Detach(near), 0));
}

std::tuple<Tensor, Tensor> LinalgSlogdet(const Tensor& a) {
  RequireSquare(a);
  const LuFactors factors = FactorLu(a, /*check=*/false);
  const Tensor pivots = DiagonalOf(factors.lu);
  return {Mul(Prod(Sign(pivots), -1), Parity(factors)), Sum(Log(Abs(pivots)), Dims{-1})};
}

std::tuple<Tensor, Tensor> LinalgInvEx(const Tensor& a, bool check_errors) {
  RequireSquare(a);
  return SolveMatrices(a, IdentityLike(a), check_errors);
}

Tensor LinalgInv(const Tensor& a) { return std::get<0>(LinalgInvEx(a, /*check_errors=*/true)); }

std::tuple<Tensor, Tensor> LinalgSolveEx(const Tensor& a, const Tensor& b, bool left,
                                         bool check_errors) {
  RequireSquare(a);
  if (HoldsVectors(a, b)) {
    Require(left, "with left=False, B must hold matrices, but has shape ", b.shape());
    const auto [x, info] = SolveMatrices(a, Unsqueeze(b, -1), check_errors);
    return {Select(x, -1, 0), info};
  }
  if (left) return SolveMatrices(a, b, check_errors);
  RequireMatrices(b);
  const auto [x, info] = SolveMatrices(Transposed(a), Transposed(b), check_errors);
  return {Transposed(x), info};
}

Tensor LinalgSolve(const Tensor& a, const Tensor& b, bool left) {
  return std::get<0>(LinalgSolveEx(a, b, left, /*check_errors=*/true));
}

Tensor LinalgSolveTriangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                             bool unitriangular) {
  return (left ? SolveLeft : SolveRight)(a, b, upper, unitriangular);
}

std::tuple<Tensor, Tensor, Tensor> LinalgLu(const Tensor& a, bool pivot) {
  Require<kNotImplementedError>(pivot, "there is no LU without pivoting");
  const LuFactors factors = FactorLu(a, /*check=*/false);
  return {PermutationOf(factors), LowerFactor(factors.lu), UpperFactor(factors.lu)};
}

std::tuple<Tensor, Tensor> LinalgLuFactor(const Tensor& a, bool pivot) {
  Require<kNotImplementedError>(pivot, "there is no LU without pivoting");
  const LuFactors factors = FactorLu(a, /*check=*/true);
  return {factors.lu, factors.pivots};
}

Tensor LinalgLuSolve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left,
                     bool adjoint) {
  RequireSquare(lu);
  RequireMatrices(b);
  Require(pivots.dtype() == DType::kInt32 && pivots.shape() == LeadingSizes(lu, 1),
          "expected int32 pivots of shape ", LeadingSizes(lu, 1), ", but got ", pivots.dtype(),
          " of shape ", pivots.shape());
  if (!left) return Transposed(LinalgLuSolve(lu, pivots, Transposed(b), true, !adjoint));
  RequireRightSide(lu, b);
  const Tensor rows = RowsFromPivots(pivots);
  if (!adjoint) return SolveFactored(lu, rows, b);
  const Tensor factors = Transposed(lu);
  const Tensor x = SolveLeft(factors, SolveLeft(factors, b, false), true, /*unit_diagonal=*/true);
  return Scatter(x, -2, Expand(Unsqueeze(rows, -1), x.shape()), x);
}

Tensor LinalgMatrixPower(const Tensor& a, int64_t n) {
  RequireSquare(a);
  Tensor square = n < 0 ? LinalgInv(a) : a;
  Tensor result;
  for (auto bits = static_cast<uint64_t>(n < 0 ? -n : n); bits != 0; bits /= 2) {
    if (bits % 2 == 1) result = result ? Matmul(result, square) : square;
    if (bits > 1) square = Matmul(square, square);
  }
  if (n == 0) return CopyInPlace(Clone(a, MemoryFormat::kContiguous), IdentityLike(a));
  return n == 1 ? Clone(a, MemoryFormat::kContiguous) : result;
}

// Halves each matrix until its norm is at most 1, sums Taylor's series, and squares back.
Tensor LinalgMatrixExp(const Tensor& a) {
  RequireSquare(a);
  Require(IsInexact(a.dtype()), "expected a floating-point tensor, but got ", a.dtype());
  RequireValues(a);
  if (a.numel() == 0) return Clone(a);
  const Tensor wide = Cast(a, PromoteTypes(a.dtype(), DType::kFloat64));
  const Tensor norms = LinalgMatrixNorm(Detach(wide), 1, {-2, -1}, /*keepdim=*/true);
  const Tensor halvings = ClampMin(NanToNum(Ceil(Log2(norms)), 0, 0, 0), 0);
  const Tensor small = Div(wide, Exp2(halvings));
  const Tensor identity = IdentityLike(wide);
  Tensor result = identity;
  for (int order = 18; order > 0; --order)
    result = Add(identity, Matmul(small, result), 1.0 / order);
  for (auto done = Item(MaxOfAll(halvings)).To<int64_t>(); done > 0; --done)
    result = Where(Ge(halvings, done), Matmul(result, result), result);
  return Cast(result, a.dtype());
}

Tensor LinalgMatrixRank(const Tensor& a, const Operand& tol, bool hermitian, const Operand& atol,
                        const Operand& rtol) {
  Require<kTypeError>(!tol.present() || !(atol.present() || rtol.present()),
                      "give either tol, or atol and rtol");
  const Tolerances tolerances(a, tol.present() ? tol : atol, tol.present() ? 0 : rtol);
  return tolerances.RankOf(hermitian ? Abs(LinalgEigvalsh(Detach(a))) : LinalgSvdvals(Detach(a)));
}

Tensor LinalgPinv(const Tensor& a, const Operand& rcond, bool hermitian, const Operand& atol,
                  const Operand& rtol) {
  Require<kTypeError>(!rcond.present() || !(atol.present() || rtol.present()),
                      "give either rcond, or atol and rtol");
  const Tolerances tolerances(a, atol, rcond.present() ? rcond : rtol);
  Tensor matrices = a;
  if (hermitian) {
    RequireSquare(a);
    // Only the lower triangle is read, but the gradient is that of the whole matrix.
    const Tensor lower = Add(Tril(Detach(a)), Transposed(Tril(Detach(a), -1)));
    matrices = RecordsHistory({a}) ? Add(lower, Sub(a, Detach(a))) : lower;
  }
  return PseudoInverse(matrices, tolerances.absolute, tolerances.relative);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> LinalgLstsq(const Tensor& a, const Tensor& b,
                                                       std::optional<double> rcond,
                                                       std::optional<std::string_view> driver) {
  const std::string_view method = driver.value_or("gelsy");
  const bool by_svd = method == "gelsd" || method == "gelss";
  Require(by_svd || method == "gels" || method == "gelsy",
          "driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', but got '", method, "'");
  const Tolerances tolerances(a, {}, rcond ? Operand(*rcond) : Operand());
  const bool vectors = HoldsVectors(a, b);
  const Tensor sides = vectors ? Unsqueeze(b, -1) : b;
  RequireRightSide(a, sides);
  const NoAutocastScope full_precision;
  const Tensor x = Matmul(PseudoInverse(a, tolerances.absolute, tolerances.relative), sides);
  const Tensor values = LinalgSvdvals(Detach(a));
  const Tensor rank = tolerances.RankOf(values);
  const bool has_residuals = method != "gelsy" && a.size(-2) > a.size(-1) &&
                             (!by_svd || Item(All(Eq(rank, a.size(-1)))).To<bool>());
  return {vectors ? Select(x, -1, 0) : x,
          has_residuals ? Sum(Square(Sub(Matmul(a, x), sides)), Dims{-2})
                        : Clone(Narrow(Flatten(x), 0, 0, 0)),
          method == "gels" ? NewEmpty(rank, {0}) : Clone(Expand(rank, LeadingSizes(x, 2))),
          by_svd ? Clone(Expand(values, Joined(LeadingSizes(x, 2), {-1}))) : NewEmpty(a, {0})};
}

Tensor Det(const Tensor& input) { return LinalgDet(input); }
std::tuple<Tensor, Tensor> Slogdet(const Tensor& input) { return LinalgSlogdet(input); }
Tensor Inverse(const Tensor& input) { return LinalgInv(input); }
Tensor Pinverse(const Tensor& input, double rcond) { return LinalgPinv(input, rcond); }
Tensor MatrixPower(const Tensor& input, int64_t n) { return LinalgMatrixPower(input, n); }
Tensor MatrixExp(const Tensor& input) { return LinalgMatrixExp(input); }

Tensor Logdet(const Tensor& input) {
  const auto [sign, size] = LinalgSlogdet(input);
  return Where(Lt(sign, 0), NAN, size);
}

Tensor CholeskySolve(const Tensor& input, const Tensor& input2, bool upper) {
  RequireMatrices(input2);
  const Tensor lower = upper ? Transposed(input2) : input2;
  return SolveLeft(Transposed(lower), SolveLeft(lower, input, false), true);
}

std::tuple<Tensor, Tensor> TriangularSolve(const Tensor& input, const Tensor& a, bool upper,
                                           bool transpose, bool unitriangular) {
  RequireMatrices(a);
  const Tensor x =
      SolveLeft(transpose ? Transposed(a) : a, input, upper != transpose, unitriangular);
  return {x, Clone(Expand(a, Joined(LeadingSizes(x, 2), {-1, -1})))};
}

Tensor CholeskyInverse(const Tensor& input, bool upper) {
  RequireSquare(input);
  RequireAll(Ne(DiagonalOf(input), 0), "the factor has a zero on its diagonal");
  return CholeskySolve(IdentityLike(input), input, upper);
}

}  // namespace oneflow::ops
