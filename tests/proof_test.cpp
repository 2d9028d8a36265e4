// What the host proves of a kernel, and so costs nothing. That the rest is checked or cleared is
// tested in tests/kernels.
#include <gmock/gmock.h>

#include <map>
#include <string>

#include "compiler/check/check.hpp"
#include "compiler/parse/parser.hpp"
#include "io/file.hpp"
#include "ops/kernel/audit.hpp"

namespace sporkle::testing {
namespace {

namespace ir = compiler::ir;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

// What is left to the device: "guard" for each check, and the arrays that need values first.
class Leftovers final : public ir::Executor {
 public:
  /// `sizes` has the integers by name, and `otherwise` is each other extent.
  Leftovers(const std::string& text, const std::map<std::string, int>& sizes, int otherwise)
      : file_(compiler::parse(compiler::Source("test", text))),
        program_(compiler::check(file_, *compiler::kernels_of(file_).front(), {}, true)),
        scalars_(*program_) {
    for (const ir::Variable& variable : program_->variables) {
      if (variable.argument.empty()) continue;
      const auto given = sizes.find(variable.name);
      scalars_.set(variable, {.integer = given != sizes.end() ? given->second : otherwise});
    }
    ir::interpret(*program_, scalars_, *this);
  }

  [[nodiscard]] std::vector<std::string> list() const {
    const compiler::Variant variant = audit_.applied_to({});
    std::vector<std::string> left(variant.guards.size() + (variant.is_checked ? 1 : 0), "guard");
    for (const ir::Array& array : program_->arrays) {
      if (array.storage != ir::Array::Storage::argument && audit_.is_exposed(array))
        left.push_back(array.name);
    }
    for (const ir::Argument& argument : program_->arguments) {
      if (argument.intent == Intent::out && !audit_.is_overwritten(*argument.array))
        left.push_back(argument.name);
    }
    return left;
  }

  void launch(const ir::Launch& launch, std::int64_t /*iterations*/) override {
    audit_.add(proofs_.of(*program_, launch, scalars_));
  }
  ir::Number fetch(const ir::Variable& /*resident*/, compiler::Location /*at*/) override {
    return {};
  }
  void reserve(const ir::Array& scratch, std::int64_t /*elements*/) override {
    audit_.forget(scratch);
  }

 private:
  compiler::syntax::File file_;
  std::shared_ptr<const ir::Program> program_;
  ir::Scalars scalars_;
  kernel::Proofs proofs_;
  kernel::Audit audit_;
};

std::vector<std::string> left_of_example(const std::string& name,
                                         const std::map<std::string, int>& sizes = {}) {
  const std::string text =
      io::read_bytes(SPORKLE_SOURCE_DIR "/examples/kernels/" + name + ".f90", kMiB);
  return Leftovers(text, sizes, 301).list();
}

std::vector<std::string> left_of(const std::string& body) {
  return Leftovers(
             "subroutine k(n, x, y)\ninteger, intent(in) :: n; real, intent(in) :: x(n, n)\n"
             "real, intent(out) :: y(n, n); integer :: i, j, m\n" +
                 body + "\nend",
             {}, 100)
      .list();
}

TEST(Proof, LeavesTheExamplesWithoutGuards) {
  EXPECT_THAT(left_of_example("saxpy"), IsEmpty());
  EXPECT_THAT(left_of_example("dot"), IsEmpty());
  EXPECT_THAT(left_of_example("heat"), IsEmpty());
  EXPECT_THAT(left_of_example("histogram", {{"size(values,1)", 100'000}, {"size(counts,1)", 256}}),
              IsEmpty());
  EXPECT_THAT(left_of_example("im2col", {{"taps", 3}, {"size(columns,1)", 9 * 301}}), IsEmpty());
  EXPECT_THAT(left_of_example("gemm"), UnorderedElementsAre("a_tile", "b_tile"));
  EXPECT_THAT(left_of_example("conv2d", {{"size(w,1)", 3}, {"size(w,2)", 3}}),
              ElementsAre("patch"));
}

TEST(Proof, LeavesOnlyWhatDependsOnData) {
  // A row whose bounds are in range tests only its columns, and any other row all three subscripts.
  EXPECT_THAT(left_of_example("spmv", {{"size(y,1)", 300}}),
              ElementsAre("guard", "guard", "guard", "guard", "y"));
}

TEST(Proof, FollowsEdgesClampsAndInnerLoops) {
  for (const std::string iteration :
       {"y(i, j) = x(max(i - 1, 1), min(j + 1, n))",
        "y(i, j) = x(modulo(i - 2, n) + 1, mod(j, n) + 1)",
        "y(i, j) = merge(x(i - 1, j), 0.0, i /= 1)",
        "if (i==1 .or. i==n) then; y(i, j) = 0; else; y(i, j) = x(i-1, j) + x(i+1, j); endif",
        "m = i + 1; if (m > n) m = 1; y(i, j) = x(m, j)",
        "y(j, i) = 0; do m = i, n; y(j, i) = y(j, i) + x(m - i + 1, j); end do",
        "y(n + 1 - i, j) = dot_product(x(i, :), x(:, j))"}) {
    EXPECT_THAT(left_of("do concurrent (i = 1:n, j = 1:n)\n" + iteration + "\nend do"), IsEmpty())
        << iteration;
  }
}

TEST(Proof, SeesThatThreadsUpdateTheirOwnElements) {
  for (const std::string body : {"i = global_index(); if (i <= n) y(i) = y(i) + 1",
                                 "do i = global_index(), n, 256; y(i) = y(i) + 1; end do"}) {
    const std::string text =
        "!@kernel(local_size=64, groups=4)\nsubroutine k(n, y)\nuse sporkle_kernel\n"
        "integer, intent(in) :: n; real, intent(inout) :: y(n); integer :: i\n" +
        body + "\nend";
    EXPECT_THAT(Leftovers(text, {}, 1000).list(), IsEmpty()) << body;
  }
}

TEST(Proof, SeesThatAStencilInPlaceKeepsItsColoursApart) {
  const std::string update = "\ny(i, j) = y(i - 1, j) + y(i + 1, j) + y(i, j - 1) + y(i, j + 1)\n";
  for (const std::string& loop :
       {"do concurrent (i = 2:n-1, j = 2:n-1, mod(i + j, 2) == 0)" + update,
        "do concurrent (i = 2:n-1, j = 2:n-1, modulo(i + j, 2) /= 0)" + update,
        "do concurrent (i = 2:n-1:2, j = 3:n-1:2)" + update,
        "do concurrent (j = 2:n-1)\ndo i = 2 + iand(j, 1), n - 1, 2" + update + "end do\n",
        "do concurrent (m = 1:n/2-1, j = 2:n-1)\ni = 2*m + mod(j, 2)" + update}) {
    EXPECT_THAT(left_of("y = x\n" + loop + "end do"), IsEmpty()) << loop;
  }
}

TEST(Proof, SeesThatEliminationKeepsItsRowsApart) {
  EXPECT_THAT(left_of("y = x\ndo m = 1, n\ndo concurrent (i = m+1:n, j = m+1:n)\n"
                      "y(i, j) = y(i, j) - y(i, m)*y(m, j)\nend do\nend do"),
              IsEmpty());
}

TEST(Proof, SeesThatBarriersKeepThreadsApart) {
  for (const std::string body :
       {"y(t, g) = part(65 - t)", "y(t, g) = 1; call barrier(); part(t) = y(65 - t, g)",
        "do s = 1, 6; if (t <= 64/2/s .and. t + 64/2/s <= 64) part(t) = part(t + 64/2/s); "
        "call barrier(); end do; y(t, g) = part(1)",
        "s = 32; do while (s > 0 .and. s <= 32); if (t <= s) part(t) = part(t) + part(t + s); "
        "call barrier(); s = s/2; end do; y(t, g) = part(1)",
        "do s = 1, n; v = part(max(t - 1, 1)); call barrier(); part(t) = v; call barrier(); end "
        "do"}) {
    const std::string text =
        "!@kernel(local_size=64, groups=n)\nsubroutine k(n, y)\nuse sporkle_kernel\n"
        "integer, intent(in) :: n; real, intent(inout) :: y(64, n); integer :: t, g, s\n"
        "real :: part(64), v\n!@shared part\nt = thread_index(); g = group_index()\n"
        "part(t) = y(t, g); call barrier()\n" +
        body + "\nend";
    EXPECT_THAT(Leftovers(text, {{"n", 5}, {"size(y,2)", 5}}, 64).list(), IsEmpty()) << body;
  }
}

TEST(Proof, AddsUpAnOutputsParts) {
  const std::string most = "y(2:n-1, 2:n-1) = 1; y(1, :) = 0; y(n, :) = 0; y(:, 1) = 0";
  EXPECT_THAT(left_of(most), ElementsAre("y"));
  EXPECT_THAT(left_of(most + "; y(:, n) = 0"), IsEmpty());
}

}  // namespace
}  // namespace sporkle::testing
