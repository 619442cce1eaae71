#include "oneflow/dispatch/numeric_attrs.h"
#include "oneflow/ops/arrange.api.h"
#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/autocast.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/decompositions.api.h"
#include "oneflow/ops/factorizations.h"
#include "oneflow/ops/linalg.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// What the inference of each decomposition starts from.
struct Shapes {
  explicit Shapes(InferContext& context) : context(context), a(context.inputs[0]) {
    RequireFactorable(a);
    rows = a.size(-2);
    columns = a.size(-1);
    least = std::min(rows, columns);
  }
  void Output(const Dims& sizes) const {
    context.Output(Joined(LeadingSizes(a, 2), sizes), a.dtype());
  }
  void Matrices(int64_t height, int64_t width) const {
    const Dims shape = Joined(LeadingSizes(a, 2), {height, width});
    context.Output(shape, ColumnMajorStrides(shape), a.dtype());
  }
  DecompositionAttrs attrs() const { return context.attrs.As<DecompositionAttrs>(); }

  InferContext& context;
  const Tensor& a;
  int64_t rows;
  int64_t columns;
  int64_t least;
};

Tensor GradOrZeros(const GradContext& context, size_t output) {
  return context.grad(output) ? context.grad(output) : ZerosLike(context.output(output));
}

Tensor Skew(const Tensor& x) { return Sub(x, Transposed(x)); }
Tensor MirroredLower(const Tensor& x) { return Add(Tril(x), Transposed(Tril(x, -1))); }

// values[j] - values[i] at (i, j), and 1 on the diagonal.
Tensor Gaps(const Tensor& values) {
  const Tensor ones = Eye(values.size(-1), {}, TensorOptions::Like(values));
  return Add(Sub(Unsqueeze(values, -2), Unsqueeze(values, -1)), ones);
}

const OpExpr kCholesky{
    .name = "cholesky",
    .infer =
        [](InferContext& context) {
          const Shapes shapes(context);
          RequireSquare(shapes.a);
          shapes.Matrices(shapes.rows, shapes.rows);
          context.Output(LeadingSizes(shapes.a, 2), DType::kInt32);
        },
    .grad =
        [](GradContext& context) {
          const NoAutocastScope full_precision;
          const Tensor l = context.output();
          const Tensor middle = Mul(MirroredLower(Matmul(Transposed(l), context.grad())), 0.5);
          context.Set(0, SolveRight(l, SolveLeft(Transposed(l), middle, true), false));
        },
    .saves = {SaveOutput()},
};

// The columns of a wide matrix beyond the square are Q times those of R.
void QrGrad(GradContext& context) {
  const NoAutocastScope full_precision;
  const Tensor q = context.output(0);
  const Tensor r = context.output(1);
  const int64_t size = r.size(-2);
  Require(size <= r.size(-1),
          "a complete Q of a tall matrix has no derivative. Use mode='reduced'");
  const auto square = [&](const Tensor& x) { return Narrow(x, -1, 0, size); };
  const auto rest = [&](const Tensor& x) { return Slice(x, -1, size, INT64_MAX); };
  const Tensor of_r = GradOrZeros(context, 1);
  const Tensor of_q =
      Add(GradOrZeros(context, 0), Matmul(q, Matmul(rest(r), Transposed(rest(of_r)))));
  const Tensor middle =
      MirroredLower(Sub(Matmul(square(r), Transposed(square(of_r))), Matmul(Transposed(of_q), q)));
  context.Set(0, Cat({SolveRight(Transposed(square(r)), Add(of_q, Matmul(q, middle)), false),
                      Matmul(q, rest(of_r))},
                     -1));
}

const OpExpr kQr{
    .name = "qr",
    .infer =
        [](InferContext& context) {
          const Shapes shapes(context);
          const int64_t inner = shapes.attrs().complete ? shapes.rows : shapes.least;
          shapes.Matrices(shapes.rows, inner);
          shapes.Matrices(inner, shapes.columns);
        },
    .grad = QrGrad,
    .saves = {SaveOutput(0) | SaveOutput(1)},
};

// The term for the left vectors. With the two sides swapped, it is the transposed term for the
// right.
Tensor SingularVectorTerm(const Tensor& u, const Tensor& s, const Tensor& v, const Tensor& of_u) {
  const Tensor inside = Matmul(Transposed(u), of_u);
  const Tensor scales = Unsqueeze(s, -2);
  Tensor left = Matmul(u, Mul(Div(Skew(inside), Gaps(Square(s))), scales));
  if (u.size(-2) > u.size(-1)) left = Add(left, Div(Sub(of_u, Matmul(u, inside)), scales));
  return Matmul(left, Transposed(v));
}

void SvdGrad(GradContext& context) {
  const NoAutocastScope full_precision;
  const Tensor s = context.output(0);
  const auto reduced = [&](const Tensor& x) { return Narrow(x, -1, 0, s.size(-1)); };
  const Tensor u = reduced(context.output(1));
  const Tensor v = reduced(Transposed(context.output(2)));
  Tensor total = Matmul(Mul(u, Unsqueeze(GradOrZeros(context, 0), -2)), Transposed(v));
  if (context.grad(1)) total = Add(total, SingularVectorTerm(u, s, v, reduced(context.grad(1))));
  if (context.grad(2)) {
    total =
        Add(total, Transposed(SingularVectorTerm(v, s, u, reduced(Transposed(context.grad(2))))));
  }
  context.Set(0, total);
}

const OpExpr kSvd{
    .name = "svd",
    .infer =
        [](InferContext& context) {
          const Shapes shapes(context);
          shapes.Output({shapes.least});
          if (!shapes.attrs().vectors) return;
          const bool complete = shapes.attrs().complete;
          shapes.Matrices(shapes.rows, complete ? shapes.rows : shapes.least);
          shapes.Matrices(complete ? shapes.columns : shapes.least, shapes.columns);
        },
    .grad = SvdGrad,
    .saves = {SaveOutput(0) | SaveOutput(1) | SaveOutput(2)},
};

const OpExpr kEigh{
    .name = "eigh",
    .infer =
        [](InferContext& context) {
          const Shapes shapes(context);
          RequireSquare(shapes.a);
          shapes.Output({shapes.rows});
          if (shapes.attrs().vectors) shapes.Matrices(shapes.rows, shapes.rows);
        },
    .grad =
        [](GradContext& context) {
          const NoAutocastScope full_precision;
          const Tensor v = context.output(1);
          Tensor middle = DiagEmbed(GradOrZeros(context, 0));
          if (context.grad(1)) {
            const Tensor turn = Skew(Matmul(Transposed(v), context.grad(1)));
            middle = Add(middle, Div(turn, Gaps(context.output(0))), 0.5);
          }
          context.Set(0, Matmul(Matmul(v, middle), Transposed(v)));
        },
    .saves = {SaveOutput(0) | SaveOutput(1)},
};

// The loss is taken not to depend on the vectors' phases, which are arbitrary.
void EigGrad(GradContext& context) {
  const Tensor v = FromPairs(context.output(1));
  const Tensor vh = Adjoint(v);
  Tensor middle = DiagEmbed(FromPairs(GradOrZeros(context, 0)));
  if (context.grad(1)) {
    const Tensor inside = Matmul(vh, FromPairs(context.grad(1)));
    const Tensor stretch = Unsqueeze(Real(Diagonal(inside, 0, -2, -1)), -2);
    const Tensor turn = Sub(inside, Matmul(vh, Mul(v, stretch)));
    middle = Add(middle,
                 Div(Add(Tril(turn, -1), Triu(turn, 1)), Conj(Gaps(FromPairs(context.output(0))))));
  }
  context.Set(0, Real(LinalgSolve(vh, Matmul(middle, vh))));
}

const OpExpr kEig{
    .name = "eig",
    .infer =
        [](InferContext& context) {
          const Shapes shapes(context);
          RequireSquare(shapes.a);
          shapes.Output({shapes.rows, 2});
          if (shapes.attrs().vectors) shapes.Output({shapes.rows, shapes.rows, 2});
        },
    .grad = EigGrad,
    .saves = {SaveOutput(0) | SaveOutput(1)},
};

// A gradient needs the vectors, even if the caller does not.
TensorList Decompose(const OpExpr& op, const Tensor& a, bool vectors, bool complete = false) {
  return ApplyOnHost(op, {Autocast(a, AutocastPolicy::kFloat32)},
                     Attrs(DecompositionAttrs{vectors || RecordsHistory({a}), complete}));
}

TensorList DecomposeSymmetric(const Tensor& a, std::string_view uplo, bool vectors) {
  RequireSquare(a);
  const bool upper = uplo == "U" || uplo == "u";
  Require(upper || uplo == "L" || uplo == "l", "UPLO must be 'L' or 'U', but got '", uplo, "'");
  return Decompose(kEigh, upper ? Transposed(a) : a, vectors);
}

}  // namespace

std::tuple<Tensor, Tensor> LinalgCholeskyEx(const Tensor& a, bool upper, bool check_errors) {
  RequireSquare(a);
  const Tensor matrices = Autocast(upper ? Transposed(a) : a, AutocastPolicy::kFloat32);
  const TensorList parts = ApplyOnHost(kCholesky, {matrices}, Attrs(FactorAttrs{check_errors}));
  return {upper ? Transposed(parts[0]) : parts[0], parts[1]};
}

Tensor LinalgCholesky(const Tensor& a, bool upper) {
  return std::get<0>(LinalgCholeskyEx(a, upper, /*check_errors=*/true));
}

std::tuple<Tensor, Tensor> LinalgQr(const Tensor& a, std::string_view mode) {
  Require(mode == "reduced" || mode == "complete" || mode == "r",
          "mode must be 'reduced', 'complete' or 'r', but got '", mode, "'");
  const TensorList parts = Decompose(kQr, a, true, mode == "complete");
  return {mode == "r" ? NewEmpty(parts[0], {0}) : parts[0], parts[1]};
}

std::tuple<Tensor, Tensor, Tensor> LinalgSvd(const Tensor& a, bool full_matrices,
                                             std::optional<std::string_view> /*driver*/) {
  const TensorList parts = Decompose(kSvd, a, true, full_matrices);
  return {parts[1], parts[0], parts[2]};
}

Tensor LinalgSvdvals(const Tensor& a, std::optional<std::string_view> /*driver*/) {
  return Decompose(kSvd, a, false)[0];
}

std::tuple<Tensor, Tensor, Tensor> Svd(const Tensor& input, bool some, bool compute_uv) {
  if (compute_uv) {
    const auto [u, s, vh] = LinalgSvd(input, !some);
    return {u, s, Transposed(vh)};
  }
  const Tensor s = LinalgSvdvals(input);
  const auto zeros = [&](int64_t size) {
    return NewZeros(s, Joined(LeadingSizes(s, 1), {size, size}));
  };
  return {zeros(input.size(-2)), s, zeros(input.size(-1))};
}

std::tuple<Tensor, Tensor> LinalgEigh(const Tensor& a, std::string_view uplo) {
  const TensorList parts = DecomposeSymmetric(a, uplo, true);
  return {parts[0], parts[1]};
}

Tensor LinalgEigvalsh(const Tensor& a, std::string_view uplo) {
  return DecomposeSymmetric(a, uplo, false)[0];
}

std::tuple<Tensor, Tensor> LinalgEig(const Tensor& a) {
  const TensorList parts = Decompose(kEig, a, true);
  return {FromPairs(parts[0]), FromPairs(parts[1])};
}

Tensor LinalgEigvals(const Tensor& a) { return FromPairs(Decompose(kEig, a, false)[0]); }

}  // namespace oneflow::ops
