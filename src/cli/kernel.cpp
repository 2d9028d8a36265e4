#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <filesystem>
#include <memory>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/output_folder.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct KernelCommand {
  std::string action;
  std::string file;
  std::string name;
  std::vector<std::string> values;
  std::string output;
  std::string target;
  std::string launch;
  DeviceOptions device;
  bool is_checked = false;
  bool is_unchecked = false;
  bool tune = false;
  bool json = false;
};

Json to_json(const KernelInfo& kernel) {
  Json json{{"name", kernel.name},
            {"form", to_string(kernel.form)},
            {"local_size", nullptr},
            {"arguments", Json::array()},
            {"launches", Json::array()}};
  if (kernel.local_size) json["local_size"] = *kernel.local_size;
  for (const auto& [name, dtype, rank, intent] : kernel.arguments)
    json["arguments"].push_back({{"name", name},
                                 {"dtype", to_string(dtype)},
                                 {"rank", rank},
                                 {"intent", to_string(intent)}});
  for (const KernelInfo::Launch& launch : kernel.launches) {
    Json block = Json::array();
    for (const auto& [name, dtype, offset] : launch.block)
      block.push_back({{"name", name}, {"dtype", to_string(dtype)}, {"offset", offset}});
    json["launches"].push_back({{"line", launch.line},
                                {"serial", launch.is_serial},
                                {"bindings", launch.bindings},
                                {"block", block}});
  }
  return json;
}

std::string to_text(const KernelInfo& kernel) {
  std::string text =
      fmt::format("{}: {}, local size {}\n", kernel.name, to_string(kernel.form),
                  kernel.local_size ? fmt::format("{}", fmt::join(*kernel.local_size, " x "))
                                    : "left to Sporkle");
  std::vector<Row> rows{{"  argument", "type", "intent", "rank"}};
  for (const auto& [name, dtype, rank, intent] : kernel.arguments)
    rows.push_back({"  " + name, std::string(to_string(dtype)), std::string(to_string(intent)),
                    kernel.form == KernelForm::elemental ? "any" : std::to_string(rank)});
  text += format_table(rows, 3);
  for (int number = 0; const KernelInfo::Launch& launch : kernel.launches) {
    text += fmt::format("  launch {}, line {}{}\n    bindings:", ++number, launch.line,
                        launch.is_serial ? ", on one thread" : "");
    for (int binding = 0; const std::string& name : launch.bindings)
      text += fmt::format("  {} {}", binding++, name);
    text += "\n    parameter block:\n";
    for (const auto& [name, dtype, offset] : launch.block)
      text += fmt::format("    {:>5}  {:<8} {}\n", offset, to_string(dtype), name);
  }
  return text;
}

void inspect(const KernelCommand& command) {
  const std::vector<KernelInfo> kernels =
      command.name.empty() ? inspect_kernels(command.file)
                           : std::vector{Kernel(Device("cpu"), command.file, command.name).info()};
  if (kernels.empty()) throw InputError(command.file + " has no public subroutine");
  Json list = Json::array();
  std::vector<std::string> texts;
  for (const KernelInfo& kernel : kernels) {
    list.push_back(to_json(kernel));
    texts.push_back(to_text(kernel));
  }
  fmt::print("{}", command.json ? format_json({{"kernels", list}})
                                : fmt::format("{}", fmt::join(texts, "\n")));
}

void compile(const KernelCommand& command) {
  require_apart(command.output, std::array{command.file});
  if (command.target.empty())
    throw InputError("kernel compile needs --emit c, glsl, spirv or gfx1100");
  if ((command.target == "spirv" || command.target.starts_with("gfx")) && command.output.empty())
    throw InputError(fmt::format("{} is binary, so it needs -o FILE",
                                 command.target == "spirv" ? "SPIR-V" : "a code object"));
  const std::vector<std::string> codes = compile_kernel(command.file, command.name, command.target);
  std::int64_t launch = 0;
  if (command.target != "c") {
    const std::vector<KernelInfo::Launch> launches =
        Kernel(Device("cpu"), command.file, command.name).info().launches;
    launch = std::ranges::find(launches, false, &KernelInfo::Launch::is_serial) - launches.begin();
    if (launch == std::ssize(launches)) launch = 0;
    if (!command.launch.empty()) launch = parse_integer("--launch", command.launch) - 1;
    if (launch < 0 || launch >= std::ssize(codes))
      throw InputError(fmt::format("the kernel has {} launches", codes.size()));
    if (codes.size() > 1 && command.launch.empty())
      fmt::print(stderr, "this is launch {} of {}; --launch picks another\n", launch + 1,
                 codes.size());
  }
  const std::string& code = codes[static_cast<std::size_t>(launch)];
  if (command.output.empty()) {
    fmt::print("{}", code);
  } else {
    save_bytes(command.output, code);
  }
}

// As Fortran or C writes it.
std::optional<decltype(KernelArgument::value)> scalar_in(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) {
    return letter == 'd' || letter == 'D' ? 'e' : std::tolower(letter);
  });
  if (text == "true" || text == ".true." || text == "false" || text == ".false.")
    return text.find('t') != std::string::npos;
  const char* const first = text.data() + (text.starts_with('+') ? 1 : 0);
  const char* const last = std::to_address(text.end());
  const auto is_whole = [&](std::from_chars_result result) {
    return result.ec == std::errc() && result.ptr == last;
  };
  if (std::int64_t integer = 0; is_whole(std::from_chars(first, last, integer))) return integer;
  if (double real = 0; is_whole(std::from_chars(first, last, real))) return real;
  return std::nullopt;
}

void run_on_files(const KernelCommand& command) {
  if (command.output.empty()) throw InputError("kernel run needs -o FOLDER");
  const std::filesystem::path folder = command.output;
  std::error_code error;
  if (exists(folder, error) && !is_directory(folder, error))
    throw InputError(command.output + " is not a folder");
  if (command.is_checked && command.is_unchecked)
    throw InputError("give either --check-bounds or --no-check-bounds");
  Kernel kernel(command.device.open(), command.file, command.name,
                {.is_checked = !command.is_unchecked});
  std::deque<Array> arrays;
  std::vector<std::string> inputs{command.file};
  std::vector<KernelArgument> arguments;
  for (const std::string& pair : command.values) {
    const std::size_t sign = pair.find('=');
    if (sign == std::string::npos)
      throw InputError(fmt::format("an argument is NAME=VALUE or NAME=FILE.npy; got '{}'", pair));
    const std::string name = pair.substr(0, sign);
    const std::string value = pair.substr(sign + 1);
    if (const auto scalar = scalar_in(value)) {
      arguments.push_back({name, *scalar});
    } else if (std::filesystem::exists(value, error) || error) {
      arguments.push_back({name, arrays.emplace_back(load_array(value)).view()});
      inputs.push_back(value);
    } else {
      throw InputError(
          fmt::format("the argument '{}': '{}' is neither a number nor a file", name, value));
    }
  }
  for (const KernelInfo::Argument& argument : kernel.info().arguments) {
    if (argument.intent != Intent::in) require_apart(folder / (argument.name + ".npy"), inputs);
  }
  if (command.tune) kernel.tune(arguments);
  const KernelResults results = kernel(arguments);

  make_output_folder(folder);
  Json outputs = Json::array();
  std::string text;
  for (const auto& [name, values] : results.arrays) {
    const std::string path = folder / (name + ".npy");
    save_array(path, values);
    outputs.push_back({{"name", name},
                       {"file", path},
                       {"dtype", to_string(values.dtype())},
                       {"shape", values.shape()}});
    const Array number =
        values.shape().empty() ? Array(values, DType::float64) : Array({0}, DType::float64);
    text += fmt::format("{}: {} {}\n", path, to_string(values.dtype()),
                        number.size() == 1 ? fmt::format("{:.9g}", number.values<double>()[0])
                                           : fmt::format("{}", values.shape()));
  }
  fmt::print("{}", command.json ? format_json({{"outputs", outputs}}) : text);
}

void warn_of_unused_options(const KernelCommand& command) {
  const auto warn_if = [&](bool is_unused, std::string_view option) {
    if (is_unused) fmt::print(stderr, "sporkle: kernel {} ignores {}\n", command.action, option);
  };
  warn_if(command.action == "inspect" && !command.output.empty(), "-o");
  warn_if(command.action != "compile" && !command.target.empty(), "--emit");
  warn_if((command.action != "compile" || command.target == "c") && !command.launch.empty(),
          "--launch");
  warn_if(command.action == "compile" && command.json, "--json");
  warn_if(command.action != "run" && command.is_checked, "--check-bounds");
  warn_if(command.action != "run" && command.is_unchecked, "--no-check-bounds");
  warn_if(command.action != "run" && command.tune, "--tune");
  warn_if(command.action != "run" && command.device.name != "auto", "--device");
  warn_if(command.action != "run" && command.device.threads, "--threads");
}

Exit run(const KernelCommand& command) {
  if (command.action != "inspect" && command.name.empty())
    throw InputError(
        fmt::format("kernel {} needs the kernel's name after the file", command.action));
  if (command.action != "run" && !command.values.empty())
    throw InputError(
        fmt::format("only kernel run takes arguments; got '{}'", command.values.front()));
  warn_of_unused_options(command);
  if (command.action == "inspect") inspect(command);
  if (command.action == "compile") compile(command);
  if (command.action == "run") run_on_files(command);
  return Exit::done;
}

}  // namespace

Action declare_kernel(Command& command) {
  const auto arguments = std::make_shared<KernelCommand>();
  command.one_of("ACTION", arguments->action, {"inspect", "compile", "run"}, "What to do");
  command.required("FILE", arguments->file, "Fortran source");
  command.option("NAME", arguments->name, "A subroutine in it");
  command.option("ARGUMENTS", arguments->values, "For run: NAME=VALUE or NAME=FILE.npy");
  command.option("-o,--output", arguments->output, "A file for compile, or a folder for run");
  command.option("--emit", arguments->target, "For compile: c, glsl, spirv or gfx1100");
  command.option("--launch", arguments->launch, "For compile: which of the kernel's shaders");
  command.flag("--check-bounds", arguments->is_checked,
               "For run: report a subscript that is out of bounds (the default)");
  command.flag("--no-check-bounds", arguments->is_unchecked, "For run: leave the checks out");
  command.flag("--tune", arguments->tune, "For run: measure local sizes first");
  arguments->device.declare(command);
  declare_json(command, arguments->json);
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
