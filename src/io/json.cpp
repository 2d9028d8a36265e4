#include "io/json.hpp"

#include <set>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace sporkle::io {

using Json = nlohmann::json;

Json read_json(InputFile& file, std::uint64_t max_bytes) {
  constexpr int kMaxDepth = 8;
  if (file.size() > max_bytes) {
    fail("the file may be at most {}; got {}", format_bytes(max_bytes), format_bytes(file.size()));
  }
  if (file.starts_with("\xFF\xFE") || file.starts_with("\xFE\xFF")) {
    fail("JSON must be saved as UTF-8; got UTF-16");
  }
  std::vector<std::set<std::string>> keys;  // Of each object that is open.
  const auto vet = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMaxDepth) fail("the JSON is nested more than {} deep", kMaxDepth);
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key &&
        !keys.back().insert(parsed.get<std::string>()).second) {
      fail("an object may give each key once; got {:.60} twice", parsed.dump());
    }
    return true;
  };
  try {
    return Json::parse(file.read(file.size()), vet, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    std::string reason(explanation_of(error));  // It quotes the file, which may be binary.
    std::erase_if(reason, [](unsigned char letter) { return letter > '~'; });
    fail("this is not valid JSON: {}", reason);
  }
}

std::string_view explanation_of(const Json::exception& error) {
  const std::string_view message = error.what();  // "[json.exception.KIND] the explanation"
  return message.substr(message.find("] ") + 2);
}

}  // namespace sporkle::io
