#include "io/json.hpp"

#include <set>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace sporkle::io {

using Json = nlohmann::json;

namespace {

// A pass of its own, since the library's parser takes quadratic time when it is given a callback.
class StructureCheck final : public nlohmann::json_sax<Json> {
 public:
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second)
      fail("an object may give each key once; got {:.60} twice", Json(name).dump());
    return true;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string reason(explanation_of(error));  // It quotes the file, which may be binary.
    std::erase_if(reason, [](unsigned char letter) { return letter > '~'; });
    fail("this is not valid JSON: {}", reason);
  }

 private:
  bool open() {
    constexpr std::size_t kMaxDepth = 8;
    if (keys_.size() == kMaxDepth) fail("the JSON is nested more than {} deep", kMaxDepth);
    keys_.emplace_back();
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;  // Of each object or array that is open.
};

}  // namespace

Json read_json(InputFile& file, std::uint64_t max_bytes) {
  if (file.size() > max_bytes) {
    fail("the file may be at most {}; got {}", format_bytes(max_bytes), format_bytes(file.size()));
  }
  const std::string text = file.read(file.size());
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') < 2) {
    fail("JSON must be saved as UTF-8; got UTF-16, or a binary file");
  }
  StructureCheck check;
  Json::sax_parse(text, &check, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

std::string_view explanation_of(const Json::exception& error) {
  const std::string_view message = error.what();  // "[json.exception.KIND] the explanation"
  return message.substr(message.find("] ") + 2);
}

}  // namespace sporkle::io
