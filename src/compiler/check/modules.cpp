#include <algorithm>
#include <utility>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {

void Checker::define_builtin_modules() {
  const auto define = [this](const std::string& module, const std::string& name, Symbol symbol) {
    exports_[module][name] =
        &modules_[module].symbols.emplace(name, std::move(symbol)).first->second;
  };
  for (const auto& [name, bytes] : {std::pair("int8", 1),
                                    {"int16", 2},
                                    {"int32", 4},
                                    {"int64", 8},
                                    {"real32", 4},
                                    {"real64", 8},
                                    {"real128", 16}})
    define("iso_fortran_env", name, Value::of(ir::integer(bytes)));
  for (const auto& [name, bytes] : {std::pair("c_bool", 1),
                                    {"c_int", 4},
                                    {"c_int32_t", 4},
                                    {"c_int64_t", 8},
                                    {"c_long", 8},
                                    {"c_long_long", 8},
                                    {"c_size_t", 8},
                                    {"c_float", 4},
                                    {"c_double", 8}})
    define("iso_c_binding", name, Value::of(ir::integer(bytes)));
  for (const char* const name : {"thread_index", "group_index", "global_index", "group_size",
                                 "group_count", "barrier", "atomic_add"})
    define("sporkle_kernel", name, Builtin{name});
}

void Checker::import_names(const syntax::Use& use) {
  const auto module = exports_.find(use.module.text);
  if (module == exports_.end()) {
    refuse(use.module.at,
           "the module '{}' must come earlier in this file, or be iso_fortran_env, iso_c_binding "
           "or sporkle_kernel",
           use.module.text);
  }
  const auto add = [&](const syntax::Name& name, const Symbol* symbol) {
    build_.spend(1, name.at);
    if (scope_->imports.emplace(name.text, symbol).first->second != symbol)
      refuse(name.at, "'{}' comes from two modules; use them with 'only'", name.text);
  };
  std::set<std::string> listed;
  for (const auto& [local, original] : use.items) {
    listed.insert(original.text);
    const auto found = module->second.find(original.text);
    if (found == module->second.end())
      refuse(original.at, "the module '{}' gives kernels nothing named '{}'", use.module.text,
             original.text);
    add(local, found->second);
  }
  if (use.is_only) return;
  for (const auto& [name, symbol] : module->second) {
    if (!listed.contains(name)) add({name, use.module.at}, symbol);
  }
}

void Checker::define_module(const syntax::Module& module) {
  const syntax::Specification& specification = module.specification;
  const auto [entry, is_new] = modules_.try_emplace(module.name.text, &externals_);
  if (!is_new) refuse(module.name.at, "there is already a module '{}'", module.name.text);
  scope_ = &entry->second;
  for (const syntax::Declaration& declaration : specification.declarations) {
    if (!declaration.is_parameter)
      unsupported(declaration.name.at, "module variables; make this a parameter or an argument");
  }
  for (const syntax::Use& use : specification.uses) import_names(use);
  declare_procedures(module.procedures);
  declare_locals(specification);

  std::map<std::string, const Symbol*> names = scope_->imports;
  for (const auto& [name, symbol] : scope_->symbols) names[name] = &symbol;
  auto& exported = exports_[module.name.text];
  if (!specification.is_private) exported = names;
  for (const syntax::Name& name : specification.private_names) exported.erase(name.text);
  for (const syntax::Name& name : specification.public_names) {
    if (!names.contains(name.text)) refuse(name.at, "'{}' is not declared", name.text);
    exported[name.text] = names[name.text];
  }
}

Callee Checker::enter_file(const syntax::Procedure& kernel) {
  define_builtin_modules();
  declare_procedures(file_.procedures);
  Callee found{&kernel, &externals_};
  for (const syntax::Module& module : file_.modules) {
    define_module(module);
    if (std::ranges::any_of(module.procedures,
                            [&](const syntax::Procedure& each) { return &each == &kernel; }))
      found.host = scope_;
  }
  return found;
}

}  // namespace sporkle::compiler
