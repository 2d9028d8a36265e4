// The checker's state. Each group of its functions has a file of its own.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/check/builder.hpp"
#include "compiler/check/scope.hpp"

namespace sporkle::compiler {

class Checker : Pinned {
 public:
  Checker(const syntax::File& file, ir::Program& program)
      : file_(file), program_(program), build_(program) {}

  // kernel.cpp
  void check_kernel(const syntax::Procedure& kernel, const std::set<std::string>& scalars);

 private:
  using Expression = syntax::Expression;
  using Expr = ir::Expr;
  /// By dummy. One that was left out is null.
  using Actuals = std::vector<const Expression*>;
  /// Gives a dummy its value, or nothing if the declaration is not a dummy's.
  using Binder = std::function<std::optional<Value>(const syntax::Declaration&)>;

  struct Progression {
    Expr first;
    Expr step;
    Expr count;  ///< Never negative.
  };

  /// What `exit`, `cycle` and `return` may leave.
  struct Construct {
    std::string name;
    int exit;
    int cycle = 0;  ///< Only a loop has one.
    bool is_concurrent = false;
  };

  /// Makes a new scope the current one for as long as it exists.
  class Inside : Pinned {
   public:
    Inside(Checker& checker, const Scope* host)
        : scope_(host), current_(checker.scope_), outer_(std::exchange(current_, &scope_)) {}
    ~Inside() { current_ = outer_; }

   private:
    Scope scope_;
    Scope*& current_;
    Scope* outer_;
  };

  // kernel.cpp
  Value bind_argument(const syntax::Declaration& dummy);
  void check_elemental(const Callee& kernel, const std::set<std::string>& scalars);
  void check_cooperative(const syntax::Procedure& kernel, const std::vector<Expression>& groups);
  void read_local_size(const syntax::Procedure& kernel);
  void settle_arguments(const syntax::Procedure& kernel);

  // modules.cpp
  Callee enter_file(const syntax::Procedure& kernel);
  void define_builtin_modules();
  void define_module(const syntax::Module& module);
  void import_names(const syntax::Use& use);

  // declarations.cpp
  static ir::Type kind_of(syntax::TypeName::Base base, const Expr& kind, Location at);
  ir::Type type_of(const syntax::TypeName& name);
  /// An extent is null where the shape is assumed.
  Value shape_of(const syntax::Declaration& declaration);
  Value parameter(const syntax::Declaration& declaration);
  Value local(const syntax::Declaration& declaration, bool is_shared);
  Value table(const std::string& name, const Value& shape, const Value& values, Location at);
  void declare_procedures(const std::vector<syntax::Procedure>& procedures);
  void declare_dummies(const syntax::Specification& specification, const Binder& binder);
  void declare_locals(const syntax::Specification& specification);

  // expressions.cpp
  Value value_of(const Expression& expression);
  Expr scalar_of(const Expression& expression, std::string_view role);
  Expr integer_of(const Expression& expression, std::string_view role);
  Expr condition_of(const Expression& expression);
  std::int64_t constant_of(const Expression& expression, std::string_view role);
  Value variable_of(const Expression& expression);
  Expr literal(const Expression& expression);
  Value operation(const Expression& expression);
  Value reference(const Expression& expression);
  Expr arithmetic(const Expression& operation, const Expr& left, const Expr& right);

  // arrays.cpp
  Progression progression(const Expr& first, const Expr& last, const Expression& step);
  Value subscripted(const Value& array, const Expression& reference);
  Value constructed(const Expression& constructor);
  void conform(const Value& value, const Value& model, Location at);
  /// Applies `rule` to scalars, or to each element of equally shaped arrays.
  Value elementwise(std::vector<Value> operands, Location at, std::function<Expr(Offsets)> rule);
  Value copy_of(const Value& value, Location at);
  void assign(const Value& target, const Value& value, Location at);
  Expr reduced(ir::Op op, const Value& array, Location at);

  // calls.cpp
  static Actuals associate(const Expression& call, const std::vector<std::string_view>& dummies,
                           std::size_t required);
  Value call(const Callee& callee, const Expression& call);
  Value with_extents(const Value& actual, const std::vector<Expr>& extents, const std::string& name,
                     Location at);
  Value bind_dummy(const syntax::Declaration& dummy, const Value& actual, Location at);
  /// Checks a procedure's body where it is called. Returns a function's result.
  Value expand(const Callee& callee, const std::vector<Value>& actuals, Location at);
  void check_procedure(const syntax::Procedure& procedure);
  void call_subroutine(const Expression& call);

  // intrinsics.cpp, inquiries.cpp and workgroups.cpp. Each is empty for another's name.
  Value intrinsic(const Expression& call);
  std::optional<Value> elemental_intrinsic(const Expression& call);
  std::optional<Value> array_intrinsic(const Expression& call);
  std::optional<Value> inquiry(const Expression& call);
  Value bounds_inquiry(const Expression& call);
  Value reshaped(const Expression& call);
  Value workgroup_function(const std::string& name, const Expression& call);
  void workgroup_subroutine(const std::string& name, const Expression& call);
  void require_cooperative(std::string_view feature, Location at) const;

  // statements.cpp and loops.cpp
  void check_body(const syntax::Body& body);
  void check_statement(const syntax::Statement& statement);
  void check_branches(std::span<const syntax::Branch> branches, const Expr& selector);
  Expr selects(const Expression& test, const Expr& selector);
  void check_jump(const syntax::Statement& jump);
  void within(const Construct& construct, const Builder::Body& body);
  void check_do(const syntax::Statement& loop);
  void check_while(const syntax::Statement& loop);
  void check_concurrent(const syntax::Statement& loop);
  void localize(const syntax::Locality& locality, const Value& outer);

  const syntax::File& file_;
  ir::Program& program_;
  Builder build_;

  Scope externals_;
  std::map<std::string, Scope> modules_;
  std::map<std::string, std::map<std::string, const Symbol*>> exports_;
  Scope* scope_ = &externals_;

  std::vector<Construct> constructs_;  // The current procedure's, after one for its `return`.
  std::vector<const syntax::Procedure*> callers_;
  std::vector<Expr> group_offsets_;  // A cooperative kernel's, along three dimensions.
  std::vector<Expr> group_counts_;
  int depth_ = 0;
};

/// The type that two numbers take when they meet.
ir::Type promoted(const ir::Expr& a, const ir::Expr& b, std::string_view operation, Location at);
void require_assignable(ir::Type from, ir::Type to, Location at);
/// huge().
ir::Expr largest_of(ir::Type type);

}  // namespace sporkle::compiler
