#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct CacheArguments {
  std::string action;
  std::string file;
  bool json = false;
};

void print_info(const CacheInfo& info, bool json) {
  const auto mebibytes = [](std::uint64_t bytes) {
    return fmt::format("{:.1f}", static_cast<double>(bytes) / 0x1p20);
  };
  std::vector<Row> rows{{"section", "entries", "MiB", "limit"}};
  Json sections = Json::array();
  for (const CacheInfo::Section& section : info.sections) {
    rows.push_back({section.name, std::to_string(section.entries), mebibytes(section.bytes),
                    section.max_bytes == UINT64_MAX ? "none" : mebibytes(section.max_bytes)});
    sections.push_back({{"name", section.name},
                        {"entries", section.entries},
                        {"bytes", section.bytes},
                        {"max_bytes", section.max_bytes}});
  }
  if (json) {
    fmt::print("{}", format_json({{"folder", info.folder.string()}, {"sections", sections}}));
  } else if (info.folder.empty()) {
    fmt::print("There is no cache: set SPORKLE_CACHE_DIR.\n");
  } else {
    fmt::print("{}\n{}", info.folder.string(), format_table(rows, 1));
  }
}

// Tuning results cannot be rebuilt as code can, so they leave the cache in a file.
void clear_cache(const Context& context) {
  const CacheInfo info = context.cache_info();
  const auto tuning = std::ranges::find(info.sections, "tuning", &CacheInfo::Section::name);
  if (tuning != info.sections.end() && tuning->entries > 0) {
    const std::filesystem::path copy = unused_name(info.folder / "cleared-tuning.json");
    context.export_tuning(copy);
    fmt::print(stderr, "sporkle: to get the tuning results back: sporkle cache import {}\n",
               copy.string());
  }
  context.clear_cache();
}

void require_outside_cache(const std::string& file, const CacheInfo& info) {
  if (info.folder.empty()) return;
  FilePlan files;
  files.writes(file);
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(info.folder / "tuning", absent))
    files.reads(entry.path());
  files.require_apart();
}

Exit run(const CacheArguments& arguments) {
  const std::string& action = arguments.action;
  const bool takes_file = action == "export" || action == "import";
  if (takes_file == arguments.file.empty()) {
    throw InputError(fmt::format("cache {} takes {} file", action, takes_file ? "a" : "no"));
  }
  const Context context;
  if (!takes_file) {
    if (action == "clear") clear_cache(context);
    print_info(context.cache_info(), arguments.json);
    return Exit::done;
  }
  if (action == "export") require_outside_cache(arguments.file, context.cache_info());
  const std::int64_t count = action == "export" ? context.export_tuning(arguments.file)
                                                : context.import_tuning(arguments.file);
  print_report(arguments.file, arguments.json
                                   ? format_json({{"results", count}})
                                   : fmt::format("tuning results {}ed: {}\n", action, count));
  return Exit::done;
}

}  // namespace

Action declare_cache(Command& command) {
  const auto arguments = std::make_shared<CacheArguments>();
  command.one_of("ACTION", arguments->action, {"info", "clear", "export", "import"},
                 "clear first exports the tuning results to a file in the cache's folder");
  command.option("FILE", arguments->file, "The tuning results to export or import");
  declare_json(command, arguments->json);
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
